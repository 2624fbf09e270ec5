"""Rank candidates by how well they match, and by their place in the conversation.

The score is a weighted sum. The weights are log-odds, rounded from a fit on three of LoCoMo's conversations.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from operator import itemgetter
from statistics import fmean, median, pstdev
from typing import Any

from ragkit.analysis import words
from ragkit.errors import EmbedderError
from ragkit.memory.candidates import TOLD_WITHIN, Candidate
from ragkit.memory.layout import content_id, own, time_of
from ragkit.memory.periods import MONTHS, WEEKDAYS, Period
from ragkit.memory.question import Question
from ragkit.memory.speakers import name_words
from ragkit.rerankers import Reranker

Ranked = list[tuple[float, Candidate]]

MEANING, KEYWORDS = 2.2, 3.0
NEIGHBOURS = {-3: 0.5, -2: 1.1, -1: 0.9, 1: 0.9, 2: 0.8, 3: 0.2}
ANSWER = 1.5  # more for the turn before, if that asked something
SITTING = 2.4  # for the best match of the same session and day
SPEAKER, PERIOD, TELLS_WHEN, ASKS = 2.2, 3.0, 1.8, -0.6
LENGTH, LENGTH_LIMITS = 0.8, (-1.2, 0.6)  # as the log of its ratio to the usual length for the role
FACT = 2.0  # in place of neighbours
LEAD = 3.0  # for the best match, by how far it is ahead
UNTIMELY = 0.5  # the share of its match that a memory loses far from the period
RERANKER, RERANKED = 1.5, 30

_TIME_WORDS = frozenset(
    [
        *MONTHS,
        *WEEKDAYS,
        "yesterday",
        "today",
        "tonight",
        "tomorrow",
        "ago",
        "recently",
        "last",
        "next",
        "since",
    ]
    + [unit + plural for unit in ("week", "weekend", "month", "year") for plural in ("", "s")]
    + [str(year) for year in range(1900, 2100)]
) - {"may"}
_TIME_TERMS = frozenset(map(str.encode, _TIME_WORDS))
_MICROSECOND = timedelta(microseconds=1)
_ANTICIPATED = timedelta(2)


def rank(candidates: list[Candidate], question: Question, user: str, k: int) -> Ranked:
    """Enough of the best for `k` results, best first. Of equals, the newer."""
    timely = [0.0] * len(candidates)
    if question.period:
        timely = [_closeness(time_of(own(each.record)["created_at"]), question.period) for each in candidates]
        nearest = max(timely)
        candidates = [
            _damped(each, 1 - UNTIMELY * (nearest - near))
            for each, near in zip(candidates, timely, strict=True)
        ]
    rows = [(candidate, own(candidate.record), candidate.match) for candidate in candidates]
    context: dict[tuple[str, int], float] = defaultdict(float)
    sittings: dict[tuple[str, str], float] = defaultdict(float)
    lengths: dict[str, list[int]] = defaultdict(list)
    for candidate, turn, match in rows:
        if "thread" in turn:
            lengths[turn["role"]].append(len(candidate.record.text))
            if match:
                thread, position, sitting = turn["thread"], turn["position"], _sitting(turn)
                sittings[sitting] = max(sittings[sitting], match)
                for step, weight in NEIGHBOURS.items():
                    context[thread, position - step] += weight * match
                if "?" in candidate.record.text:
                    context[thread, position + 1] += ANSWER * match
    usual = {role: median(sizes) for role, sizes in lengths.items()}
    *_, runner_up, _ = sorted([0.0, *(match for _, _, match in rows)])

    ranked = []
    for (candidate, facts, match), near in zip(rows, timely, strict=True):
        text = candidate.record.text
        score = MEANING * candidate.meaning + KEYWORDS * candidate.keywords + LEAD * max(match - runner_up, 0)
        if "thread" in facts:
            score += context[facts["thread"], facts["position"]] + SITTING * sittings[_sitting(facts)]
            score += LENGTH * min(
                max(math.log(len(text) / usual[facts["role"]]), LENGTH_LIMITS[0]), LENGTH_LIMITS[1]
            )
            score += ASKS * text.rstrip().endswith("?")
        else:
            score += (FACT + SITTING) * match
        score += SPEAKER * _is_asked_about(question, facts, text, user)
        score += PERIOD * near
        if question.asks_when:
            score += TELLS_WHEN * _tells_when(text)
        ranked.append((score, candidate))
    return _distinct(ranked, max(RERANKED, 2 * k))


def rerank(ranked: Ranked, query: str, k: int, reranker: Reranker) -> Ranked:
    """The reranker sees neither the conversation nor the time, so its view is added to the score."""
    head = ranked[: max(RERANKED, k)]
    texts = [
        f"{speaker}: {each.record.text}" if (speaker := own(each.record).get("speaker")) else each.record.text
        for _, each in head
    ]
    scores = list(map(float, reranker.score(query, texts)))
    if len(scores) != len(texts) or not all(map(math.isfinite, scores)):
        raise EmbedderError(f"the reranker must give one finite score for each of {len(texts)} texts")
    mean, scale = fmean(scores), RERANKER / (pstdev(scores) or 1)
    return _in_order(
        [(old + (new - mean) * scale, each) for (old, each), new in zip(head, scores, strict=True)]
    )


def _distinct(ranked: Ranked, count: int) -> Ranked:
    """The best `count`, in order. Of a fact that several people know, the best statement."""
    statements: dict[str, Ranked] = {}
    for pair in sorted(ranked, key=itemgetter(0), reverse=True):
        if (id := content_id(pair[1].record)) not in statements and len(statements) == count:
            break
        statements.setdefault(id, []).append(pair)
    return _in_order([_in_order(same)[0] if same[1:] else same[0] for same in statements.values()])


def _in_order(ranked: Sequence[tuple[float, Candidate]]) -> Ranked:
    def key(pair: tuple[float, Candidate]) -> tuple[float, int, str]:
        facts = own(pair[1].record)
        return round(pair[0], 4), time_of(facts["created_at"]), facts["id"]

    return sorted(ranked, key=key, reverse=True)


def _damped(candidate: Candidate, factor: float) -> Candidate:
    return Candidate(candidate.record, factor * candidate.meaning, factor * candidate.keywords)


def _sitting(turn: dict[str, Any]) -> tuple[str, str]:
    return turn["thread"], turn["created_at"][:10]


def _is_asked_about(question: Question, facts: dict[str, Any], text: str, user: str) -> bool:
    if facts["kind"] == "fact":  # it is about its user, and whoever it names
        about = map(str.casefold, name_words(f"{facts['user']} {text}"))
        if question.speakers:
            return not question.speakers.isdisjoint(about) or "group" not in facts
        return question.role == "user" and facts["user"] == user
    if question.speakers:
        return not question.speakers.isdisjoint(facts.get("names", ()))
    return bool(facts["role"] == question.role and facts["user"] == user)


def _closeness(moment: int, period: Period) -> float:
    """1 within the period. Outside it 0.6, falling away."""
    early, late = time_of(period.start) - moment, moment - time_of(period.end)
    if early > 0:
        return 0.6 * math.exp(-early / (_ANTICIPATED / _MICROSECOND))
    return 0.6 * math.exp(-late / (TOLD_WITHIN / _MICROSECOND)) if late >= 0 else 1.0


def _tells_when(text: str) -> bool:
    return not _TIME_TERMS.isdisjoint(words(text.lower().replace(".", " ")))
