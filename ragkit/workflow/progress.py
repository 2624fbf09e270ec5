"""How far a run has got: a snapshot, and entries that change it. This is a stored format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Self

from ragkit.plain_json import dumps, loads
from ragkit.storage.runs import Status
from ragkit.workflow.branches import Branch, in_order
from ragkit.workflow.state import Changes, State, Values, apply_changes, text_of

_LONG_START = 32

Entry = list[Any]
"""The name of a method of Progress, then its arguments."""


@dataclass
class Task:
    """An event that waits for its node. Values are held as JSON, so that no node can change them."""

    id: int
    kind: str
    event: str | None
    """None wakes a join for branches that gave it nothing."""
    branch: Branch = field(default_factory=Branch)
    """It orders a join's events."""
    answers: list[str] = field(default_factory=list)
    effects: dict[str, str] = field(default_factory=dict)
    request: tuple[str, str] | None = None
    """The id and the value of the interrupt at which it waits."""
    answered: str | None = None
    """The id of the interrupt that the last of `answers` is for."""


@dataclass
class Progress:
    values: Values
    tasks: dict[int, Task]
    steps: int = 0
    last_id: int = 0
    result: str | None = None
    """Set once the run has stopped."""

    @classmethod
    def load(cls, snapshot: str, entries: Iterable[str]) -> Self:
        fields = loads(snapshot)
        tasks = {task.id: task for task in sorted(_loaded(fields["tasks"]), key=attrgetter("id"))}
        progress = cls(**fields | {"tasks": tasks})
        for entry in entries:
            progress.apply(loads(entry))
        return progress

    def snapshot(self) -> str:
        values = {key: text_of(held) for key, held in self.values.items()}
        return dumps(vars(self) | {"values": values, "tasks": list(_stored(self.in_order()))})

    def in_order(self) -> list[Task]:
        """By branch, and then by age."""
        tasks = list(self.tasks.values())
        if len(tasks) > 1:
            ranks = {branch: rank for rank, branch in enumerate(in_order(task.branch for task in tasks))}
            tasks.sort(key=lambda task: (ranks[task.branch], task.id))
        return tasks

    def state(self, id: str, status: Status) -> State:
        requests = {task.request[0]: loads(task.request[1]) for task in self.in_order() if task.request}
        values = {key: loads(text_of(held)) for key, held in self.values.items()}
        return State(values, id, status, requests, loads(self.result or "null"))

    def apply(self, entry: Entry) -> Any:
        return _ENTRIES[entry[0]](self, *entry[1:])

    def _step(
        self, done: Sequence[int], changes: Changes, events: Sequence[Sequence[Any]], result: str | None
    ) -> list[Task]:
        branches = [self.tasks.pop(id).branch for id in done]
        # A join is where its branches parted. It takes them `in_order`, so the first and the last tell.
        branch = branches[0].parting(branches[-1])
        apply_changes(self.values, changes)
        self.steps += 1
        if result is not None:
            self.result, self.tasks = result, {}
            return []
        added = []
        for place, (kind, event) in enumerate(events):
            self.last_id += 1
            added.append(Task(self.last_id, kind, event, branch.child(place) if len(events) > 1 else branch))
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


def _stored(tasks: list[Task]) -> Iterator[dict[str, Any]]:
    """A branch is its list of places. Of a long start that the one before has too, only the length."""
    for before, task in zip([None, *tasks], tasks, strict=False):
        shared = task.branch.parting(before.branch).depth if before else 0
        if shared > _LONG_START:
            yield vars(task) | {"shared": shared, "branch": task.branch.places(shared)}
        else:
            yield vars(task) | {"branch": task.branch.places(0)}


def _loaded(stored: list[dict[str, Any]]) -> Iterator[Task]:
    branch = Branch()
    for fields in stored:
        branch = fields["branch"] = branch.above(fields.pop("shared", 0)).below(fields["branch"])
        yield Task(**fields)


_ENTRIES: dict[str, Any] = {
    "step": Progress._step,
    "effect": Progress._effect,
    "ask": Progress._ask,
    "answer": Progress._answer,
}
