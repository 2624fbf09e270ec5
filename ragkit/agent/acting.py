"""The node that takes one tool call from the model's request to its result."""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from ragkit.agent.approval import Call
from ragkit.agent.reentry import within_turn
from ragkit.agent.tools import BoundTool, ToolContext, as_text
from ragkit.agent.turn import Turn, with_status
from ragkit.bridge import call, finishing, is_async
from ragkit.errors import InputError
from ragkit.events import ToolRan, emit, logger
from ragkit.filters import from_json
from ragkit.messages import Message
from ragkit.metadata import storable
from ragkit.streaming.chunks import Activity, Custom, ToolCall, ToolReturned
from ragkit.workflow import Event, Run
from ragkit.workflow.journal import Halted

MAX_RESULT = 100_000
_UNKNOWN = (
    "The tool was cut off while it ran, so its outcome is unknown. Do not repeat it without asking the user."
)


class Ready(Event):
    """Nothing more is awaited from this branch."""


async def act(event: Call, run: Run) -> Ready:
    turn = await Turn.of(run)
    if (request := turn.open_call(event.call_id)) is None:  # its result was stored, but not this step
        run.state["passages"] += await run.aonce("found", list)
        return Ready()
    known = len(run.state["passages"])
    closing = await _closing(request, event.needs_approval, turn, run)
    # What a search has found is stored with the result that tells of it.
    found = run.state["passages"][known:]
    await (run.aonce("found", lambda: found) if found else run.flush())
    run.emit(ToolReturned(closing[-1]))
    return Ready()


async def _closing(request: Message, verdict: bool | None, turn: Turn, run: Run) -> list[Message]:
    if request.status == "running":
        return await _saved(turn, abandoned(request))
    try:
        bound, arguments = turn.checked(request)
    except InputError as error:
        return await _saved(turn, _closed(request, "failed", f"Error: {error}"))
    context = _context(request, turn, run)
    if request.status == "requested" and verdict is None:
        verdict = await bound.needs_approval(bound.with_context(arguments, context))
    # Once it has been asked about, the answer holds, whatever this process's policy says.
    if request.status == "pending" or verdict:
        if request.status != "pending":
            await turn.save([with_status(request, "pending")])
        answer = run.interrupt(vars(ToolCall.of(request)), id=request.call_id)
        if "reject" in answer:
            return await _saved(turn, _rejected(request, storable(answer["reject"])))
        request = with_status(request, "running", decision="edited" if "edit" in answer else "approved")
        if "edit" in answer:
            extras = request.extras | {"proposed_arguments": request.arguments}
            request = replace(request, arguments=answer["edit"], extras=extras)
            arguments = bound.validate(answer["edit"])
    running = _run(with_status(request, "running"), bound, bound.with_context(arguments, context), turn)
    # A sync tool cannot be stopped, so its result is waited for and kept.
    return await (running if is_async(bound.function) else finishing(running))


async def _run(request: Message, bound: BoundTool, arguments: dict[str, Any], turn: Turn) -> list[Message]:
    await turn.save([request])
    await turn.run.flush()
    started, status = time.perf_counter(), "unknown"
    try:
        with within_turn(turn.session.id):
            text, status = as_text(await call(bound.function, **arguments)), "done"
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            await turn.save(abandoned(request))
            raise
        text = _UNKNOWN  # something within the tool was cancelled, and not the turn
    except Exception as error:
        logger.debug("the tool %s raised", bound.name, exc_info=True)
        text, status = f"Error: {type(error).__name__}: {error}", "failed"
    finally:
        emit(ToolRan(bound.name, status, time.perf_counter() - started))
    closing = await _saved(turn, _closed(request, status, text))
    turn.save_values()
    return closing


def _context(request: Message, turn: Turn, run: Run) -> ToolContext:
    return ToolContext(
        turn.session,
        from_json(run.state["where"]),
        turn.values,
        str(request.call_id),
        partial(_send, run, Custom),
        partial(_send, run, Activity),
        run.state,
    )


def _send(run: Run, kind: type[Custom | Activity], name: str, value: Any) -> None:
    with suppress(Halted):  # a tool must not be cut off because nobody listens
        run.emit(kind(name, value))


def abandoned(request: Message) -> list[Message]:
    """What closes a call that its turn left open."""
    if request.status == "running":
        return _closed(request, "unknown", _UNKNOWN)
    if request.status == "pending":
        return _rejected(request, "the user sent a new message instead")
    return _closed(request, "cancelled", "The tool was not run, since its turn was stopped.")


def _rejected(request: Message, reason: str) -> list[Message]:
    text = f"The user rejected this call, so it was not run{f': {reason}' if reason else '.'}"
    return _closed(with_status(request, "rejected", decision="rejected", reason=reason), "rejected", text)


def _closed(request: Message, status: str, text: str) -> list[Message]:
    if len(text) > MAX_RESULT:
        text = f"{text[:MAX_RESULT]}\n[cut: {len(text) - MAX_RESULT:,} more characters]"
    result = Message.tool_result(request, storable(text), is_error=status != "done")
    return [with_status(request, status), with_status(result, status)]


async def _saved(turn: Turn, messages: list[Message]) -> list[Message]:
    await turn.save(messages)
    return messages
