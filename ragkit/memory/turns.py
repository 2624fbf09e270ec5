"""Store the turns of a conversation."""

import threading
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ragkit.chunking import TextChunker
from ragkit.documents import Document
from ragkit.errors import InputError
from ragkit.index.layout import check_metadata, digest
from ragkit.memory import layout
from ragkit.memory.fields import PART, POSITION, THREAD
from ragkit.memory.items import Remembered
from ragkit.memory.layout import counter_id, own
from ragkit.memory.prompt import without_recalled
from ragkit.memory.scope import Scope
from ragkit.memory.speakers import name_words
from ragkit.messages import Message
from ragkit.metadata import storable
from ragkit.records import Record
from ragkit.space import Space

MessageLike = Message | Mapping[str, Any]

MAX_TURN_LENGTH = 10_000_000
_STEP = 512


def worth_keeping(given: MessageLike | Iterable[MessageLike]) -> list[Message]:
    """What the user and the assistant said, once for each id. If any message is refused, all are."""
    if isinstance(given, (Message, Mapping, Remembered)):
        given = [given]
    if isinstance(given, (str, bytes)) or not isinstance(given, Iterable):
        raise InputError(f"add takes Messages or dicts, not {type(given).__name__}: try Message.user(text)")
    kept: dict[str, Message] = {}
    for number, item in enumerate(given, 1):
        if isinstance(item, Remembered) or _is_other_item(item):
            continue
        try:
            message = item if isinstance(item, Message) else Message.from_dict(item, extras=False)
            check_metadata(message.metadata)
            if len(message.content) > MAX_TURN_LENGTH:
                raise InputError(f"a turn may be {MAX_TURN_LENGTH:,} characters long")
        except InputError as error:
            raise InputError(f"message {number}: {error}") from None
        if message.role in ("user", "assistant"):
            said = without_recalled(message.content)
            kept[message.id] = message if said == message.content else replace(message, content=said)
    return list(kept.values())


def _is_other_item(item: object) -> bool:
    """Such as a function call or reasoning, in OpenAI's Responses format."""
    return (
        isinstance(item, Mapping)
        and "role" not in item
        and str(item.get("type")).endswith(("_call", "_output", "reasoning"))
    )


class Turns:
    def __init__(self, space: Space) -> None:
        self._space, self._store = space, space.store
        self._numbering = threading.Lock()

    def add(self, messages: list[Message], scope: Scope, session: str | None) -> int:
        steps = (messages[start : start + _STEP] for start in range(0, len(messages), _STEP))
        return sum(self._add(step, scope, session) for step in steps)

    def _add(self, messages: list[Message], scope: Scope, session: str | None) -> int:
        self._space.claim()
        thread = digest(scope.audience, session or "")
        by_id = {scope.id_of("turn", session or "", message.id): message for message in messages}
        earlier = {first.id: first for first in self._store.get(by_id)}
        turns: dict[str, list[Record]] = {}
        for id, message in by_id.items():
            if first := earlier.get(id):  # an edit keeps its time, since a message made again gets a new one
                message = replace(message, created_at=own(first)["created_at"])
            if not self._is_stored(message, first) if first else message.content.strip():
                turns[id] = self._records(id, message, scope, {"session": session, "thread": thread})
        if records := [record for parts in turns.values() for record in parts]:
            vectors = self._space.embed([record.text for record in records])
            with self._numbering:
                count = {"audience": None, "session": session, "next": self._number(turns, thread)}
                counter = layout.record_of(counter_id(thread), "", scope, {}, count)
                # Not one vector for all counters, since a search of a graph gets lost among equal ones.
                anywhere = np.random.default_rng(int(thread, 16)).normal(size=vectors.shape[1])
                self._store.upsert([*records, counter], [*vectors, anywhere])
        edited = earlier.keys() & turns
        self._store.delete(
            ids=[part for id in edited for part in layout.part_ids(earlier[id])[len(turns[id]) :]]
        )
        return len(turns)

    def _number(self, turns: dict[str, list[Record]], thread: str) -> int:
        """Give each its position, and return the next.

        Two processes may give out the same one, and their turns then share their neighbours.
        """
        # Looked up again, since another writer may have added the same turns while these were embedded.
        stored = {record.id: own(record) for record in self._store.get([*turns, counter_id(thread)])}
        counter = stored.get(counter_id(thread))
        following: int = counter["next"] if counter else self._past_the_last(thread)
        for id, parts in turns.items():
            position = stored[id]["position"] if id in stored else following
            following += id not in stored
            for record in parts:
                own(record).update(position=position, place=layout.place(thread, position))
        return following

    def _is_stored(self, message: Message, first: Record) -> bool:
        stored = layout.fields_of([first, *self._store.get(layout.part_ids(first)[1:])])
        given = {
            "text": message.content,
            "role": message.role,
            "speaker": message.name,
            "metadata": message.metadata,
        }
        return all(stored[name] == value for name, value in given.items())

    def _records(self, id: str, message: Message, scope: Scope, place: dict[str, Any]) -> list[Record]:
        if not (text := message.content).strip():
            return []
        chunks = TextChunker(embedder=self._space.embedder).split(
            Document(id, storable(text), headings=False)
        )
        cuts = [0, *[chunk.start for chunk in chunks][1:], len(text)]
        shared = place | {
            "id": id,
            "kind": "turn",
            "message_id": message.id,
            "role": message.role,
            "speaker": message.name,
            "names": [word.casefold() for word in name_words(message.name or "")],
            "created_at": message.created_at.isoformat(),
            "parts": len(cuts) - 1 if len(cuts) > 2 else None,
        }
        return [
            layout.record_of(
                layout.part_id(id, part),
                text[start:end],
                scope,
                message.metadata,
                shared | {"part": part or None},
            )
            for part, (start, end) in enumerate(pairwise(cuts))
        ]

    def _past_the_last(self, thread: str) -> int:
        turns = (THREAD == thread) & ~PART.exists()
        if not (count := self._store.count(turns)):
            return 0
        # Of so many positions one is at least this, unless two processes gave out the same.
        last = list(self._store.scan(turns & (POSITION >= count - 1))) or self._store.scan(turns)
        return max((int(own(record)["position"]) + 1 for record in last), default=0)
