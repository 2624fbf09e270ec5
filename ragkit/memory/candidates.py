"""Gather the turns and facts that could answer a question."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

from ragkit.filters import Filter
from ragkit.memory.fields import CREATED_AT, ID, PART, PLACE
from ragkit.memory.layout import Stored, content_id, own, place
from ragkit.memory.question import Question
from ragkit.records import Hit
from ragkit.space import Space

DEPTH = 32
TOLD_WITHIN = timedelta(10)  # people tell of things in the days after them
VECTOR_SHARE = 0.6
_LEAST_SCALE = 0.4  # of the best similarity, so that near ties stay near
_ANCHORS, _NEIGHBOURS = 4, (-2, -1, 1, 2)


@dataclass(slots=True)
class Candidate:
    """One memory, by its record that matched best. Its two scores run from 0 to 1."""

    record: Stored
    meaning: float = 0.0
    keywords: float = 0.0

    @property
    def match(self) -> float:
        return VECTOR_SHARE * self.meaning + (1 - VECTOR_SHARE) * self.keywords


@dataclass(frozen=True)
class Gathered:
    candidates: list[Candidate]
    by_meaning: list[Hit]
    by_keywords: list[Hit]


def gather(space: Space, question: Question, k: int, where: Filter) -> Gathered:
    store, depth, vector = space.store, max(DEPTH, 2 * k), space.embed_query(question.topic)
    statements: dict[str, Hit] = {}
    nearest = partial(_distinct, partial(store.search, vector), statements)
    matching = partial(_distinct, partial(store.search_text, question.topic), statements)
    if not (by_meaning := nearest(depth, where)):
        return Gathered([], [], [])
    by_keywords = matching(depth, where)
    # What a search missed scores at most its last hit. Of all of a small memory, half is taken for noise.
    floor = by_meaning[-1 if len(by_meaning) == depth else len(by_meaning) // 2].score
    keywords = _scaled(by_keywords, by_keywords[-1].score if len(by_keywords) == depth else 0, share=1)
    timely: list[Hit] = []
    if question.period and len(by_meaning) == depth:  # or else a long history may crowd the period out
        start, end = question.period[:2]
        during = where & (CREATED_AT >= start) & (CREATED_AT < _later(end))
        if timely := nearest(depth // 2, during):
            floor = min(floor, timely[:k][-1].score)
            keywords += _scaled(matching(depth // 2, during), 0, share=0.5)
    top = by_meaning[0].score
    scale = max(top - floor, _LEAST_SCALE * (top - space.background), 1e-6)
    meaning = [(hit, max(hit.score - floor, 0) / scale) for hit in by_meaning + timely]

    found: dict[str, Candidate] = {}
    best_part: dict[str, float] = {}
    for signal, hits in (("meaning", meaning), ("keywords", keywords)):
        for hit, score in hits:
            if (candidate := found.get(id := content_id(hit))) is None:
                candidate = found[id] = Candidate(hit)
            if score > getattr(candidate, signal):
                setattr(candidate, signal, score)
            if score >= best_part.get(id, 0):
                candidate.record, best_part[id] = hit, score
    more = by_meaning
    while len(more) == depth and len(found) < k:  # the parts of a few long turns took all the places
        known = [*found, *(own(hit)["id"] for hit in statements.values())]
        for hit in (more := nearest(depth, where & ~ID.any_of(known))):
            found.setdefault(content_id(hit), Candidate(hit))
    if near := _near_the_best(list(found.values())):
        for record in store.scan(where & PLACE.any_of(near) & ~PART.exists()):
            found.setdefault(content_id(record), Candidate(record))
    # Each member's statement of a fact is ranked, since the question may be about one of them.
    candidates = {each.record.id: each for each in found.values()}
    candidates |= {id: replace(found[content_id(hit)], record=hit) for id, hit in statements.items()}
    return Gathered(list(candidates.values()), by_meaning, by_keywords)


def _distinct(
    search: Callable[[int, Filter], list[Hit]], statements: dict[str, Hit], depth: int, where: Filter
) -> list[Hit]:
    """The best hits, where a fact that many members have stated is one. `statements` gets all of theirs."""
    asked = depth
    while True:
        hits, distinct = search(asked, where), dict[str, Hit]()
        for hit in hits:
            if is_fact := "wording" in own(hit):
                statements[hit.id] = hit
            distinct.setdefault(content_id(hit) if is_fact else hit.id, hit)
            if len(distinct) == depth:
                break
        if len(distinct) == depth or len(hits) < asked:
            return list(distinct.values())
        asked *= 4


def _later(end: datetime) -> datetime:
    return end + TOLD_WITHIN if end.year < datetime.max.year else end


def _scaled(hits: list[Hit], floor: float, share: float) -> list[tuple[Hit, float]]:
    return [(hit, share * (hit.score - floor) / (hits[0].score or 1)) for hit in hits]


def _near_the_best(candidates: list[Candidate]) -> list[str]:
    """The neighbours that are not candidates yet. An answer often shares no word with its question."""
    turns = [own(each.record) for each in sorted(candidates, key=lambda each: -each.match)]
    places = [(turn["thread"], turn["position"]) for turn in turns if "thread" in turn]
    near = {(thread, position + step) for thread, position in places[:_ANCHORS] for step in _NEIGHBOURS}
    return [place(thread, position) for thread, position in near.difference(places) if position >= 0]
