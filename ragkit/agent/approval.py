"""Decisions on tool calls, and a policy over which calls need one."""

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any, Literal

from ragkit.agent.tools import BoundTool
from ragkit.bridge import call
from ragkit.errors import DecisionError, InputError
from ragkit.events import logger
from ragkit.plain_json import checked
from ragkit.streaming.chunks import ToolCall
from ragkit.workflow import Event, Middleware, Node

Decision = Literal["approve", "reject"] | Mapping[str, Any]
"""`"approve"`, `{"reject": reason}` or `{"edit": arguments}`."""


class Call(Event):
    """The workflow's event for one tool call."""

    call_id: str
    needs_approval: bool | None = None
    """None leaves it to the tool."""


class Approval(Middleware):
    """`policy` takes each valid ToolCall. True asks, False does not, and None leaves it to the tool."""

    def __init__(self, policy: Callable[[ToolCall], Any]) -> None:
        self.policy = policy

    async def before(
        self, node: Node, event: Any, state: MutableMapping[str, Any], resources: Mapping[str, Any]
    ) -> Call | None:
        if (
            not isinstance(event, Call)
            or (proposed := await resources["turn"].proposed(event.call_id)) is None
        ):
            return None
        try:
            verdict = await call(self.policy, proposed)
        except Exception:
            logger.exception("the policy failed, so the call of %s waits for approval", proposed.tool)
            verdict = True
        return None if verdict is None else Call(call_id=event.call_id, needs_approval=bool(verdict))


def answers_for(
    decisions: Mapping[str, Decision], waiting: Mapping[str, Any], tools: Mapping[str, BoundTool]
) -> dict[str, dict[str, Any]]:
    """The payload for each call's interrupt. If any decision is refused, all are."""
    if not isinstance(decisions, Mapping):
        raise InputError(f"decisions are a dict by call id, such as {{id: 'approve'}}, not {decisions!r}")
    answers: dict[str, dict[str, Any]] = {}
    for id, decision in decisions.items():
        if id not in waiting:
            raise DecisionError(f"no call {id!r} waits for a decision in this session")
        match decision:
            case "approve":
                answers[id] = {}
            case "reject":
                answers[id] = {"reject": ""}
            case {"reject": str() | None as reason} if len(decision) == 1:
                answers[id] = {"reject": reason or ""}
            case {"edit": dict(arguments)} if len(decision) == 1 and waiting[id]["tool"] in tools:
                checked("the edit", arguments)
                tools[waiting[id]["tool"]].validate(arguments)
                answers[id] = {"edit": arguments}
            case _:
                raise InputError(
                    "a decision is 'approve', {'reject': reason} or {'edit': arguments}, "
                    f"not {decision!r}"
                )
    return answers
