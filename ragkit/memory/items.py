"""What a memory returns."""

import json
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Literal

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
        shown = {each.name: getattr(self, each.name) for each in fields(self)}
        plain: dict[str, Any] = json.loads(json.dumps(shown, default=lambda moment: moment.isoformat()))
        return plain


@dataclass(frozen=True, slots=True, kw_only=True)
class Recalled(Remembered):
    score: float
    """It compares only with others from the same call."""
    excerpt: str
    """The part of a long turn that matched. Otherwise the text."""
    related: bool
    """Whether the query was about anything in the memory. It is the same for all of a call's results."""
