"""What every framework's memory hook does: recall before the model is called, and store after the run."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from ragkit.agent.knowledge import MAX_QUERY
from ragkit.errors import InputError
from ragkit.memory import Memory
from ragkit.messages import Message, check_name
from ragkit.metadata import storable

User = str | Callable[[Any], str]
"""A name, or a function from the framework's context of the run to one."""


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

    def store(self, context: Any, session: str | None, question: str, answer: str, id: str | None) -> None:
        """`id` is the question's, so that a run which is repeated is stored once."""
        said = [
            Message.user(storable(question), id=id),
            Message.assistant(storable(answer), id=id and f"{id}:answer"),
        ]
        self.memory.add(said, user=self._user(context), session=session, agent=self.agent)

    def _user(self, context: Any) -> str:
        return self.user(context) if callable(self.user) else self.user
