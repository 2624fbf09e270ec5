"""What a question says beyond its topic: who spoke, and when."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta

import regex

from ragkit.analysis import STOP_WORDS, terms
from ragkit.filters import Filter
from ragkit.memory.fields import CREATED_AT, KIND
from ragkit.memory.latest import latest
from ragkit.memory.layout import own, time_of
from ragkit.memory.periods import Period, period_in, whole
from ragkit.memory.speakers import WORD, Speakers
from ragkit.store import Store

_NAME_WITHIN_SENTENCE = regex.compile(r"(?<=[\p{Ll},] )\p{Lu}\p{Ll}+")
_ASKS_WHEN = re.compile(r"\b(when|how long|(what|which) (year|month|day|date|time))\b", re.IGNORECASE)
# "You" is the assistant only as the one who said something, not in "can you tell me".
_ASKS_ASSISTANT = re.compile(
    r"\b(did|have|had) you\b|\byou (said|told|gave|wrote|suggested|recommended|mentioned)\b", re.IGNORECASE
)
_ASKS_SELF = re.compile(
    r"\b(i|(?<!tell )(?<!give )(?<!help )(?<!show )me|my|mine|myself|we|our)\b", re.IGNORECASE
)
_LAST_TIME = re.compile(r"\b(last|previous) (time|conversation|chat|session)\b", re.IGNORECASE)
_TALK = frozenset(
    terms("talk say said tell told mention discuss chat conversation ask happen")
    + terms("summarise summarize recap remind all up")
)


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
    is_open: bool
    """It asks for whatever was said, as in "What did we talk about last week?"."""

    @classmethod
    def read(cls, text: str, now: datetime, store: Store, speakers: Speakers, visible: Filter) -> "Question":
        period = period_in(text, now)
        undated = text.replace(period.phrase, "") if period else text
        named = speakers.named_in(undated, visible)

        def unnamed(words: str) -> str:
            return str(WORD.sub(lambda word: "" if word[1] in named else word[0], words))

        topic = unnamed(text if period and period.is_date else undated)
        is_open = _TALK.issuperset(set(terms(unnamed(_LAST_TIME.sub("", undated)))) - STOP_WORDS)
        if is_open and not period and _LAST_TIME.search(text):
            period = _latest_day(now, store, visible)
        role = "assistant" if _ASKS_ASSISTANT.search(text) else "user" if _ASKS_SELF.search(text) else None
        return cls(
            topic if WORD.search(topic) else text,
            frozenset(map(str.casefold, named)),
            role,
            _NAME_WITHIN_SENTENCE.findall(unnamed(undated)),
            period,
            bool(_ASKS_WHEN.search(text)),
            is_open,
        )


def _latest_day(now: datetime, store: Store, visible: Filter) -> Period | None:
    """That of the last turn before the present conversation, which is taken to be the last hour."""
    earlier = visible & (KIND == "turn") & (CREATED_AT < now - timedelta(hours=1))
    times = (own(turn)["created_at"] for turn in latest(store, earlier, 1, now))
    if last := max(times, key=time_of, default=None):
        midnight = datetime.fromisoformat(last).replace(hour=0, minute=0, second=0, microsecond=0)
        return Period(*whole("day", midnight), "")
    return None
