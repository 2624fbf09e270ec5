"""Where an event stands among a run's branches. A tree, since a loop that forks goes ever deeper."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import attrgetter


@dataclass(eq=False, slots=True, repr=False)
class Branch:
    parent: "Branch | None" = None
    place: int = 0
    """In the list of events that a node returned."""
    depth: int = 0
    _children: dict[int, "Branch"] = field(default_factory=dict)

    def child(self, place: int) -> "Branch":
        return self._children.setdefault(place, Branch(self, place, self.depth + 1))

    def below(self, places: Iterable[int]) -> "Branch":
        return reduce(Branch.child, places, self)

    def above(self, depth: int) -> "Branch":
        branch = self
        while branch.parent and branch.depth > depth:
            branch = branch.parent
        return branch

    def places(self, depth: int) -> list[int]:
        """The way to it from that depth."""
        way, branch = [], self
        while branch.parent and branch.depth > depth:
            way.append(branch.place)
            branch = branch.parent
        return way[::-1]

    def parting(self, other: "Branch") -> "Branch":
        """The deepest that leads to both."""
        one, other = self.above(other.depth), other.above(self.depth)
        while one is not other and one.parent and other.parent:
            one, other = one.parent, other.parent
        return one


def in_order(branches: Iterable[Branch]) -> Iterator[Branch]:
    """They and all above them, each before those below it, and by place."""
    children: dict[Branch | None, set[Branch]] = defaultdict(set)
    branch: Branch | None
    for branch in branches:
        while branch and branch not in children[branch.parent]:
            children[branch.parent].add(branch)
            branch = branch.parent
    pending = list(children[None])
    while pending:
        yield (branch := pending.pop())
        if branch in children:
            pending += sorted(children[branch], key=attrgetter("place"), reverse=True)
