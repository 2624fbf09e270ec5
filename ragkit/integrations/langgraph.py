"""Memory for LangGraph: middleware for `create_agent`, and a wrapper for the model of any other graph."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import takewhile
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, convert_to_messages
from langchain_core.runnables import Runnable, RunnableLambda
from langgraph.config import get_config
from langgraph.runtime import get_runtime

from ragkit.bridge import in_thread
from ragkit.integrations.attachment import Attachment, Said, User
from ragkit.memory import Memory


class MemoryMiddleware(AgentMiddleware[Any, Any]):
    """A function as `user` is given the run's `context`. The session is the `thread_id`."""

    def __init__(self, memory: Memory, *, user: User, agent: str | None = None) -> None:
        self._attachment = Attachment(memory, user, agent)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        return handler(request.override(messages=self.before(request.messages)))

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        return await handler(request.override(messages=await in_thread(self.before, request.messages)))

    def after_agent(self, state: Any, runtime: Any) -> None:
        self.after(state["messages"][-1])

    async def aafter_agent(self, state: Any, runtime: Any) -> None:
        await in_thread(self.after_agent, state, runtime)

    def before(self, given: Any) -> list[Any]:
        """Store the user's new messages, and give a copy of all with what is recalled.

        They are stored now, after other middleware has redacted them and before any summarises them away.
        """
        messages = convert_to_messages([given] if isinstance(given, str) else given)
        new = reversed(list(takewhile(_is_users, reversed(messages))))
        said: list[Said] = [("user", each.text, each.id) for each in new]
        if asked := [at for at, each in enumerate(messages) if isinstance(each, HumanMessage)]:
            question, in_view = messages[asked[-1]], {message.text for message in messages}
            if block := self._attachment.recall(get_runtime().context, question.text, in_view):
                messages[asked[-1]] = _prefixed(question, block)
        self._store(said)
        return messages

    def after(self, answer: Any) -> Any:
        if isinstance(answer, AIMessage) and not answer.tool_calls:
            self._store([("assistant", answer.text, answer.id)])
        return answer

    def _store(self, said: Sequence[Said]) -> None:
        thread = get_config().get("configurable", {}).get("thread_id")
        self._attachment.store(get_runtime().context, None if thread is None else str(thread), said)


def with_memory(
    model: Runnable[Any, Any], memory: Memory, *, user: User, agent: str | None = None
) -> Runnable[Any, Any]:
    """The model, with its tools bound already, for the nodes of a StateGraph."""
    hooks = MemoryMiddleware(memory, user=user, agent=agent)
    return RunnableLambda(hooks.before) | model | RunnableLambda(hooks.after)


def _is_users(message: BaseMessage) -> bool:
    """LangChain's summaries pose as the user's."""
    return isinstance(message, HumanMessage) and "lc_source" not in message.additional_kwargs


def _prefixed(message: BaseMessage, block: str) -> BaseMessage:
    content = message.content
    joined = (
        f"{block}\n\n{content}" if isinstance(content, str) else [{"type": "text", "text": block}, *content]
    )
    return message.model_copy(update={"content": joined})
