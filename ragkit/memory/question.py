"""What a question says beyond its topic: who spoke, and when."""

import re
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import regex

from ragkit.analysis import STOP_WORDS
from ragkit.filters import Filter
from ragkit.memory.fields import NAMES
from ragkit.memory.layout import own
from ragkit.memory.periods import Period, period_in
from ragkit.space import Space

_WORD = regex.compile(r"(\w+)(?:['’]s\b)?")
_NAME_WITHIN_SENTENCE = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{Ll}+")
_ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|time))\b", re.IGNORECASE)
# "You" is the assistant only as the one who said something, not in "can you tell me".
_ASKS_ASSISTANT = re.compile(
    r"\b(did|have|had) you\b|\byou (said|told|gave|wrote|suggested|recommended|mentioned)\b", re.IGNORECASE
)
_ASKS_SELF = re.compile(r"\b(i|me|my|mine|myself|we|our)\b", re.IGNORECASE)
_MAX_WORDS, _MAX_SPEAKERS = 200, 4


@dataclass(frozen=True)
class Question:
    topic: str
    """The question less its speakers and its period, which would only blur its meaning and its keywords."""
    speakers: frozenset[str]
    """Words of their names, in lower case."""
    role: str | None
    """Who is asked about, if nobody is named."""
    other_names: list[str]
    period: Period | None
    asks_when: bool

    @classmethod
    def read(cls, text: str, now: datetime, space: Space, visible: Filter) -> "Question":
        period = period_in(text, now)
        rest = text.replace(period.phrase, "") if period else text
        named = _speakers_in(rest, space, visible)
        topic = _WORD.sub(lambda word: "" if word[1] in named else word[0], rest)
        role = "assistant" if _ASKS_ASSISTANT.search(text) else "user" if _ASKS_SELF.search(text) else None
        return cls(
            topic if _WORD.search(topic) else text,
            frozenset(map(str.casefold, named)),
            role,
            _NAME_WITHIN_SENTENCE.findall(topic),
            period,
            bool(_ASKS_WHEN.search(text)),
        )


def name_words(name: str) -> list[str]:
    return list(_WORD.findall(name))


def _speakers_in(text: str, space: Space, visible: Filter) -> set[str]:
    """The words of the text that name someone who has spoken."""
    words = name_words(text)[:_MAX_WORDS]
    unmatched = {
        word
        for place, word in enumerate(words)
        if word.casefold() not in STOP_WORDS or (place and word.istitle() and len(word) > 1)  # such as Will
    }
    named: set[str] = set()
    anywhere = np.ones(space.embedder.dimension, np.float32)
    for _ in range(_MAX_SPEAKERS):
        # A search, since it stops at one match.
        if not (
            hits := space.store.search(anywhere, 1, visible & NAMES.any_of(map(str.casefold, unmatched)))
        ):
            break
        speaker = own(hits[0])
        alike = {word for word in unmatched if word.casefold() in speaker["names"]}
        unmatched -= alike
        # Someone who uses capitals means no Bill by "bill".
        named |= {
            word for word in alike if not word.islower() or text.islower() or word in speaker["speaker"]
        }
    return named
