"""Steps that refine a search's ranking. Each takes the hits so far, and returns the next."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ragkit.counts import check_count
from ragkit.errors import InputError
from ragkit.filters import Filter, matches
from ragkit.index.layout import OWN, SOURCE, Passage, chunk_id, visible
from ragkit.records import Record, Vectors
from ragkit.rerankers import CrossEncoder, Reranker
from ragkit.space import Space

__all__ = ["MMR", "AdaptiveThreshold", "Neighbours", "PerSource", "Rerank", "Search", "Step", "Threshold"]

_FIRST_DEPTH, _MAX_DEPTH = 40, 10_000


class Search:
    """The search whose hits a step is given."""

    def __init__(self, space: Space, query: str, k: int, where: Filter) -> None:
        self.space, self.query, self.k, self.where = space, query, k, where
        self._records: dict[str, Record] = {}

    @cached_property
    def vector(self) -> Vectors:
        return _unit(self.space.embed_query(self.query))

    def records(self, hits: Sequence[Passage]) -> list[Record | None]:
        """As they are stored, with vectors. None for a hit that has been deleted since."""
        missing = [hit.id for hit in hits if hit.id not in self._records]
        self._records |= {record.id: record for record in self.space.store.get(missing, vectors=True)}
        return [self._records.get(hit.id) for hit in hits]

    def vectors(self, hits: Sequence[Passage]) -> Vectors:
        """A unit vector for each hit."""
        rows = [record.vector if record else np.zeros_like(self.vector) for record in self.records(hits)]
        return _unit(np.array(rows, np.float32).reshape(len(hits), len(self.vector)))

    def similarities(self, hits: Sequence[Passage]) -> list[float]:
        """Each hit's cosine with the query, whatever its score."""
        return [float(cosine) for cosine in self.vectors(hits) @ self.vector]


Step = Callable[[list[Passage], Search], list[Passage]]
Find = Callable[[int, Filter], list[Passage]]


def refine(find: Find, steps: Sequence[Step], search: Search) -> list[Passage]:
    """Search deeper for as long as a step that `refills` leaves too few hits of a growing number."""
    depth = max(_FIRST_DEPTH, 4 * search.k, *(getattr(step, "candidates", 0) for step in steps))
    before = 0
    while True:
        hits, crowded = (found := find(depth, search.where)), 0
        for step in steps:
            given, hits = len(hits), _applied(step, hits, search)
            is_short = getattr(step, "refills", False) and len(hits) < min(given, search.k)
            if is_short and not crowded and len(found) >= depth:
                is_complete = isinstance(step, PerSource) and step.has_all(hits, find, search.where)
                crowded = 0 if is_complete else given
        if crowded <= before or depth >= _MAX_DEPTH:
            return hits[: search.k]
        depth, before = min(4 * depth, _MAX_DEPTH), crowded


def _applied(step: Step, hits: list[Passage], search: Search) -> list[Passage]:
    result: Any = step(hits, search)
    kept: list[Any] = list(result) if isinstance(result, Iterable) else [None]
    if not all(isinstance(hit, Passage) for hit in kept):
        raise InputError(f"a step must return a list of hits, but {step!r} returned {result!r:.100}")
    return kept


@dataclass(frozen=True)
class Rerank:
    """Order the best `candidates` by a reranker, whose score they then have."""

    reranker: Reranker = field(default_factory=CrossEncoder)
    candidates: int = 30

    def __post_init__(self) -> None:
        check_count("candidates", self.candidates, least=1, most=_MAX_DEPTH)
        if not callable(getattr(self.reranker, "score", None)):
            raise InputError(
                f"a reranker needs score(query, texts), as CrossEncoder() has: {self.reranker!r}"
            )

    def __call__(self, hits: list[Passage], search: Search) -> list[Passage]:
        best = hits[: max(self.candidates, search.k)]
        scores = self.reranker.score(search.query, [hit.text for hit in best]) if best else []
        try:
            scored = [replace(hit, score=float(score)) for hit, score in zip(best, scores, strict=True)]
        except (TypeError, ValueError):
            raise InputError(
                f"a reranker must give a number for each of {len(best)} texts, not {scores!r:.100}"
            ) from None
        return sorted(scored, key=lambda hit: -hit.score)


@dataclass(frozen=True)
class MMR:
    """Maximal marginal relevance: each next hit is the one that is best for being unlike those before it."""

    diversity: float = 0.5

    def __post_init__(self) -> None:
        _check("diversity", self.diversity, 0, 1)

    def __call__(self, hits: list[Passage], search: Search) -> list[Passage]:
        if not hits:
            return []
        vectors, scores = search.vectors(hits), np.array([hit.score for hit in hits])
        # From the scores, so that what keywords or a reranker found still counts.
        relevance = (scores - min(scores.min(), 0)) / (scores.max() - min(scores.min(), 0) or 1)
        gain, likeness, order = (1 - self.diversity) * relevance, np.zeros(len(hits)), []
        for _ in hits:
            order.append(best := int((gain - self.diversity * likeness).argmax()))
            gain[best], likeness = -np.inf, np.maximum(likeness, vectors @ vectors[best])
        return [hits[at] for at in order]


@dataclass(frozen=True)
class Threshold:
    """Keep the hits whose cosine with the query is at least `minimum`."""

    minimum: float

    def __post_init__(self) -> None:
        _check("a threshold", self.minimum, -1, 1)

    def __call__(self, hits: list[Passage], search: Search) -> list[Passage]:
        return [
            hit for hit, cosine in zip(hits, search.similarities(hits), strict=True) if cosine >= self.minimum
        ]


@dataclass(frozen=True)
class AdaptiveThreshold:
    """Keep the hits whose cosine is at least `share` of the best's, both counted from unrelated texts'."""

    share: float = 0.7

    def __post_init__(self) -> None:
        _check("share", self.share, 0, 1)

    def __call__(self, hits: list[Passage], search: Search) -> list[Passage]:
        best = min(1, max(search.similarities(hits), default=0))
        return Threshold(best - (1 - self.share) * max(best - search.space.background, 0))(hits, search)


@dataclass(frozen=True)
class PerSource:
    """Keep each source's best `limit` hits."""

    limit: int = 1
    refills = True

    def __post_init__(self) -> None:
        check_count("a limit per source", self.limit, least=1, most=_MAX_DEPTH)

    def __call__(self, hits: list[Passage], search: Search) -> list[Passage]:
        seen: Counter[str] = Counter()
        kept = []
        for hit in hits:
            seen[hit.source] += 1
            if seen[hit.source] <= self.limit:
                kept.append(hit)
        return kept

    def has_all(self, kept: list[Passage], find: Find, where: Filter) -> bool:
        """Whether every other match is of a source that is full, so that no deeper search could add one."""
        counts = Counter(hit.source for hit in kept)
        full = [source for source, count in counts.items() if count == self.limit]
        others = len(kept) - len(full) * self.limit
        return len(find(others + 1, where & ~SOURCE.any_of(full))) <= others


@dataclass(frozen=True)
class Neighbours:
    """Widen each hit by up to `count` chunks on each side, within its page or record and the filter.

    No chunk is given twice: a hit that a better one has taken in is dropped.
    """

    count: int = 1
    refills = True

    def __post_init__(self) -> None:
        check_count("a count of neighbours", self.count, least=1, most=100)

    def __call__(self, hits: list[Passage], search: Search) -> list[Passage]:
        records = search.records(hits)
        ids = [id for record in filter(None, records) for side in (-1, 1) for id in self._ids(record, side)]
        nearby = {
            each.id: each for each in search.space.store.get(ids) if matches(search.where, each.metadata)
        }
        widened, used = [], set[str]()
        for hit, record in zip(hits, records, strict=True):
            if record is None or hit.id in used:
                continue
            before, after = (self._side(record, side, nearby, used) for side in (-1, 1))
            run = [*reversed(before), record, *after]
            used.update(each.id for each in run)
            spans = [each.metadata.get(OWN, {}).get("span", (hit.start, hit.end)) for each in run]
            text = "\n\n".join(each.text for each in run)
            widened.append(replace(hit, text=text, start=spans[0][0], end=spans[-1][1]))
        return widened

    def _side(self, record: Record, side: int, nearby: dict[str, Record], used: set[str]) -> list[Record]:
        run = [record]
        for id in self._ids(record, side):
            if id in used or id not in nearby or not _follows(*(run[-1], nearby[id])[::side]):
                break
            run.append(nearby[id])
        return run[1:]

    def _ids(self, record: Record, side: int) -> list[str]:
        if (own := record.metadata.get(OWN)) is None:
            return []
        positions = (own["position"] + side * step for step in range(1, self.count + 1))
        return [chunk_id(own["namespace"], own["source"], position) for position in positions]


def _follows(first: Record, second: Record) -> bool:
    """Whether they are of one document, in one version of its source."""
    before, after = first.metadata[OWN], second.metadata[OWN]
    alike = visible(first) | {"heading": None} == visible(second) | {"heading": None}
    return bool(alike and before["version"] == after["version"] and before["span"][0] < after["span"][0])


def _unit(vectors: Vectors) -> Vectors:
    unit: Vectors = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1e-30)
    return unit


def _check(what: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise InputError(f"{what} must be a number from {low} to {high}, not {value!r}")
