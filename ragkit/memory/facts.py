"""Store facts, which supersede one another by key."""

import threading
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from ragkit.errors import InputError
from ragkit.index.layout import OWN, digest
from ragkit.memory import layout
from ragkit.memory.fields import ID, KEY, KIND, MESSAGE_ID, PART, SESSION, USER, WORDING, is_or_lacks
from ragkit.memory.items import Remembered
from ragkit.memory.layout import own, time_of
from ragkit.memory.scope import Scope
from ragkit.messages import check_name
from ragkit.metadata import storable
from ragkit.records import Record
from ragkit.space import Space

MAX_FACT_LENGTH = 10_000


@dataclass(frozen=True)
class Statement:
    """One call of `remember`."""

    text: str
    key: str | None
    session: str | None
    metadata: Mapping[str, Any] | None
    created_at: datetime
    expires_at: datetime | None

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not storable(self.text).strip():
            raise InputError(f"a fact must be a string that is not empty, not {self.text!r}")
        if len(self.text) > MAX_FACT_LENGTH:
            raise InputError(f"a fact may be {MAX_FACT_LENGTH:,} characters long: add more as a message")

    @property
    def wording(self) -> str:
        """The same whatever the case, the spacing and the full stop."""
        folded = unicodedata.normalize("NFC", storable(self.text)).casefold()
        return digest(*folded.rstrip(" \t\r\n.。").split())


class Facts:
    def __init__(self, space: Space) -> None:
        self._space, self._store = space, space.store
        self._lock = threading.Lock()

    def remember(self, stated: Statement, scope: Scope, sources: Iterable[str]) -> Remembered:
        self._space.claim()
        turns = self._turns(sources, scope, stated.session)
        with self._lock:
            alike = list(self._store.scan(scope.written() & (WORDING == stated.wording)))
            keys = {own(record).get("key") for record in alike}
            if stated.key is None and len(keys) == 1:  # it is known already, perhaps under a key
                stated = replace(stated, key=keys.pop())
            # What was known without a key now has one, or else it would never be superseded.
            earlier = [record for record in alike if own(record).get("key") in (None, stated.key)]
            records = self._placed(_merged(stated, scope, turns, earlier), scope)
            vectors = self._space.embed([records[0].text]).repeat(len(records), axis=0)
            self._store.upsert(records, vectors)
            self._store.delete(ids={record.id for record in earlier if own(record)["id"] != records[0].id})
        if len(self._store.get(turn.id for turn in turns)) < len(turns):
            self._store.delete(ID == records[0].id)
            self._store.purge()
            raise InputError("a source of this fact has just been forgotten, so the fact is not kept")
        return layout.items_of(records)[0]

    def _placed(self, fact: Record, scope: Scope) -> list[Record]:
        """The fact's own record and, if it has a key and is the newest, its slot."""
        if "key" not in own(fact):
            return [fact]
        history = replace(fact, metadata=fact.metadata | {OWN: dict(own(fact))})
        del own(history)["audience"]
        slot = _slot(fact, scope, own(fact)["created_at"])
        for held in map(own, self._store.get([slot.id])):
            if time_of(held["current_since"]) > time_of(own(slot)["current_since"]):
                if held["id"] != fact.id:
                    return [history]
                own(slot)["current_since"] = held["current_since"]
        return [history, slot]

    def restore(self, id: str, user: str, now: datetime) -> Remembered:
        found = [fact for fact in self._store.get([id], vectors=True) if own(fact)["user"] == user]
        if not found or "key" not in (facts := own(found[0])):
            raise InputError(f"{user!r} has no fact with a key and the id {id!r}")
        if "expires_at" in facts and time_of(facts["expires_at"]) <= time_of(now):
            raise InputError(f"that fact expired at {facts['expires_at']}: remember it again instead")
        return self._make_current(found[0], now.isoformat())

    def hand_over(self, slot: Record) -> None:
        """A forgotten fact of a group stays current if another member has stated it too."""
        facts = own(slot)
        same = Scope(facts["user"], facts.get("agent"), facts["group"]).place() & (KEY == facts["key"])
        if not self._store.get([slot.id]):
            others = self._store.scan(same & (WORDING == facts["wording"]), vectors=True)
            if newest := max(others, key=lambda other: time_of(own(other)["created_at"]), default=None):
                self._make_current(newest, own(newest)["created_at"])

    def _make_current(self, fact: Record, since: str) -> Remembered:
        slot = _slot(fact, Scope(own(fact)["user"], own(fact).get("agent"), own(fact).get("group")), since)
        self._store.upsert([slot], np.array([fact.vector]))
        return layout.items_of([slot])[0]

    def _turns(self, sources: Iterable[str], scope: Scope, session: str | None) -> list[Record]:
        if isinstance(sources, str) or not isinstance(sources, Iterable):
            raise InputError(f"sources must be a list of ids, not {sources!r}")
        if not (wanted := [check_name("a source", source) for source in sources]):
            return []
        mine = scope.visible() & (USER == scope.user) & (KIND == "turn") & ~PART.exists()
        by_message = MESSAGE_ID.any_of(wanted) & is_or_lacks(SESSION, session)
        turns = list(self._store.scan(mine & (ID.any_of(wanted) | by_message)))
        if unknown := set(wanted).difference(*[(turn.id, own(turn)["message_id"]) for turn in turns]):
            raise InputError(
                f"the source {min(unknown)!r} is no turn of this user, nor a message of this session"
            )
        return turns


def _merged(stated: Statement, scope: Scope, turns: list[Record], earlier: list[Record]) -> Record:
    """The newest statement gives the time and the expiry. Every one adds to where the fact came from."""
    origins: dict[str, set[Any]] = {
        "sources": {turn.id for turn in turns},
        "sessions": {own(turn).get("session") for turn in turns},
    }
    origins["sessions"].add(stated.session)
    for record in earlier:
        old = layout.fields_of([record])
        if time_of(old["created_at"]) > time_of(stated.created_at):
            stated = replace(stated, created_at=old["created_at"], expires_at=old["expires_at"])
        metadata = old["metadata"] if stated.metadata is None else stated.metadata
        stated = replace(stated, metadata=metadata, session=stated.session or old["session"])
        for name, values in origins.items():
            values.update(own(record).get(name, ()))
    id = scope.id_of("fact", stated.key or "", stated.wording)
    facts = {
        "id": id,
        "kind": "fact",
        "key": stated.key,
        "wording": stated.wording,
        "session": stated.session,
        "created_at": stated.created_at.isoformat(),
        "expires_at": stated.expires_at and stated.expires_at.isoformat(),
        **{name: sorted(filter(None, values)) for name, values in origins.items()},
    }
    # "Paris" means little without "birthplace".
    label = f"{stated.key.replace('_', ' ')}: " if stated.key else ""
    return layout.record_of(id, stated.text, scope, stated.metadata or {}, facts, label)


def _slot(fact: Record, scope: Scope, since: str) -> Record:
    current = own(fact) | {"audience": scope.audience, "current_since": since}
    return Record(digest(scope.audience, "slot", current["key"]), fact.text, fact.metadata | {OWN: current})
