"""The messages that the model is sent. What is added to them here is never stored in the history."""

from collections.abc import Sequence
from dataclasses import replace

from ragkit.agent import knowledge
from ragkit.agent.frames import framed, inert
from ragkit.agent.turn import Turn
from ragkit.agent.window import is_summary
from ragkit.bridge import call
from ragkit.messages import Message
from ragkit.streaming.chunks import Source


async def prompt_of(turn: Turn, question_id: str, sources: Sequence[Source], memories: str) -> list[Message]:
    """Other people's text goes with the user's messages, so that it never has the system's authority."""
    summaries = [inert(each.content) for each in turn.messages if is_summary(each)]
    summary = framed("summary", "Of the conversation so far.", "\n".join(summaries)) if summaries else ""
    prompt = await _instructions(turn)
    for message in turn.messages:
        if message.role == "user":
            blocks, summary = [summary], ""
            if message.id == question_id:
                blocks += [memories, knowledge.render(sources) if sources else ""]
            if any(blocks):
                message = replace(message, content="\n\n".join(filter(None, [*blocks, message.content])))
        if not is_summary(message):
            prompt.append(message)
    while prompt[-1].role == "assistant":  # an answer that was cut off, and is now to be given again
        prompt.pop()
    return prompt


async def _instructions(turn: Turn) -> list[Message]:
    given = turn.parts.instructions
    given = await call(given, turn.session) if callable(given) else given
    message = given if isinstance(given, Message) else Message.system(given or "")
    if turn.parts.knowledge is not None:
        message = replace(message, content=f"{message.content}\n\n{knowledge.INSTRUCTIONS}".strip())
    return [message] if message.content else []
