"""Events, nodes, and the wiring that the nodes' annotations give."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict

from ragkit.bridge import is_async
from ragkit.errors import WorkflowError


class Event(BaseModel):
    """What one node hands to the next. Its type picks that node, and it is stored as JSON."""

    model_config = ConfigDict(extra="forbid", ser_json_bytes="base64", val_json_bytes="base64")


class Start(Event):
    """The first event. Subclass it to give a run typed input."""


class Stop(Event):
    """Ends the run, in every branch."""

    result: Any = None


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    function: Callable[..., Any]
    takes: tuple[type[Event], ...]
    gives: tuple[type[Event], ...]
    joins: bool
    """It takes a list: every event of its types, once all branches have got as far as they can."""
    is_async: bool
    forks: bool = False
    """It may return a list."""

    @classmethod
    def of(cls, given: Any) -> "Node":
        function = given() if isinstance(given, type) else given
        inner: Any = function.func if isinstance(function, partial) else function
        name = getattr(inner, "__name__", type(inner).__name__)
        if not callable(function):
            raise WorkflowError(f"a node is a function, or a class with __call__(event, run), not {given!r}")
        try:
            hints = get_type_hints(inner if inspect.isroutine(inner) else type(inner).__call__)
            signature = inspect.signature(function)
            signature.bind("event", "run")
        except (NameError, TypeError) as error:
            raise WorkflowError(
                f"node {name} must take (event, run), with types it can see: {error}"
            ) from None
        taken = hints.get(next(iter(signature.parameters)))
        if taken is None or "return" not in hints:
            raise WorkflowError(f"node {name} needs annotations, as in (event: Start, run: Run) -> Stop")
        takes, gives = (tuple(dict.fromkeys(_events(name, hint))) for hint in (taken, hints["return"]))
        joins = get_origin(taken) in (list, Sequence)
        return cls(name, function, takes, gives, joins, is_async(function), _has_list(hints["return"]))


def _has_list(hint: Any) -> bool:
    return get_origin(hint) in (list, tuple, Sequence) or any(map(_has_list, get_args(hint)))


def _events(node: str, hint: Any) -> Iterator[type[Event]]:
    if get_origin(hint) in (Union, UnionType, list, tuple, Sequence):
        for each in get_args(hint):
            yield from _events(node, each)
    elif isinstance(hint, type) and issubclass(hint, Event):
        yield hint
    elif hint not in (NoneType, ...):
        raise WorkflowError(f"node {node} is annotated with {hint!r}, which is not a subclass of Event")


class Graph:
    def __init__(self, given: Iterable[Any]) -> None:
        self.nodes = [Node.of(each) for each in given]
        self.types: dict[str, type[Event]] = {}
        self.node_of: dict[str, Node] = {}
        """By the name of the event that it takes, as events are stored."""
        for node in self.nodes:
            for kind in (*node.takes, *node.gives):
                if self.types.setdefault(kind.__name__, kind) is not kind:
                    raise WorkflowError(f"two different events are named {kind.__name__}")
            for kind in node.takes:
                if (other := self.node_of.setdefault(kind.__name__, node)) is not node:
                    raise WorkflowError(f"{kind.__name__} has two nodes: {other.name} and {node.name}")
        self.starts = [kind for node in self.nodes for kind in node.takes if issubclass(kind, Start)]
        self._check()
        self._join_after = {
            node: next((each for each in self.downstream(node.gives, past_joins=False) if each.joins), None)
            for node in self.nodes
        }
        forked = [kind for node in self.nodes if node.forks for kind in node.gives]
        self._in_branches = set(self.downstream(forked, past_joins=False))

    def join_to_wake(self, node: Node, *, returned_none: bool) -> Node | None:
        """The join that must run although `node` has given no event.

        Outside a branch None ends the run, and so it does from the join of a loop.
        """
        if (join := self._join_after[node]) is None or not returned_none:
            return join
        ends_loop = node.joins and node in self.downstream(join.gives)
        return join if node in self._in_branches and not ends_loop else None

    def _check(self) -> None:
        if not self.starts:
            raise WorkflowError("no node takes Start")
        for node in self.nodes:
            for kind in node.gives:
                if not issubclass(kind, Stop) and kind.__name__ not in self.node_of:
                    raise WorkflowError(f"{kind.__name__}, which {node.name} returns, has no node")
        reached = self.downstream(self.starts)
        if unused := [node for node in self.nodes if node not in reached]:
            raise WorkflowError(f"node {unused[0].name} can never run: nothing leads to its event")

    def downstream(self, kinds: Iterable[type[Event]], *, past_joins: bool = True) -> list[Node]:
        """The nodes that such events may lead to, nearest first."""
        found: list[Node] = []
        pending = list(kinds)
        for kind in pending:
            if (node := self.node_of.get(kind.__name__)) is not None and node not in found:
                found.append(node)
                pending += node.gives if past_joins or not node.joins else ()
        return found

    def mermaid(self) -> str:
        ids = {node: f"n{number}" for number, node in enumerate(self.nodes)}
        lines = ["flowchart TD", "start([Start])", "stop([Stop])"]
        for node, id in ids.items():
            label = '"' + "".join(each if each.isalnum() or each == "_" else " " for each in node.name) + '"'
            lines.append(f"{id}{{{{{label}}}}}" if node.joins else f"{id}[{label}]")
        edges: list[tuple[str, type[Event]]] = [("start", kind) for kind in self.starts]
        edges += [(ids[node], kind) for node in self.nodes for kind in node.gives]
        for origin, kind in edges:
            target = "stop" if issubclass(kind, Stop) else ids[self.node_of[kind.__name__]]
            lines.append(f'{origin} -->|"{kind.__name__}"| {target}')
        return "\n    ".join(lines)
