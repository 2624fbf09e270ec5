"""One message of a conversation, whichever model or person it is for."""

import json
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from datetime import UTC, date, datetime
from typing import Any, Literal, Self, TypedDict, Unpack, get_args

import orjson

from ragkit import metadata
from ragkit.errors import InputError
from ragkit.metadata import Metadata

Role = Literal["user", "assistant", "system", "developer", "tool_call", "tool_result"]
Moment = datetime | date | str

_ROLES = frozenset(get_args(Role))
_OTHER_SPELLINGS = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "tool": "tool_result",
    "function": "tool_result",
}
_OTHER_KEYS = {"timestamp": "created_at", "tool_call_id": "call_id"}


class Details(TypedDict, total=False):
    id: str | None
    created_at: Moment | None
    name: str | None
    metadata: Metadata | None
    extras: dict[str, Any] | None


def _new_id() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True, slots=True)
class Message:
    """Make one with a factory, such as `Message.user("Hello", name="Ana")`."""

    role: Role
    content: str
    id: str = field(default_factory=_new_id)
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    """With no time zone, it is read as UTC."""
    name: str | None = None
    """The speaker's."""
    metadata: Metadata = field(default_factory=dict)
    extras: dict[str, Any] = field(default_factory=dict)
    """Any JSON that a provider needs back, such as the signature of a reasoning block."""
    call_id: str | None = None
    """What ties a tool's result to its call."""
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    is_error: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.role, str) or self.role not in _ROLES:
            raise InputError(f"a message's role is one of {', '.join(get_args(Role))}, not {self.role!r}")
        if not isinstance(self.content, str):
            raise InputError(f"a message's content must be a string, not {type(self.content).__name__}")
        check_name("a message's id", self.id)
        for label in ("name", "call_id", "tool"):
            if (value := getattr(self, label)) is not None:
                check_name(f"a message's {label}", value)
        object.__setattr__(self, "created_at", moment("created_at", self.created_at))
        if self.metadata != {}:
            metadata.encode(self.metadata)
        for label, given in (
            ("extras", self.extras),
            ("arguments", {} if self.arguments is None else self.arguments),
        ):
            if given != {}:
                _check_json(label, given)

    @property
    def status(self) -> str | None:
        """What an agent noted in the metadata: how far a tool call has got, or that an answer was cut off."""
        return self.metadata.get("status")

    @classmethod
    def user(cls, content: str, **details: Unpack[Details]) -> Self:
        return cls._of("user", content, details)

    @classmethod
    def assistant(cls, content: str, **details: Unpack[Details]) -> Self:
        return cls._of("assistant", content, details)

    @classmethod
    def system(cls, content: str, **details: Unpack[Details]) -> Self:
        return cls._of("system", content, details)

    @classmethod
    def developer(cls, content: str, **details: Unpack[Details]) -> Self:
        return cls._of("developer", content, details)

    @classmethod
    def tool_call(
        cls,
        tool: str,
        arguments: dict[str, Any] | None = None,
        *,
        call_id: str | None = None,
        **details: Unpack[Details],
    ) -> Self:
        call = {"tool": tool, "arguments": arguments or {}, "call_id": call_id or f"call_{_new_id()}"}
        return cls._of("tool_call", "", {**details, **call})

    @classmethod
    def tool_result(
        cls, call: "Message | str", content: str, *, is_error: bool = False, **details: Unpack[Details]
    ) -> Self:
        """The answer to a tool call, which is given as its message or its call id."""
        call_id, tool = (call.call_id, call.tool) if isinstance(call, Message) else (call, None)
        if call_id is None:
            raise InputError("a tool result needs a tool call, or its call id")
        return cls._of(
            "tool_result", content, {**details, "call_id": call_id, "tool": tool, "is_error": is_error}
        )

    @classmethod
    def _of(cls, role: Any, content: Any, details: Mapping[str, Any]) -> Self:
        return cls(role, content, **{key: value for key, value in details.items() if value is not None})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any], *, extras: bool = True) -> Self:
        """From `to_dict`, or a chat API's `{"role", "content"}`. Keys that are not fields become extras."""
        if not isinstance(data, Mapping):
            raise InputError(
                f"expected a Message or a dict with a role and content, not {type(data).__name__}"
            )
        known: dict[str, Any] = {}
        others: dict[str, Any] = {}
        for key, value in data.items():
            name = _OTHER_KEYS.get(key, key)
            (known if name in _FIELDS else others)[name] = value
        if "role" not in known or not ("content" in known or others.keys() & {"tool_calls", "function_call"}):
            raise InputError(
                f"a message needs a role and content, but has {', '.join(map(str, data)) or 'no keys'}"
            )
        role = str(known.pop("role")).lower()
        if type(known.get("id")) is int:
            known["id"] = str(known["id"])
        if isinstance(seconds := known.get("created_at"), (int, float)) and 1e8 < seconds < 1e13:
            known["created_at"] = datetime.fromtimestamp(seconds / (1000 if seconds > 1e11 else 1), UTC)
        if others and extras:
            _check_json("extras", known.get("extras") or {})
            known["extras"] = {**others, **(known.get("extras") or {})}
        known["name"] = known.get("name") or None
        return cls._of(_OTHER_SPELLINGS.get(role, role), _text(known.pop("content", None)), known)

    def to_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FIELDS}

    def to_json(self) -> str:
        # Not orjson, which refuses lone surrogates and large integers: tools return both.
        tagged = orjson.loads(metadata.encode(self.metadata)) if self.metadata else {}
        return json.dumps(self.to_dict() | {"created_at": self.created_at.isoformat(), "metadata": tagged})

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        try:
            data = json.loads(text)
            if isinstance(data, dict) and data.get("metadata"):
                data["metadata"] = metadata.decode(json.dumps(data["metadata"]))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f"not a message in JSON: {error}") from None
        return cls.from_dict(data)

    @classmethod
    def from_stored(cls, text: str) -> Self:
        """From `to_json` and nothing else.

        It was checked when it was made, so this takes a fifth of the time.
        """
        data = json.loads(text)
        data["created_at"] = datetime.fromisoformat(data["created_at"])
        if "\\u0000" in text:  # as a date in the metadata is
            data["metadata"] = metadata.decode(json.dumps(data["metadata"]))
        message = object.__new__(cls)
        for name in _FIELDS:
            object.__setattr__(message, name, data[name])
        return message


_FIELDS = tuple(each.name for each in fields(Message))


def check_name(what: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip() or metadata.text_problem(value):
        raise InputError(f"{what} must be a string of text that is not empty, not {value!r}")
    return value


def moment(what: str, value: object) -> datetime:
    """A datetime from a datetime, a date or ISO 8601 text."""
    if isinstance(value, str):
        with suppress(ValueError):
            return datetime.fromisoformat(value.strip())
    elif isinstance(value, date) and value == value:  # pandas' NaT is a datetime
        return value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    raise InputError(f"{what} must be a datetime, a date or text such as 2026-05-08T13:56, not {value!r}")


def _text(content: Any) -> Any:
    """Of a list of parts, those that are text."""
    if not isinstance(content, list):
        return "" if content is None else content
    texts = (part.get("text") if isinstance(part, Mapping) else part for part in content)
    return "\n".join(text for text in texts if isinstance(text, str))


def _check_json(what: str, value: object) -> None:
    with suppress(TypeError, ValueError, RecursionError):
        if isinstance(value, dict) and (not value or json.loads(json.dumps(value, allow_nan=False)) == value):
            return
    raise InputError(f"a message's {what} must be a dict of plain JSON: strings, numbers, lists and dicts")
