"""Select a user's memories, and remove them with all that came from them."""

from enum import Enum
from typing import Any

from ragkit.errors import InputError
from ragkit.filters import And, Filter
from ragkit.memory.facts import Facts
from ragkit.memory.fields import AGENT, GROUP, ID, MESSAGE_ID, SESSION, SESSIONS, SOURCES, USER
from ragkit.memory.layout import counter_id, own
from ragkit.messages import check_name
from ragkit.store import Store


class Unselected(Enum):
    """Not None, which is too often a lookup that failed."""

    ANY = "any"


ANY = Unselected.ANY
Selector = str | Unselected


def owned(user: str, **selectors: Any) -> Filter:
    fields = {"agent": [AGENT], "group": [GROUP], "session": [SESSION, SESSIONS], "id": [ID, MESSAGE_ID]}
    conditions = [USER == check_name("user", user)]
    for name, value in selectors.items():
        first, *others = (field == check_name(name, value) for field in fields[name])
        conditions.append(first | others[0] if others else first)
    return And(tuple(conditions))


def forget(store: Store, facts: Facts, user: str, selectors: dict[str, Any]) -> int:
    where = owned(user, **selectors)
    if "id" in selectors:
        if len(ids := {own(record)["id"] for record in store.scan(where)}) > 1:
            raise InputError(
                f"{len(ids)} turns have the message id {selectors['id']!r}: "
                "name the session too, or give the memory's own id"
            )
        where = owned(user) & (ID.any_of(ids) | SOURCES.any_of(ids))
    ids, counters, shared_slots = set(), set(), []
    for record in store.scan(where & ID.exists()):
        memory = own(record)
        ids.add(memory["id"])
        if "thread" in memory:
            counters.add(counter_id(memory["thread"]))
        elif memory.keys() >= {"group", "key", "audience"}:
            shared_slots.append(record)
    store.delete(where)
    store.delete(ids=counters)
    for slot in shared_slots:
        facts.hand_over(slot)
    store.purge()  # even if nothing went, since a call that was cut short may have left this undone
    return len(ids)
