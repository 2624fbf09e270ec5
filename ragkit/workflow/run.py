"""What a node is given, and what may be wrapped around it."""

import inspect
from collections.abc import Callable, Mapping, MutableMapping
from contextvars import ContextVar
from typing import Any, TypeVar

from ragkit.bridge import briefly, call, finishing, in_thread
from ragkit.errors import InputError
from ragkit.plain_json import checked, loads
from ragkit.workflow.graph import Event, Node
from ragkit.workflow.journal import Journal
from ragkit.workflow.progress import Task
from ragkit.workflow.state import Draft

T = TypeVar("T")

_in_effect_of: ContextVar["Run | None"] = ContextVar("in_effect_of", default=None)


class Paused(BaseException):
    """Ends a node at an interrupt. Not an Exception, so that the node's own handlers let it pass."""


class Text(str):
    """A string that a node emitted. Its `step` keeps the texts of parallel branches apart."""

    step: int

    @classmethod
    def of(cls, text: str, step: int) -> "Text":
        made = cls(text)
        made.step = step
        return made


class Run:
    def __init__(
        self,
        workflow_id: str,
        state: Draft,
        resources: Mapping[str, Any],
        task: Task,
        journal: Journal,
        emit: Callable[[Any], None],
    ) -> None:
        self.workflow_id = workflow_id
        self.state: MutableMapping[str, Any] = state
        """Plain JSON values. A node's changes are kept only when it returns."""
        self.append = state.append
        """Add an item to a list in the state, or begin one, without copying the list."""
        self.resources = resources
        """What this process supplied. They are never stored."""
        self.emit = emit
        """Send any object to whoever iterates over `events()`."""
        self._task, self._journal, self._asked = task, journal, 0

    @property
    def follows_crash(self) -> bool:
        """Whether this process started the run in the place of one whose worker had died."""
        return self._journal.lease.follows_crash

    def interrupt(self, request: Any, *, id: str | None = None) -> Any:
        """Pause the run until it is resumed with an answer. The node then runs again, and this returns it."""
        if _in_effect_of.get() is self:  # the effect would be begun twice, and later not ask at all
            raise InputError("a side effect cannot interrupt: call run.interrupt before run.once")
        number, self._asked = self._asked, self._asked + 1
        if number < len(self._task.answers):
            return loads(self._task.answers[number])
        raise Paused(id or f"{self._task.id}.{number}", checked("the interrupt's request", request))

    def once(self, key: str, function: Callable[[], T]) -> T:
        """Call `function` and store its result, unless this step has done so under `key` already."""
        if self._is_new(key):
            outside = _in_effect_of.set(self)
            try:
                result = function()
            finally:
                _in_effect_of.reset(outside)
            if inspect.iscoroutine(result):
                result.close()
                raise InputError(f"the side effect {key!r} is async: await run.aonce(...) instead")
            self._keep(key, result)
        recorded: T = loads(self._task.effects[key])
        return recorded

    async def aonce(self, key: str, function: Callable[[], Any]) -> Any:
        """`once` for async nodes. `function` may be sync or async, and is never cancelled halfway."""

        async def effect() -> None:
            _in_effect_of.set(self)  # in a task of its own
            await in_thread(self._keep, key, await call(function))

        if self._is_new(key):
            await finishing(effect())
        return loads(self._task.effects[key])

    def defer(self, write: Callable[[], object]) -> None:
        """Have `write` called in the run's next transaction, if this worker then still has the run."""
        self._journal.lease.deferred.append(write)

    async def flush(self) -> None:
        """Store any batched steps and deferred writes now, in one transaction."""
        if self._journal.is_behind:
            await briefly(self._journal.flush)

    def _is_new(self, key: str) -> bool:
        if not isinstance(key, str):
            raise InputError(f"a side effect's key must be a string, not {key!r}")
        return key not in self._task.effects

    def _keep(self, key: str, result: Any) -> None:
        text = "null"
        try:
            text = checked(f"the result of the side effect {key!r}", result)
        finally:  # it has happened, whether or not its result can be kept
            self._journal.record(["effect", self._task.id, key, text])
            self._journal.flush()


class Middleware:
    """Wraps every node. Either method may be async, and may return something to use in place of `event`."""

    def before(
        self,
        node: Node,
        event: Event | list[Event],
        state: MutableMapping[str, Any],
        resources: Mapping[str, Any],
    ) -> Any:
        """`event` is what the node will take."""

    def after(
        self, node: Node, event: Any, state: MutableMapping[str, Any], resources: Mapping[str, Any]
    ) -> Any:
        """`event` is what the node returned."""
