"""Tools: classes and functions that a model may call, with their schemas taken from annotations."""

import inspect
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field
from functools import update_wrapper
from types import MethodType
from typing import Annotated, Any, get_type_hints, overload

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic_core import to_json

from ragkit.agent.arguments import is_finite
from ragkit.bridge import call
from ragkit.errors import InputError
from ragkit.events import logger
from ragkit.filters import Filter
from ragkit.providers import ToolSpec
from ragkit.providers.base import schema_of
from ragkit.providers.types import problems
from ragkit.storage.sessions import Session

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # what both vendors accept
_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)

Predicate = bool | Callable[..., Any]


@dataclass(frozen=True)
class ToolContext:
    """A tool gets this through a parameter annotated with it. The model neither sees nor sets it."""

    session: Session
    where: Filter | None
    """The application's filter for this turn."""
    state: dict[str, Any]
    """The session's own: plain JSON, stored when the tool returns."""
    call_id: str
    emit: Callable[[str, Any], None]
    """Send a name and a value to the stream, as a Custom chunk."""
    report: Callable[[str, dict[str, Any]], None]
    """Send how some work stands, as an Activity."""
    turn_state: MutableMapping[str, Any] = field(repr=False)
    """That of the turn's workflow run."""

    @property
    def user(self) -> str:
        return self.session.user


class Tool(ABC):
    """Set `name` and `description`, and write `run`, sync or async, with annotated parameters."""

    name: str
    description: str = ""
    requires_approval: Any = False
    """True, or a method or function that takes any of `run`'s arguments by name."""

    @abstractmethod
    def run(self, *arguments: Any, **keywords: Any) -> Any:
        """What it returns goes to the model: a string as it is, and anything else as JSON."""


class FunctionTool(Tool):
    """It can still be called as the function or method that it was."""

    def __init__(
        self, function: Callable[..., Any], name: str | None, description: str | None, approval: Predicate
    ) -> None:
        update_wrapper(self, function)
        if (inner := _tool_within(function)) is not None:  # wrapping a tool must not lift its approval
            name, description = name or inner.name, description or inner.description
            approval = approval or _predicate_of(inner)
        self.function, self.requires_approval = function, approval
        self.name = name or getattr(function, "__name__", "")
        self.description = description or inspect.getdoc(function) or ""

    def __get__(self, instance: object, owner: type | None = None) -> "FunctionTool":
        if instance is None or _first_parameter(self.function) != "self":
            return self
        method = MethodType(self.function, instance)
        return FunctionTool(method, self.name, self.description, self.requires_approval)

    def run(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    __call__ = run


@overload
def tool(function: Callable[..., Any], /) -> FunctionTool: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, requires_approval: Predicate = False
) -> Callable[[Callable[..., Any]], FunctionTool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    requires_approval: Predicate = False,
) -> Any:
    """Make a function a tool, described by its docstring.

    `requires_approval` may take its arguments by name.
    """

    def decorate(function: Callable[..., Any]) -> FunctionTool:
        return FunctionTool(function, name, description, requires_approval)

    return decorate if function is None else decorate(function)


class BoundTool:
    """A tool with its schema and its checks."""

    def __init__(self, given: Any) -> None:
        if isinstance(given, type) or not (isinstance(given, Tool) or callable(given)):
            raise InputError(f"a tool is an instance of Tool or a function, not {given!r}")
        self.tool: Tool = given if isinstance(given, Tool) else tool(given)
        self.name = getattr(self.tool, "name", "")
        if not _NAME.fullmatch(self.name):
            raise InputError(f"a tool's name is 1 to 64 letters, digits, _ or -, not {self.name!r}")
        self.function = self.tool.function if isinstance(self.tool, FunctionTool) else self.tool.run
        self._check_signature()
        try:
            self._describe()
        except (NameError, TypeError, PydanticUserError) as error:
            raise InputError(
                f"the tool {self.name} has a parameter that cannot be described: {error}"
            ) from None
        approval = _predicate_of(self.tool)
        self._asks_for = inspect.signature(approval).parameters if callable(approval) else {}
        for name, parameter in self._asks_for.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                raise InputError(
                    f"requires_approval of {self.name} gets arguments by name, so *{name} would be empty"
                )
            if (
                name not in self._names
                and parameter.default is parameter.empty
                and not _is_variadic(parameter)
            ):
                raise InputError(f"requires_approval takes {name!r}, which is no parameter of {self.name}")

    def _check_signature(self) -> None:
        if inspect.isasyncgenfunction(inspect.unwrap(self.function)):
            raise InputError(f"the tool {self.name} must return its result; context.emit sends progress")
        if _first_parameter(self.function) == "self":
            raise InputError(f"the tool {self.name} is a method: take it from an instance of its class")
        for name, parameter in inspect.signature(self.function).parameters.items():
            if parameter.kind is parameter.POSITIONAL_ONLY:
                raise InputError(
                    f"the tool {self.name} gets {name!r} by name, so it cannot be positional-only"
                )

    def _describe(self) -> None:
        hints = get_type_hints(self.function, include_extras=True)
        parameters = inspect.signature(self.function).parameters
        self._names = [name for name, each in parameters.items() if not _is_variadic(each)]
        self._contexts = [name for name in self._names if hints.get(name) is ToolContext]
        fields: dict[str, Any] = {}
        # Under other names, since pydantic reserves some, such as `schema` and those that start with `_`.
        for at, name in enumerate(name for name in self._names if name not in self._contexts):
            default = parameters[name].default
            kind = Annotated[hints.get(name, Any), Field(alias=name)]  # type: ignore[valid-type]
            fields[f"field_{at}"] = (kind, ... if default is inspect.Parameter.empty else default)
        self._model = create_model(self.name, __config__=_STRICT, **fields)
        schema = schema_of(self._model)
        for each in (schema, *schema["properties"].values()):
            each.pop("title", None)
        self.spec = ToolSpec(self.name, self.tool.description, schema)

    def validate(self, arguments: Any) -> dict[str, Any]:
        try:
            checked = self._model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            raise InputError(f"the arguments of {self.name} are not valid: {problems(error)}") from None
        if not is_finite(checked):  # a nested model has a config of its own
            raise InputError(
                f"the arguments of {self.name} are not valid: each number must be a finite number"
            )
        return {each.alias or key: getattr(checked, key) for key, each in self._model.model_fields.items()}

    def with_context(self, arguments: dict[str, Any], context: ToolContext) -> dict[str, Any]:
        return arguments | dict.fromkeys(self._contexts, context)

    async def needs_approval(self, arguments: dict[str, Any]) -> bool:
        """It does, if its own check fails."""
        if not callable(approval := _predicate_of(self.tool)):
            return bool(approval)
        takes_all = any(each.kind is each.VAR_KEYWORD for each in self._asks_for.values())
        wanted = {name: value for name, value in arguments.items() if takes_all or name in self._asks_for}
        try:
            return bool(await call(approval, **wanted))
        except Exception:
            logger.exception("requires_approval of %s failed, so the call waits for approval", self.name)
            return True


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else to_json(result, fallback=str, bytes_mode="base64").decode()


def _tool_within(function: Any) -> Tool | None:
    """The tool that a decorated function or a tool's own `run` leads to."""
    while function is not None and not isinstance(function, Tool):
        if isinstance(owner := getattr(function, "__self__", None), Tool) and function == owner.run:
            return owner
        function = getattr(function, "__wrapped__", None)
    return function


def _predicate_of(tool: Tool) -> Any:
    """Python binds any function in a class's body, and so would pass the tool as its first argument."""
    approval = tool.requires_approval
    is_bound = inspect.ismethod(approval) and approval.__self__ is tool
    return (
        approval.__func__
        if is_bound and _first_parameter(approval.__func__) not in ("self", "_")
        else approval
    )


def _first_parameter(function: Callable[..., Any]) -> str | None:
    return next(iter(inspect.signature(function).parameters), None)


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
