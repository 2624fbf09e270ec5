"""The messages that the model is sent. What is added to them here is never stored in the history."""

import inspect
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ragkit.agent import knowledge
from ragkit.agent.turn import Turn
from ragkit.agent.window import is_summary
from ragkit.bridge import call
from ragkit.errors import InputError
from ragkit.frames import framed, inert
from ragkit.messages import Message
from ragkit.streaming.chunks import Source


async def prompt_of(turn: Turn, question_id: str, sources: Sequence[Source], memories: str) -> list[Message]:
    """Other people's text goes with the user's messages, so that it never has the system's authority."""
    summaries = [inert(each.content) for each in turn.messages if is_summary(each)]
    summary = framed("summary", "Of the conversation so far.", "\n".join(summaries)) if summaries else ""
    prompt = await _instructions(turn)
    for message, following in zip(turn.messages, [*turn.messages[1:], None], strict=True):
        if is_cut_off(message) and (following is None or following.role != "user"):
            continue  # that answer was given again, or is now to be
        if message.role == "user":
            blocks, summary = [summary], ""
            if message.id == question_id:
                blocks += [memories, knowledge.render(sources) if sources else ""]
            if any(blocks):
                message = replace(message, content="\n\n".join(filter(None, [*blocks, message.content])))
        if not is_summary(message):
            prompt.append(message)
    return prompt


def is_cut_off(message: Message) -> bool:
    return message.role == "assistant" and message.status in ("stopped", "failed")


def checked_instructions(given: Any) -> Any:
    if isinstance(given, str | Message | None):
        return given
    # Python binds a lambda in a subclass's body, though it takes no `self`.
    for function in (given, getattr(given, "__func__", None)):
        with suppress(TypeError, ValueError):
            inspect.signature(function).bind("session")  # type: ignore[arg-type]
            return function
    raise InputError(f"instructions are a string, a Message or a function of the Session, not {given!r}")


async def _instructions(turn: Turn) -> list[Message]:
    given = turn.parts.instructions
    given = await call(given, turn.session) if callable(given) else given
    if not given and turn.parts.knowledge is None:
        return []
    message = given if isinstance(given, Message) else Message.system(given or "")
    if turn.parts.knowledge is not None:
        message = replace(message, content=f"{message.content}\n\n{knowledge.INSTRUCTIONS}".strip())
    return [message] if message.content else []
