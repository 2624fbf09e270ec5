"""What every framework's memory hook does: recall before the model is called, and store after the run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ragkit.agent.knowledge import MAX_QUERY
from ragkit.errors import InputError
from ragkit.memory import Memory
from ragkit.messages import Message, check_name
from ragkit.metadata import storable

User = str | Callable[[Any], str]
"""A name, or a function from the framework's context of the run to one."""
Said = tuple[Literal["user", "assistant"], str, str | None]
"""The role, the text and the id."""


@dataclass(frozen=True)
class Attachment:
    memory: Memory
    user: User
    agent: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.memory, Memory):
            raise InputError(f"expected a ragkit Memory, not {self.memory!r}")
        if not callable(self.user):
            check_name("user", self.user)

    def recall(self, context: Any, question: str, in_view: Collection[str]) -> str:
        """A block to put before the question, or nothing. The model sees the texts `in_view` anyway."""
        if not storable(question).strip():
            return ""
        found = self.memory.recall(question[-MAX_QUERY:], user=self._user(context), agent=self.agent)
        return self.memory.render([item for item in found if item.text not in in_view])

    def store(self, context: Any, session: str | None, said: Sequence[Said]) -> None:
        """A message that has an id may come again, as when a call is retried."""
        if messages := [getattr(Message, role)(storable(text), id=id) for role, text, id in said if text]:
            self.memory.add(messages, user=self._user(context), session=session, agent=self.agent)

    def _user(self, context: Any) -> str:
        return self.user(context) if callable(self.user) else self.user
