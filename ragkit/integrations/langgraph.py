"""Memory for the agents of LangChain's `create_agent`, which run on LangGraph."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langgraph.config import get_config

from ragkit.bridge import in_thread
from ragkit.integrations.attachment import Attachment, User
from ragkit.memory import Memory


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """A function as `user` is given the run's `context`. The session is the `thread_id`."""

    def __init__(self, memory: Memory, *, user: User, agent: str | None = None) -> None:
        self._attachment = Attachment(memory, user, agent)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        return handler(self._with_memories(request))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        return await handler(await in_thread(self._with_memories, request))

    def after_agent(self, state: Any, runtime: Any) -> None:
        messages = state["messages"]
        if (at := _last_question(messages)) is not None:
            answer = messages[-1].text if isinstance(messages[-1], AIMessage) else ""
            thread = get_config().get("configurable", {}).get("thread_id")
            session = None if thread is None else str(thread)
            self._attachment.store(runtime.context, session, messages[at].text, answer, messages[at].id)

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await in_thread(self.after_agent, state, runtime)

    def _with_memories(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        """Only the request changes, so nothing recalled reaches a checkpoint."""
        messages = list(request.messages)
        if (at := _last_question(messages)) is None:
            return request
        in_view = {message.text for message in messages}
        if block := self._attachment.recall(request.runtime.context, messages[at].text, in_view):
            content = messages[at].content
            joined = (
                f"{block}\n\n{content}"
                if isinstance(content, str)
                else [{"type": "text", "text": block}, *content]
            )
            messages[at] = messages[at].model_copy(update={"content": joined})
        return request.override(messages=messages)


def _last_question(messages: Sequence[BaseMessage]) -> int | None:
    return max((at for at, message in enumerate(messages) if isinstance(message, HumanMessage)), default=None)
