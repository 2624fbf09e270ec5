"""Which of a session's messages the model still sees. The others are archived."""

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from ragkit.bridge import call
from ragkit.counts import check_count
from ragkit.errors import ModelError
from ragkit.frames import framed, inert
from ragkit.messages import Message
from ragkit.providers import Provider, as_provider

_SUMMARISE = (
    "Summarise the conversation for an assistant that will go on with it. Keep names, numbers, decisions, "
    "what the user wants and what is still open. Write at most {words} words, and nothing but the summary."
)
_LEAST_TO_SUMMARISE, _SHORT_MESSAGE = 2_000, 200  # tokens


class Window(ABC):
    """A strategy. When a turn begins and the earlier messages are past `max_tokens`, `shrink` is called."""

    max_tokens = 12_000

    def __init__(self, max_tokens: int | None = None) -> None:
        if max_tokens is not None:
            self.max_tokens = check_count("max_tokens", max_tokens)

    @abstractmethod
    def shrink(self, messages: list[Message], provider: Provider) -> Any:
        """The messages to keep; sync or async. Any new one among them is kept as a summary of the rest."""

    def count_tokens(self, message: Message) -> int:
        """An estimate on the high side for English: three bytes a token."""
        return 4 + len(_as_text(message).encode(errors="replace")) // 3

    def latest(self, messages: list[Message], max_tokens: int) -> list[Message]:
        """The last whole turns that fit."""
        start = len(messages)
        for at in reversed(range(len(messages))):
            if (max_tokens := max_tokens - self.count_tokens(messages[at])) < 0:
                break
            if messages[at].role == "user":
                start = at
        return messages[start:]


class SlidingWindow(Window):
    def shrink(self, messages: list[Message], provider: Provider) -> list[Message]:
        # With room to spare, so that the prompt starts the same for some turns, and stays in the vendor's
        # cache.
        return self.latest(messages, self.max_tokens * 3 // 4) or self.latest(messages, self.max_tokens)


class Summarise(Window):
    """The older half becomes a summary, written by `provider` or else by the agent's own."""

    def __init__(self, max_tokens: int | None = None, provider: Provider | str | None = None) -> None:
        super().__init__(max_tokens)
        self.provider = None if provider is None else as_provider(provider)

    async def shrink(self, messages: list[Message], provider: Provider) -> list[Message]:
        kept = self.latest(messages, self.max_tokens // 2)
        instruction = Message.system(_SUMMARISE.format(words=max(50, self.max_tokens // 12)))
        older = self._abridged(messages[: len(messages) - len(kept)])
        summary = await provider.achat([instruction, Message.user(transcript(older))])
        if not summary.text.strip():
            raise ModelError(f"the model {provider.model} wrote an empty summary")
        return [Message.system(summary.text), *kept]

    def _abridged(self, messages: list[Message]) -> list[Message]:
        """What the model can surely read, or one huge message would fail every later turn.

        The longest messages lose their middles first, and then the oldest are left out.
        """
        room = longest = 2 * max(self.max_tokens, _LEAST_TO_SUMMARISE)
        sized = [(each, self.count_tokens(each)) for each in messages if not is_summary(each)]
        while longest > _SHORT_MESSAGE and sum(min(size, longest) for _, size in sized) > room:
            longest = longest * 3 // 4
        latest = []
        for message, size in reversed(sized):
            if (room := room - min(size, longest)) < 0:
                break
            latest.append(message if size <= longest else _clipped(message, longest / size))
        return [*filter(is_summary, messages), *reversed(latest)]


def _clipped(message: Message, share: float) -> Message:
    text = _as_text(message)
    end = max(1, int(len(text) * share / 2))
    role = "assistant" if message.role == "tool_call" else message.role
    return replace(message, role=role, content=f"{text[:end]} [...] {text[-end:]}")


async def shrunk(window: Window, messages: list[Message], provider: Provider) -> list[Message]:
    """What `window` keeps, less what a vendor would refuse.

    That is whatever comes before the user's first message, and a tool call or a result without the other.
    """
    if sum(map(window.count_tokens, messages)) <= window.max_tokens:
        return messages
    chosen = {message.id: message for message in await call(window.shrink, list(messages), provider)}
    kept = [message for message in messages if chosen.pop(message.id, None)]
    said = dropwhile(lambda each: each.role != "user", (each for each in kept if not is_summary(each)))
    kept = [*filter(is_summary, kept), *said]
    calls, results = (
        {each.call_id for each in kept if each.role == role} for role in ("tool_call", "tool_result")
    )
    summaries = [
        replace(Message.system(each.content), metadata={"summary": True}) for each in chosen.values()
    ]
    paired = calls & results
    return summaries + [each for each in kept if each.call_id is None or each.call_id in paired]


def is_summary(message: Message) -> bool:
    return message.role == "system"


def transcript(messages: Sequence[Message]) -> str:
    lines = (
        f"{'summary' if is_summary(each) else each.role}: {' '.join(_as_text(each).split())}"
        for each in messages
    )
    return framed("conversation", "One message a line.", inert("\n".join(lines)))


def _as_text(message: Message) -> str:
    return (
        f"{message.tool} {json.dumps(message.arguments)}" if message.role == "tool_call" else message.content
    )
