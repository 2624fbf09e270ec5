"""Memory for pydantic-ai's agents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic_ai import AgentRunResult, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.messages import ModelMessage, ModelRequest, TextPart, UserPromptPart
from pydantic_ai.models import ModelRequestContext

from ragkit.bridge import in_thread
from ragkit.integrations.attachment import Attachment, Said, User
from ragkit.memory import Memory


class MemoryCapability(AbstractCapability[Any]):
    """A function as `user` is given the run's `deps`. The session is the `conversation_id`."""

    def __init__(self, memory: Memory, *, user: User, agent: str | None = None) -> None:
        super().__init__()
        self._attachment = Attachment(memory, user, agent)

    @classmethod
    def get_serialization_name(cls) -> None:
        """It holds an open memory, so no spec file can describe it."""

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        messages = list(request_context.messages)
        if not (asked := list(_questions(messages))):
            return request_context
        at, request, question = asked[-1]
        in_view = {_text(part) for message in messages for part in message.parts}
        if block := await in_thread(self._attachment.recall, ctx.deps, _text(question), in_view):
            content = question.content
            joined = f"{block}\n\n{content}" if isinstance(content, str) else [block, *content]
            parts = [
                replace(question, content=joined) if part is question else part for part in request.parts
            ]
            messages[at] = replace(request, parts=parts)
        return replace(request_context, messages=messages)

    async def after_run(self, ctx: RunContext[Any], *, result: AgentRunResult[Any]) -> AgentRunResult[Any]:
        said: list[Said] = [("user", _text(part), None) for _, _, part in _questions(result.new_messages())]
        said.append(("assistant", result.output if isinstance(result.output, str) else "", None))
        await in_thread(self._attachment.store, ctx.deps, ctx.conversation_id, said)
        return result


def _questions(messages: Sequence[ModelMessage]) -> Iterator[tuple[int, ModelRequest, UserPromptPart]]:
    for at, message in enumerate(messages):
        if isinstance(message, ModelRequest):
            # The files that a tool returns also come as a user's prompt, after its result.
            has_results = any(part.part_kind == "tool-return" for part in message.parts)
            for part in message.parts:
                if isinstance(part, UserPromptPart) and (isinstance(part.content, str) or not has_results):
                    yield at, message, part


def _text(part: Any) -> str:
    if not isinstance(part, (UserPromptPart, TextPart)):
        return ""
    pieces = [part.content] if isinstance(part.content, str) else part.content
    return "\n".join(piece for piece in pieces if isinstance(piece, str))
