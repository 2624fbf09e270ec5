"""Gather the turns and facts that could answer a question."""

from collections.abc import Callable
from dataclasses import dataclass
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
    nearest = partial(_uncrowded, partial(store.search, vector))
    matching = partial(_uncrowded, partial(store.search_text, question.topic))
    if not (by_meaning := nearest(depth, where)):
        return Gathered([], [], [])
    by_keywords = matching(depth, where)
    # What a search missed scores at most its last hit. Of all of a small memory, half is taken for noise.
    floor = by_meaning[-1 if len(by_meaning) >= depth else len(by_meaning) // 2].score
    keywords = _scaled(by_keywords, by_keywords[-1].score if len(by_keywords) >= depth else 0, share=1)
    timely: list[Hit] = []
    if question.period and len(by_meaning) >= depth:  # or else a long history may crowd the period out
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
            if (candidate := found.get(id := own(hit)["id"])) is None:
                candidate = found[id] = Candidate(hit)
            if score > getattr(candidate, signal):
                setattr(candidate, signal, score)
            if score >= best_part.get(id, 0):
                candidate.record, best_part[id] = hit, score
    more = by_meaning
    # The parts of a few long turns may have taken all the places.
    while len(more) >= depth and len({content_id(each.record) for each in found.values()}) < k:
        for hit in (more := nearest(depth, where & ~ID.any_of(list(found)))):
            found.setdefault(own(hit)["id"], Candidate(hit))
    if near := _near_the_best(list(found.values())):
        for record in store.scan(where & PLACE.any_of(near) & ~PART.exists()):
            found.setdefault(own(record)["id"], Candidate(record))
    return Gathered(list(found.values()), by_meaning, by_keywords)


def _uncrowded(search: Callable[[int, Filter], list[Hit]], depth: int, where: Filter) -> list[Hit]:
    """The best hits, where a fact that many members of a group have stated takes only one of the places."""
    asked = depth
    while True:
        hits, places = search(asked, where), set()
        for count, hit in enumerate(hits, 1):
            places.add(content_id(hit) if "wording" in own(hit) else hit.id)
            if len(places) == depth:
                return hits[:count]
        if len(hits) < asked:
            return hits
        asked *= 2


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
