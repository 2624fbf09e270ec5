"""An agent's long-term memory: recall before a turn, store after it, and distil facts."""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, Protocol

from pydantic import BaseModel

from ragkit.agent.knowledge import MAX_QUERY
from ragkit.bridge import call
from ragkit.frames import framed, inert
from ragkit.index.layout import digest
from ragkit.messages import Message
from ragkit.providers import Provider
from ragkit.storage.sessions import Session

UNNAMED = "agent"
_RECALLED, _KNOWN_FACTS, _MAX_FACTS = 10, 30, 20
_DISTIL = (
    "From the user's message, list the lasting facts that the user states about themselves: who they are, "
    "what they have, prefer or plan. Leave out questions, requests, what others said, and facts that are "
    "known already. For each give `text`, one short sentence; `quote`, the user's exact words that show it; "
    "and `replaces`, the number of a known fact that can no longer be true because of it, or null. A fact "
    "that only adds to another replaces nothing. "
    'Answer as JSON: {"facts": [{"text": "...", "quote": "...", "replaces": null}]}'
)


class LongTermMemory(Protocol):
    """Either method may be async. Both are also given `agent=` by a named agent, and `group=` in a group."""

    def recall(self, query: str, *, user: str, k: int) -> Any:
        """Items with a `text`. In a group it is also given `shared_only=True`."""

    def add(self, messages: Sequence[Message], *, user: str, session: str) -> Any:
        """A message may come again, with the same id."""


class Fact(BaseModel):
    text: str
    quote: str
    replaces: int | None = None


class Facts(BaseModel):
    facts: list[Fact]


def _scope(session: Session) -> dict[str, str]:
    named = {
        "user": session.user,
        "agent": None if session.agent == UNNAMED else session.agent,
        "group": session.group,
    }
    return {key: value for key, value in named.items() if value is not None}


async def recall(memory: Any, session: Session, query: str, in_view: Collection[str]) -> str:
    """A block for the prompt, or nothing.

    `in_view` are the ids of the messages that the model sees anyway.
    """
    # An answer in a group is stored for the whole group, so it must not draw on anything private.
    shared = {"shared_only": True} if session.group else {}
    found = await call(memory.recall, query[-MAX_QUERY:], k=_RECALLED, **_scope(session), **shared)
    news = [
        item
        for item in found
        if getattr(item, "message_id", None) not in in_view
        or getattr(item, "session", None) != session.session
    ]
    if not news:
        return ""
    if hasattr(memory, "render"):
        return str(await call(memory.render, news))
    lines = (" ".join((item if isinstance(item, str) else item.text).split()) for item in news)
    return framed("recalled-memories", "From earlier conversations, best first.", inert("\n".join(lines)))


async def store(memory: Any, session: Session, messages: Iterable[Message]) -> None:
    said = [each for each in messages if each.role in ("user", "assistant") and each.content.strip()]
    await call(
        memory.add, [replace(each, extras={}) for each in said], session=session.session, **_scope(session)
    )


async def distil(memory: Any, session: Session, message: Message, provider: Provider) -> None:
    """Only from the user's own words, so that no document or tool can plant a fact."""
    scope = _scope(session)
    stored = await call(memory.recall, message.content[-MAX_QUERY:], k=_KNOWN_FACTS, **scope)
    known = [
        item
        for item in stored
        if item.kind == "fact"
        and (item.user, item.agent, item.group) == tuple(map(scope.get, ("user", "agent", "group")))
    ]
    given = {"known_facts": dict(enumerate((item.text for item in known), 1)), "message": message.content}
    prompt = [Message.system(_DISTIL), Message.user(json.dumps(given, ensure_ascii=False))]
    for fact in (await provider.astructured(Facts, prompt, retries=1)).facts[:_MAX_FACTS]:
        if (
            not fact.text.strip()
            or not _folded(fact.quote)
            or _folded(fact.quote) not in _folded(message.content)
        ):
            continue
        key = None
        if fact.replaces is not None and 0 < fact.replaces <= len(known):
            old = known[fact.replaces - 1]
            if (key := old.key) is None:  # facts supersede one another by key, so it gets one
                key = f"fact-{digest(old.id)[:8]}"
                same = {"session": old.session, "sources": old.sources, "created_at": old.created_at}
                await call(memory.remember, old.text, key=key, **same, **scope)
        await call(
            memory.remember, fact.text, key=key, session=session.session, sources=[message.id], **scope
        )


def _folded(text: str) -> str:
    return " ".join(text.casefold().split()).strip(".!")
