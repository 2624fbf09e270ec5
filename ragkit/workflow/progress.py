"""How far a run has got: a snapshot, and entries that change it. This is a stored format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from ragkit.plain_json import dumps, loads
from ragkit.storage.runs import Status
from ragkit.workflow.state import Changes, State

Entry = list[Any]
"""The name of a method of Progress, then its arguments."""


@dataclass
class Task:
    """An event that waits for its node. Values are held as JSON, so that no node can change them."""

    id: int
    kind: str
    event: str | None
    """None wakes a join for branches that gave it nothing."""
    branch: list[int]
    """Its place in each list of branches above it, which orders a join's events."""
    answers: list[str] = field(default_factory=list)
    effects: dict[str, str] = field(default_factory=dict)
    request: tuple[str, str] | None = None
    """The id and the value of the interrupt at which it waits."""
    answered: str | None = None
    """The id of the interrupt that the last of `answers` is for."""


@dataclass
class Progress:
    values: dict[str, str]
    tasks: dict[int, Task]
    steps: int = 0
    last_id: int = 0
    result: str | None = None
    """Set once the run has stopped."""

    @classmethod
    def load(cls, snapshot: str, entries: Iterable[str]) -> Self:
        fields = loads(snapshot)
        progress = cls(**fields | {"tasks": {task["id"]: Task(**task) for task in fields["tasks"]}})
        for entry in entries:
            progress.apply(loads(entry))
        return progress

    def snapshot(self) -> str:
        return dumps(vars(self) | {"tasks": list(map(vars, self.tasks.values()))})

    def state(self, id: str, status: Status) -> State:
        waiting = sorted((task.branch, task.id, task.request) for task in self.tasks.values() if task.request)
        requests = {name: loads(request) for _, _, (name, request) in waiting}
        values = {key: loads(text) for key, text in self.values.items()}
        return State(values, id, status, requests, loads(self.result or "null"))

    def apply(self, entry: Entry) -> Any:
        return _ENTRIES[entry[0]](self, *entry[1:])

    def _step(
        self, done: Sequence[int], changes: Changes, events: Sequence[Sequence[Any]], result: str | None
    ) -> list[Task]:
        branch, *others = (self.tasks.pop(id).branch for id in done)
        for other in others:  # a join is where its branches parted
            while other[: len(branch)] != branch:
                branch = branch[:-1]
        for key, text in changes.items():
            if text is None:
                self.values.pop(key, None)
            else:
                self.values[key] = text
        self.steps += 1
        if result is not None:
            self.result, self.tasks = result, {}
            return []
        added = []
        for place, (kind, event) in enumerate(events):
            self.last_id += 1
            added.append(Task(self.last_id, kind, event, [*branch, place] if len(events) > 1 else branch))
            self.tasks[self.last_id] = added[-1]
        return added

    def _effect(self, task: int, key: str, result: str) -> None:
        self.tasks[task].effects[key] = result

    def _ask(self, task: int, name: str, request: str) -> None:
        self.tasks[task].request = (name, request)

    def _answer(self, answers: Sequence[Sequence[Any]]) -> None:
        for id, payload in answers:
            if (task := self.tasks[id]).request is None:  # it corrects the answer that its step failed with
                task.answers[-1] = payload
            else:
                task.answered, task.request = task.request[0], None
                task.answers.append(payload)


_ENTRIES: dict[str, Any] = {
    "step": Progress._step,
    "effect": Progress._effect,
    "ask": Progress._ask,
    "answer": Progress._answer,
}
