"""Whose a memory is, and who may recall it."""

from dataclasses import dataclass

from ragkit.filters import Filter
from ragkit.index.layout import digest
from ragkit.memory.fields import AGENT, AUDIENCE, GROUP, USER, is_or_lacks
from ragkit.messages import check_name


@dataclass(frozen=True)
class Scope:
    user: str
    agent: str | None = None
    group: str | None = None

    def __post_init__(self) -> None:
        check_name("user", self.user)
        for label, name in (("agent", self.agent), ("group", self.group)):
            if name is not None:
                check_name(label, name)

    @property
    def audience(self) -> str:
        """Who sees what is written in this scope: the group, or else the user; through one agent, or any."""
        return _audience(self.user, self.agent, self.group)

    def visible(self, *, shared_only: bool = False) -> Filter:
        groups = (self.group,) if shared_only else (None, self.group)
        return AUDIENCE.any_of(
            {_audience(self.user, agent, group) for agent in (None, self.agent) for group in groups}
        )

    def place(self) -> Filter:
        """What anyone wrote with this agent and this group."""
        return is_or_lacks(AGENT, self.agent) & is_or_lacks(GROUP, self.group)

    def written(self) -> Filter:
        return (USER == self.user) & self.place()

    def id_of(self, *parts: object) -> str:
        return digest(self.user, self.agent or "", self.group or "", *parts)


def _audience(user: str, agent: str | None, group: str | None) -> str:
    return digest("" if group else user, agent or "", group or "")
