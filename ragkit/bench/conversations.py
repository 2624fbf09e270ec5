"""Conversations in LoCoMo's format, with questions and the turns that answer them."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from ragkit.errors import InputError
from ragkit.jsonfile import read_json
from ragkit.messages import Message

ADVERSARIAL = "5"  # the category of questions that have no answer
_TIME_FORMATS = ("%I:%M %p on %d %B, %Y", "%I:%M %p on %d %b, %Y", "%d.%m.%Y, %H:%M:%S", "%d.%m.%Y %H:%M")


@dataclass(frozen=True)
class Asked:
    question: str
    evidence: frozenset[str]
    category: str


@dataclass(frozen=True)
class Conversation:
    sessions: dict[str, list[Message]]
    questions: list[Asked]
    skipped: int
    """Questions with no answer, or whose evidence is not in the conversation."""


def read_conversations(path: Path) -> list[Conversation]:
    conversations = []
    for number, sample in enumerate(read_json(path), 1):
        try:
            conversations.append(_conversation(sample))
        except (KeyError, TypeError, AttributeError, InputError) as error:
            problem = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InputError(f"{path}, conversation {number}, is not in LoCoMo's format: {problem}") from None
    if not any(conversation.questions for conversation in conversations):
        raise InputError(f"{path} has no question whose evidence is the dia_id of a turn")
    return conversations


def _conversation(sample: Any) -> Conversation:
    parts = sample.get("conversation", sample)
    sessions = {
        name: [_message(turn, parts.get(f"{name}_date_time")) for turn in turns]
        for name, turns in parts.items()
        if re.fullmatch(r"session_\d+", name)
    }
    ids = {message.id for messages in sessions.values() for message in messages}
    asked = [
        Asked(
            item["question"],
            frozenset(map(str, item.get("evidence") or ())),
            str(item.get("category", "none")),
        )
        for item in sample["qa"]
    ]
    kept = [each for each in asked if each.category != ADVERSARIAL and each.evidence and each.evidence <= ids]
    return Conversation(sessions, kept, len(asked) - len(kept))


def _message(turn: Any, session_time: str | None) -> Message:
    time = turn.get("date_time", session_time)
    text = turn["clean_text" if "clean_text" in turn else "text"]
    return Message.user(text, name=turn["speaker"], id=str(turn["dia_id"]), created_at=time and _time(time))


def _time(text: str) -> datetime | str:
    for spelling in _TIME_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text.strip(), spelling)
    return text  # a Message reads ISO 8601, and refuses the rest
