"""Whether a question is about anything in a memory at all. A search has best hits even when it is not."""

import math
from collections.abc import Callable

from ragkit.analysis import query_terms, terms
from ragkit.memory.candidates import DEPTH, Gathered
from ragkit.memory.layout import own, time_of
from ragkit.memory.question import Question

# The best of many unrelated memories is nearer by chance, so the bar rises with the log of their number.
_BAR, _PER_LOG, _HIGHEST_BAR = 0.09, 0.037, 0.42
_SHARED_WORDS = 0.2  # for one memory that holds all the question's terms
_STRANGER = 0.17  # against a question about someone or something that no memory names
_TEXTS_READ = 3


def is_related(question: Question, gathered: Gathered, background: float, count: Callable[[], int]) -> bool:
    if question.is_open and (period := question.period):  # it has no topic to be near
        times = (time_of(own(each.record)["created_at"]) for each in gathered.candidates)
        any_then = any(time_of(period.start) <= time < time_of(period.end) for time in times)
        if any_then or not period.is_date:
            return any_then
    nearness = (gathered.by_meaning[0].score - background) / max(1 - background, 1e-6)
    if question.other_names and not (question.speakers or question.role):
        texts = " ".join([hit.text for hit in gathered.by_keywords]).casefold()
        nearness -= _STRANGER * (question.other_names[0].casefold() not in texts)
    if nearness >= _HIGHEST_BAR:
        return True
    wanted = set(query_terms(question.topic))
    held = [wanted.intersection(terms(hit.text)) for hit in gathered.by_keywords[:_TEXTS_READ]]
    nearness += _SHARED_WORDS * (max(map(len, held), default=0) / max(len(wanted), 1)) ** 2
    size = found if (found := len(gathered.by_meaning)) < DEPTH else max(found, count())
    return nearness >= min(_BAR + _PER_LOG * math.log(size), _HIGHEST_BAR)
