"""Store facts, which supersede one another by key."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

from ragkit.errors import InputError
from ragkit.index.layout import OWN, digest
from ragkit.memory import layout
from ragkit.memory.fields import AUDIENCE, ID, KIND, MESSAGE_ID, PART, SESSION, USER, WORDING
from ragkit.memory.items import Remembered
from ragkit.memory.layout import own
from ragkit.memory.scope import Scope
from ragkit.messages import check_name
from ragkit.metadata import instant, storable
from ragkit.records import Record
from ragkit.space import Space

MAX_FACT_LENGTH = 10_000


class Facts:
    def __init__(self, space: Space) -> None:
        self._space, self._store = space, space.store

    def remember(
        self,
        text: str,
        scope: Scope,
        key: str | None,
        session: str | None,
        sources: Iterable[str],
        metadata: Mapping[str, Any] | None,
        created_at: datetime,
        expires_at: datetime | None,
    ) -> Remembered:
        self._space.claim()
        wording, turns = _wording(text), self._turns(sources, scope, session)
        alike = list(
            self._store.scan((AUDIENCE == scope.audience) & (USER == scope.user) & (WORDING == wording))
        )
        if key is None and alike:  # it is known already, perhaps under a key
            key = own(alike[0]).get("key")
        id = scope.id_of("fact", key or "", wording)
        # A key is now given to what was known without one, which would otherwise never be superseded.
        keyless = [record for record in alike if record.id != id and "key" not in own(record)]
        stored = {record.id: record for record in self._store.get([id, _slot(scope.audience, key or "")])}
        slot = stored.get(_slot(scope.audience, key or ""))
        earlier = [*keyless, *([stored[id]] if id in stored else [])]
        if earlier and metadata is None:
            metadata = layout.fields_of(earlier[-1:])["metadata"]
        sessions = {session, *(own(turn).get("session") for turn in turns)}
        fact = layout.record_of(
            id,
            text,
            scope,
            metadata or {},
            {
                "id": id,
                "kind": "fact",
                "key": key,
                "wording": wording,
                "session": session,
                "created_at": max(
                    [created_at.isoformat(), *(own(old)["created_at"] for old in earlier)], key=_time
                ),
                "expires_at": expires_at and expires_at.isoformat(),
                "sources": _merged("sources", {turn.id for turn in turns}, earlier),
                "sessions": _merged("sessions", sessions, earlier),
            },
        )
        records = [fact]
        if key is not None:
            records = [replace(fact, metadata=fact.metadata | {OWN: _without(own(fact), "audience")})]
            if slot is None or _time(own(slot)["created_at"]) <= _time(own(fact)["created_at"]):
                records.append(replace(fact, id=_slot(scope.audience, key)))
        self._store.upsert(records, self._space.embed([fact.text]).repeat(len(records), axis=0))
        self._store.delete(ids=[record.id for record in keyless])
        return layout.items_of(records)[0]

    def restore(self, id: str, user: str, now: datetime) -> Remembered:
        found = [fact for fact in self._store.get([id], vectors=True) if own(fact)["user"] == user]
        if not found or "key" not in (facts := own(found[0])):
            raise InputError(f"{user!r} has no fact with a key and the id {id!r}")
        if "expires_at" in facts and _time(facts["expires_at"]) <= _time(now):
            raise InputError(f"that fact expired at {facts['expires_at']}: remember it again instead")
        audience = Scope(user, facts.get("agent"), facts.get("group")).audience
        slot = Record(
            _slot(audience, facts["key"]),
            found[0].text,
            found[0].metadata | {OWN: facts | {"audience": audience}},
        )
        self._store.upsert([slot], [found[0].vector])  # type: ignore[arg-type]
        return layout.items_of([slot])[0]

    def _turns(self, sources: Iterable[str], scope: Scope, session: str | None) -> list[Record]:
        if isinstance(sources, str) or not isinstance(sources, Iterable):
            raise InputError(f"sources must be a list of ids, not {sources!r}")
        if not (wanted := [check_name("a source", source) for source in sources]):
            return []
        by_message = MESSAGE_ID.any_of(wanted) & (
            ~SESSION.exists() if session is None else SESSION == session
        )
        mine = (AUDIENCE == scope.audience) & (USER == scope.user) & (KIND == "turn") & ~PART.exists()
        turns = list(self._store.scan(mine & (ID.any_of(wanted) | by_message)))
        if unknown := set(wanted).difference(*[(turn.id, own(turn)["message_id"]) for turn in turns]):
            raise InputError(
                f"the source {min(unknown)!r} is no turn of this scope, nor a message of this session"
            )
        return turns


def check_fact(text: str) -> None:
    if not isinstance(text, str) or not storable(text).strip():
        raise InputError(f"a fact must be a string that is not empty, not {text!r}")
    if len(text) > MAX_FACT_LENGTH:
        raise InputError(f"a fact may be {MAX_FACT_LENGTH:,} characters long: add longer text as a message")


def _wording(text: str) -> str:
    """The same whatever the case, the spacing and the full stop."""
    return digest(*unicodedata.normalize("NFC", storable(text)).casefold().rstrip(" \t\r\n.。").split())


def _slot(audience: str, key: str) -> str:
    return digest(audience, "slot", key)


def _time(moment: str | datetime) -> int:
    return instant(datetime.fromisoformat(moment) if isinstance(moment, str) else moment) or 0


def _merged(name: str, new: set[Any], earlier: list[Record]) -> list[str]:
    return sorted(new.union(*[own(record).get(name, ()) for record in earlier]) - {None})


def _without(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != name}
