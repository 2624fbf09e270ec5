"""What goes to a model, and what comes back."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ragkit.errors import InputError
from ragkit.messages import Message
from ragkit.metadata import storable

MALFORMED = "malformed_arguments"
"""The key of a tool call's extras under which arguments that are no JSON object are kept."""


class Config(BaseModel):
    """What is left None is not sent."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, ge=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0)
    stop: list[str] | None = None
    timeout: float | None = Field(default=None, gt=0)
    """Seconds."""
    extra: dict[str, Any] = {}
    """More fields of the request's body, as the vendor names them."""

    def updated(self, overrides: "Config | Mapping[str, Any] | None") -> Self:
        if not overrides or (isinstance(overrides, Config) and not overrides.model_fields_set):
            return self
        if not isinstance(overrides, (Config, Mapping)):
            raise InputError(f"the model's config is a Config or a dict, not {overrides!r}")
        given = overrides.model_dump(exclude_unset=True) if isinstance(overrides, Config) else dict(overrides)
        if isinstance(given.get("extra"), Mapping):
            given["extra"] = {**self.extra, **given["extra"]}
        try:
            return self.model_validate(self.model_dump(exclude_unset=True) | given)
        except ValidationError as error:
            raise InputError(f"the model's config is not valid: {problems(error)}") from None


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: dict[str, Any]
    """A JSON Schema."""


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    may_call_tools: bool = True
    schema: dict[str, Any] | None = None
    """The JSON Schema that the answer must follow."""
    config: Config = field(default_factory=Config)
    """It overrides the provider's own."""


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Cached ones included."""
    output_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(self.input_tokens + other.input_tokens, self.output_tokens + other.output_tokens)


@dataclass(frozen=True)
class Response:
    message: Message
    """The assistant's, whose content may be empty."""
    calls: Sequence[Message] = ()
    usage: Usage = Usage()
    truncated: bool = False
    """It ran into the limit of tokens."""
    raw: Any = None
    """The parsed body or, of a stream, the list of its events."""
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return self.message.content


def tool_call(name: Any, arguments: Any, id: Any, extras: dict[str, Any]) -> Message:
    """From whatever a model wrote. `arguments` is JSON, or its value."""
    name, id = storable(str(name or "")).strip() or "unnamed", storable(str(id or "")).strip()
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    with suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(text.strip() or "{}"), dict):
            json.dumps(parsed, ensure_ascii=False).encode()  # a lone surrogate could never be sent back
            return Message.tool_call(name, parsed, call_id=id, extras=extras)
    return Message.tool_call(name, call_id=id, extras=extras | {MALFORMED: storable(text)})


def problems(error: ValidationError) -> str:
    """On one line, and without the input."""
    return "; ".join(
        f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in error.errors()[:20]
    )
