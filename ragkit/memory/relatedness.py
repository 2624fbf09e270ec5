"""Whether a question is about anything in a memory at all. A search has best hits even when it is not."""

import math
from collections.abc import Callable

from ragkit.analysis import query_terms, terms
from ragkit.memory.candidates import DEPTH, Gathered
from ragkit.memory.items import Relatedness
from ragkit.memory.layout import own, time_of
from ragkit.memory.question import Question

# The best of many unrelated memories is nearer by chance, so the bar rises with the log of their number.
_BAR, _PER_LOG, _HIGHEST_BAR = 0.09, 0.04, 0.42
_SHARED_WORDS = 0.2  # off the bar, if one memory holds all the question's terms
_STRANGER = 0.15  # onto it, if the question is about someone or something that no memory names
_TEXTS_READ = 3


def relatedness(question: Question, gathered: Gathered, count: Callable[[], int]) -> Relatedness:
    similarity, size = gathered.by_meaning[0].score, len(gathered.by_meaning)
    personal = bool(question.speakers or question.role)
    if question.is_open and (period := question.period):  # it has no topic to be near
        times = (time_of(own(each.record)["created_at"]) for each in gathered.candidates)
        any_then = any(time_of(period.start) <= time < time_of(period.end) for time in times)
        if any_then or not period.is_date:
            return Relatedness(similarity, -math.inf if any_then else math.inf)
    bar = min(_BAR + _PER_LOG * math.log(size if size < DEPTH else max(size, count())), _HIGHEST_BAR)
    wanted = set(query_terms(question.topic))
    held = [wanted.intersection(terms(hit.text)) for hit in gathered.by_keywords[:_TEXTS_READ]]
    bar -= _SHARED_WORDS * (max(map(len, held), default=0) / max(len(wanted), 1)) ** 2
    if question.other_names and not personal:
        texts = " ".join([hit.text for hit in gathered.by_keywords]).casefold()
        bar += _STRANGER * (question.other_names[0].casefold() not in texts)
    return Relatedness(similarity, bar)


def is_related(found: Relatedness, background: float) -> bool:
    return found.similarity - background >= found.bar * max(1 - background, 1e-6)
