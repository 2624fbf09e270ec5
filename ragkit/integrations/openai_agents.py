"""Memory for the OpenAI Agents SDK."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from agents.run import CallModelData, ModelInputData

from agents import RunConfig, RunHooks
from ragkit.bridge import in_thread
from ragkit.errors import InputError
from ragkit.integrations.attachment import Attachment, Said, User
from ragkit.memory import Memory
from ragkit.messages import Message


class MemoryHooks(RunHooks[Any]):
    """`recall` is a `call_model_input_filter`, and the hooks store the turn."""

    stores_answers = True

    def __init__(
        self, memory: Memory, *, user: User, session: str | None = None, agent: str | None = None
    ) -> None:
        self._attachment, self._session = Attachment(memory, user, agent), session

    async def recall(self, data: CallModelData[Any]) -> ModelInputData:
        items: list[Any] = list(data.model_data.input)
        if (at := _last_question(items)) is not None:
            in_view = set(map(_text, items))
            if block := await in_thread(self._attachment.recall, data.context, _text(items[at]), in_view):
                items.insert(at, {"role": "user", "content": block})
        return ModelInputData(items, data.model_data.instructions)

    async def on_agent_end(self, context: Any, agent: Any, output: Any) -> None:
        new = takewhile(lambda item: item.get("role") == "user", reversed(context.turn_input))
        said: list[Said] = [("user", _text(item), None) for item in reversed(list(new))]
        # Output guardrails run after the last hook, and what they block must not be recalled later.
        if isinstance(output, str) and self.stores_answers and not agent.output_guardrails:
            said.append(("assistant", output, None))
        await in_thread(self._attachment.store, context.context, self._session, said)


def with_memory(
    memory: Memory,
    *,
    user: User,
    session: str | None = None,
    agent: str | None = None,
    run_config: RunConfig | None = None,
) -> dict[str, Any]:
    """The keywords for `Runner.run`. A function as `user` is given the run's `context`."""
    hooks, config = MemoryHooks(memory, user=user, session=session, agent=agent), run_config or RunConfig()
    if config.call_model_input_filter is not None:
        raise InputError(
            "run_config has a call_model_input_filter: call MemoryHooks(...).recall from it instead"
        )
    hooks.stores_answers = not config.output_guardrails
    return {"hooks": hooks, "run_config": replace(config, call_model_input_filter=hooks.recall)}


def _last_question(items: Sequence[Any]) -> int | None:
    return max((at for at, item in enumerate(items) if item.get("role") == "user"), default=None)


def _text(item: Any) -> str:
    return Message.from_dict({"role": "user", "content": item.get("content")}).content
