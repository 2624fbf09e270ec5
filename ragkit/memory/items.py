"""What a memory returns."""

import json
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, NamedTuple

from ragkit.metadata import Metadata


@dataclass(frozen=True, slots=True, kw_only=True)
class Remembered:
    """One turn of a conversation, or one fact."""

    id: str
    text: str
    kind: Literal["turn", "fact"]
    user: str
    agent: str | None
    group: str | None
    session: str | None
    created_at: datetime
    metadata: Metadata
    message_id: str | None
    role: str | None
    speaker: str | None
    position: int | None
    """Of a turn in its session."""
    key: str | None
    sources: list[str]
    """The ids of the turns that a fact was drawn from."""
    expires_at: datetime | None
    superseded: bool

    def to_dict(self) -> dict[str, Any]:
        """As plain JSON values."""
        shown = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        plain: dict[str, Any] = json.loads(json.dumps(shown, default=lambda moment: moment.isoformat()))
        return plain


class Relatedness(NamedTuple):
    """Whether a question is about anything in a memory: it is if its best similarity reaches the bar."""

    similarity: float
    bar: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Recalled(Remembered):
    score: float
    """It compares only with others from the same call."""
    excerpt: str
    """The part of a long turn that matched. Otherwise the text."""
    relatedness: Relatedness = field(repr=False)
