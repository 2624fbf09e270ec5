"""An agent's workflow: prepare, then think and act in rounds, then remember."""

import asyncio
import uuid
from collections.abc import Iterable
from contextlib import aclosing
from dataclasses import replace
from functools import partial

from ragkit.agent import knowledge, recollection
from ragkit.agent.acting import Ready, abandoned, act
from ragkit.agent.approval import Call
from ragkit.agent.prompt import is_cut_off, prompt_of
from ragkit.agent.turn import Turn, with_status
from ragkit.agent.window import shrunk
from ragkit.errors import ModelError
from ragkit.events import logger
from ragkit.filters import from_json
from ragkit.messages import Message
from ragkit.metadata import storable
from ragkit.providers import Request, Response
from ragkit.providers.base import until_valid
from ragkit.streaming.chunks import Retrieved, TextDelta, ToolCall, ToolCalled
from ragkit.workflow import Event, Run, Start, Stop

_RETRIES = 2


class Answered(Event):
    pass


async def prepare(event: Start, run: Run) -> Ready:
    turn = await Turn.of(run)
    parts, message = turn.parts, Message.from_stored(run.state["message"])
    if run.follows_crash:
        await turn.remember_unfinished(with_answers=True)
    earlier, spare_id = turn.messages, run.state.get("spare_id")
    # This node has begun before, or the application sends an unanswered message again.
    if earlier and earlier[-1].id in (message.id, spare_id) and _same_words(earlier[-1], message):
        *earlier, message = earlier
    else:
        if spare_id and await turn.has(message.id):
            message = replace(message, id=spare_id)
        closing = [each for request in turn.open_calls().values() for each in abandoned(request)]
        await turn.save([*closing, message])
        earlier = turn.messages[:-1]
    run.state["message_id"] = message.id
    await _shrink(turn, earlier, message)
    if parts.knowledge is not None:
        where = from_json(run.state["where"])
        run.state["passages"] = await knowledge.retrieve(
            parts.knowledge, parts.retrieval, turn.messages, where, turn.provider
        )
    if parts.memory is not None:
        in_view = {each.id for each in turn.messages}
        run.state["memories"] = await recollection.recall(
            parts.memory, turn.session, message.content, in_view
        )
    return Ready()


def _same_words(one: Message, other: Message) -> bool:
    return (one.role, one.content) == (other.role, other.content)


async def _shrink(turn: Turn, earlier: list[Message], message: Message) -> None:
    window = turn.parts.window
    own = getattr(window, "provider", None)
    kept = await shrunk(window, earlier, turn.metered(own) if own else turn.provider)
    if kept is not earlier:
        before, after = ({each.id for each in messages} for messages in (earlier, kept))
        if summaries := [each for each in kept if each.id not in before]:
            await turn.save(summaries)
        await turn.archive(before - after)
        turn.messages = [*kept, message]


async def think(ready: list[Ready], run: Run) -> list[Call] | Answered | Stop:
    turn = await Turn.of(run)
    last = turn.messages[-1]
    # After a crash, the model's reply may be in the history already.
    if not turn.open_calls() and (last.role != "assistant" or is_cut_off(last)):
        await _ask(turn, run)
    if calls := turn.open_calls():
        run.state["rounds"] += 1
        for request in calls.values():
            run.emit(ToolCalled(ToolCall.of(request)))
        return [Call(call_id=id) for id in calls]
    return Stop() if turn.parts.memory is None else Answered()


async def _ask(turn: Turn, run: Run) -> None:
    parts, state = turn.parts, run.state
    sources = knowledge.numbered(state["passages"])
    if len(sources) > state["sources_sent"]:
        state["sources_sent"] = len(sources)
        run.emit(Retrieved(sources))
    request = Request(
        await prompt_of(turn, state["message_id"], sources, state["memories"]),
        [tool.spec for tool in parts.tools.values()],
        state["rounds"] < parts.max_rounds,
        state["schema"],
        parts.config.updated(state["config"]),
    )
    respond = partial(_streamed, turn, run) if turn.streams and not state["schema"] else turn.provider.respond
    if turn.messages[-1].role != "tool_result":  # `act` has stored all that a crash must not lose
        await run.flush()
    response = await (
        until_valid(respond, request, turn.output, _RETRIES) if turn.output else respond(request)
    )
    if response.calls and not request.may_call_tools:
        raise ModelError(f"the model still calls tools after the limit of {parts.max_rounds} rounds")
    if response.calls and response.truncated:
        raise ModelError("the model ran into max_tokens while it was calling a tool")
    said = with_status(response.message, "truncated") if response.truncated else response.message
    messages = [said] if said.content or said.extras or not response.calls else []
    await turn.save([*messages, *await _distinct(turn, response.calls)])


async def _distinct(turn: Turn, requests: Iterable[Message]) -> list[Message]:
    """Some servers use an id again, and a decision must never reach another call than its own."""
    calls: dict[str, Message] = {}
    for request in requests:
        id = str(request.call_id)
        if len(id) > 200 or id in calls or await turn.has(f"call:{id}"):
            id = f"call_{uuid.uuid4().hex}"
        calls[id] = with_status(replace(request, id=f"call:{id}", call_id=id), "requested")
    return list(calls.values())


async def _streamed(turn: Turn, run: Run, request: Request) -> Response:
    id, pieces, response = uuid.uuid4().hex, [], None
    try:
        async with aclosing(turn.provider.respond_streaming(request)) as stream:
            async for item in stream:
                if isinstance(item, Response):
                    response = item
                else:
                    pieces.append(item := storable(item))
                    run.emit(TextDelta(item, id))
                    await asyncio.sleep(0)  # or a provider that never waits could not be stopped
        if response is None:
            raise ModelError(f"the stream of the model {turn.provider.model} ended with no Response")
    except BaseException as error:
        if pieces:
            status = "failed" if isinstance(error, Exception) else "stopped"
            await turn.save([with_status(Message.assistant("".join(pieces), id=id), status)])
        raise
    return replace(response, message=replace(response.message, id=id))


async def remember(event: Answered, run: Run) -> Stop:
    turn = await Turn.of(run)
    messages = turn.since(run.state["message_id"])
    await run.flush()
    await recollection.store(turn.parts.memory, turn.session, messages)
    if turn.parts.distiller is not None:
        try:
            await recollection.distil(
                turn.parts.memory, turn.session, messages[0], turn.metered(turn.parts.distiller)
            )
        except Exception as error:
            logger.warning("no facts were distilled from a turn, which itself is stored: %s", error)
    return Stop()


NODES = (prepare, think, act, remember)
