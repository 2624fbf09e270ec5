"""`Memory`: conversations and facts in, the ones that answer a question out."""

import builtins
import time
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from ragkit.counts import check_count
from ragkit.embedders import EmbedderLike
from ragkit.errors import InputError
from ragkit.events import MemoryChanged, Searched, emit
from ragkit.filters import Filter, Where, every, parse
from ragkit.index.index import check_question
from ragkit.index.layout import check_metadata
from ragkit.memory import layout, prompt
from ragkit.memory.candidates import gather
from ragkit.memory.facts import Facts, Statement
from ragkit.memory.fields import AUDIENCE, CREATED_AT, EXPIRES_AT, ID, KEY, PART
from ragkit.memory.forgetting import ANY, Selector, forget, owned
from ragkit.memory.items import Recalled, Remembered
from ragkit.memory.latest import latest
from ragkit.memory.layout import own
from ragkit.memory.question import Question
from ragkit.memory.ranking import Ranked, rank, rerank
from ragkit.memory.relatedness import is_related
from ragkit.memory.scope import Scope
from ragkit.memory.speakers import Speakers
from ragkit.memory.turns import MessageLike, Turns, worth_keeping
from ragkit.messages import Moment, check_name, moment
from ragkit.rerankers import Reranker
from ragkit.space import InSpace, Space
from ragkit.store import Location, Store


class Memory(InSpace):
    """What users said and what is known of them, in a folder (made if missing), at a URL, or in a Store.

    Every call names its user. What is written with an `agent` is recalled only with that agent. What is
    written with a `group` is recalled by everyone who names that group, and only so.
    """

    def __init__(
        self,
        location: Location | Store,
        *,
        embedder: EmbedderLike | None = None,
        reranker: Reranker | None = None,
        create: bool = True,
    ) -> None:
        if reranker is not None and not callable(getattr(reranker, "score", None)):
            raise InputError(f"a reranker needs score(query, texts), as CrossEncoder() has: {reranker!r}")
        self.reranker = reranker
        self._space = Space(location, "memory", embedder, create=create)
        self._turns, self._facts = Turns(self._space), Facts(self._space)
        self._speakers = Speakers(self._space)

    def add(
        self,
        messages: MessageLike | Iterable[MessageLike],
        *,
        user: str,
        session: str | None = None,
        agent: str | None = None,
        group: str | None = None,
    ) -> int:
        """Keep what the user and the assistant said, word for word.

        A message id that the session already has is the same turn. Returns how many were new or changed.
        """
        scope, session = Scope(user, agent, group), _optional("session", session)
        started = time.perf_counter()
        count = self._turns.add(worth_keeping(messages), scope, session)
        emit(MemoryChanged("add", count, time.perf_counter() - started))
        return count

    def remember(
        self,
        text: str,
        *,
        user: str,
        key: str | None = None,
        session: str | None = None,
        sources: Iterable[str] = (),
        metadata: Mapping[str, Any] | None = None,
        created_at: Moment | None = None,
        expires: Moment | timedelta | None = None,
        agent: str | None = None,
        group: str | None = None,
    ) -> Remembered:
        """Keep a fact or a preference. It supersedes an older one with the same `key`.

        It is forgotten with its `session`, or with any of its `sources`: the ids of turns, or of messages in
        that session. `expires` is a time, or how long it holds.
        """
        scope, key, session = Scope(user, agent, group), _optional("key", key), _optional("session", session)
        check_metadata({} if metadata is None else metadata)
        created = _now("created_at", created_at)
        stated = Statement(text, key, session, metadata, created, _expiry(created, expires))
        started = time.perf_counter()
        fact = self._facts.remember(stated, scope, sources)
        emit(MemoryChanged("remember", 1, time.perf_counter() - started))
        return fact

    def recall(
        self,
        query: str,
        *,
        user: str,
        k: int = 10,
        where: Where = None,
        since: Moment | None = None,
        until: Moment | None = None,
        now: Moment | None = None,
        agent: str | None = None,
        group: str | None = None,
        shared_only: bool = False,
    ) -> builtins.list[Recalled]:
        """The `k` turns and current facts that best answer the query, from all sessions, best first.

        They are from `since` on and before `until`. `now` is what "last week" and expiry are counted from.
        `shared_only` leaves out the user's own memories, for an answer that the whole group will see.
        """
        started = time.perf_counter()
        if shared_only and group is None:
            raise InputError("shared_only needs a group")
        visible = Scope(user, agent, group).visible(shared_only=shared_only)
        query, k = check_question(query), check_count("k", k)
        present = _now("now", now)
        tree = every([visible, ~(EXPIRES_AT <= present), *_during(since, until), parse(where)])
        assert tree is not None
        question = Question.read(query, present, self.store, self._speakers, visible)
        gathered = gather(self._space, question, k, tree)
        found = []
        if gathered.candidates and k:
            ranked = rank(gathered.candidates, question, user, k)
            if self.reranker is not None:
                ranked = rerank(ranked, query, k, self.reranker)
            related = is_related(question, gathered, self._space.background, partial(self.store.count, tree))
            found = [Recalled(**fields, related=related) for fields in self._results(ranked, k)]
        emit(Searched("memory", len(found), time.perf_counter() - started))
        return found

    def _results(self, ranked: Ranked, k: int) -> builtins.list[dict[str, Any]]:
        best = [(score, candidate.record) for score, candidate in ranked[:k]]
        long_turns = [record for _, record in best if "parts" in own(record)]
        parts = self.store.get([id for record in long_turns for id in layout.part_ids(record)])
        return [
            layout.fields_of([part for part in parts if own(part)["id"] == own(record)["id"]] or [record])
            | {"score": score, "excerpt": layout.text_of(record)}
            for score, record in best
        ]

    def render(
        self,
        found: Iterable[Recalled],
        max_tokens: int = 1000,
        *,
        count_tokens: Callable[[str], int] | None = None,
        always: bool = False,
    ) -> str:
        """What `recall` found as a block for a prompt: the best that fit, dated and oldest first.

        It is empty if the question was about nothing in the memory, unless `always`.
        """
        check_count("max_tokens", max_tokens)
        listed = builtins.list(found) if isinstance(found, Iterable) else [found]
        if not all(isinstance(item, Recalled) for item in listed):
            raise InputError("render takes the list that recall returned")
        related = [item for item in listed if always or item.related]
        return prompt.render(related, max_tokens, count_tokens or self.embedder.count_tokens)

    def list(
        self,
        *,
        user: str,
        session: str | None = None,
        where: Where = None,
        history: bool = False,
        agent: str | None = None,
        group: str | None = None,
        last: int | None = None,
    ) -> builtins.list[Remembered]:
        """What the user wrote, or its `last` few, oldest first. `history` adds facts that no longer hold."""
        named = {"session": session, "agent": agent, "group": group}
        mine = owned(user, **{name: value for name, value in named.items() if value is not None})
        tree = every([mine, ID.exists() if history else _current(), parse(where)])
        assert tree is not None
        if last is None:
            return layout.items_of(self.store.scan(tree))
        items = layout.items_of(latest(self.store, tree, check_count("last", last), datetime.now(UTC)))
        return items[max(0, len(items) - last) :]

    def count(self, *, user: str) -> int:
        """How many memories `list` has for the user."""
        return self.store.count(owned(user) & _current() & ~PART.exists())

    def history(self, key: str, *, user: str) -> builtins.list[Remembered]:
        """Every fact that the user has had under `key`, oldest first."""
        return layout.items_of(self.store.scan(owned(user) & (KEY == check_name("key", key))))

    def restore(self, id: str, *, user: str) -> Remembered:
        """Make a superseded fact current again. The one that it replaces stays in the history."""
        return self._facts.restore(check_name("id", id), check_name("user", user), datetime.now(UTC))

    def export(self, *, user: str) -> builtins.list[dict[str, Any]]:
        """Everything that is kept of the user, history included, as plain JSON values."""
        return [item.to_dict() for item in self.list(user=user, history=True)]

    def forget(
        self,
        *,
        user: str,
        id: Selector = ANY,
        session: Selector = ANY,
        agent: Selector = ANY,
        group: Selector = ANY,
    ) -> int:
        """Remove the user's memories that meet every selector given, and the facts drawn from them.

        `id` is a memory's or a message's. None or an empty selector is an error. Returns how many went.
        """
        named = {"id": id, "session": session, "agent": agent, "group": group}
        self._speakers.clear()
        given = {name: value for name, value in named.items() if value is not ANY}
        started = time.perf_counter()
        count = forget(self.store, self._facts, user, given)
        emit(MemoryChanged("forget", count, time.perf_counter() - started))
        return count


def _current() -> Filter:
    return AUDIENCE.exists() & ~(EXPIRES_AT <= datetime.now(UTC))


def _optional(what: str, name: str | None) -> str | None:
    return None if name is None else check_name(what, name)


def _now(what: str, given: Moment | None) -> datetime:
    return datetime.now(UTC) if given is None else moment(what, given)


def _expiry(created: datetime, expires: Moment | timedelta | None) -> datetime | None:
    if not isinstance(expires, timedelta):
        return None if expires is None else moment("expires", expires)
    try:
        return created + expires
    except OverflowError:
        raise InputError(f"expires is too far off: {expires}") from None


def _during(since: Moment | None, until: Moment | None) -> tuple[Filter | None, Filter | None]:
    return (
        None if since is None else CREATED_AT >= moment("since", since),
        None if until is None else CREATED_AT < moment("until", until),
    )
