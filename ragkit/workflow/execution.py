"""Work on one run until it ends, waits or fails."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from ragkit import events
from ragkit.bridge import briefly, call, finishing, in_thread, is_async
from ragkit.errors import StorageError, WorkflowError
from ragkit.plain_json import checked
from ragkit.storage.runs import Lease, Status
from ragkit.workflow.graph import Event, Graph, Node, Stop
from ragkit.workflow.journal import Halted, Journal
from ragkit.workflow.progress import Progress, Task
from ragkit.workflow.run import Paused, Run, Text
from ragkit.workflow.state import Draft, State

_STEPS_BETWEEN_YIELDS = 64


@dataclass
class Plan:
    """What all runs of a workflow have in common."""

    name: str
    graph: Graph
    middleware: Sequence[Any]
    max_steps: int
    max_parallel: int
    keep_finished: bool
    batch_writes: bool
    on_unfinished: Callable[[Mapping[str, Any]], Any] | None

    def __post_init__(self) -> None:
        self.before = [each.before for each in self.middleware if hasattr(each, "before")]
        self.after = [each.after for each in reversed(self.middleware) if hasattr(each, "after")]
        self.has_async_middleware = any(map(is_async, self.before + self.after))


@dataclass
class Listener:
    """Where a run's output goes."""

    send: Callable[[Any], None]
    wants_steps: bool


class Execution:
    def __init__(
        self,
        plan: Plan,
        lease: Lease,
        progress: Progress,
        resources: Mapping[str, Any],
        listener: Listener | None,
    ) -> None:
        self._plan, self._lease, self._progress = plan, lease, progress
        self._resources, self._listener = resources, listener
        self._journal = Journal(lease, progress, batches=plan.batch_writes)
        self._is_halting = self._is_cancelled = False
        self._waiting = {task.request[0] for task in progress.tasks.values() if task.request}

    async def finish(self) -> State:
        started, id = time.perf_counter(), self._lease.id
        status: Status = "stopped"
        events.emit(events.RunStarted(self._plan.name, id))
        try:
            await self._schedule()
            status = "interrupted" if self._progress.tasks else "done"
        except Exception as error:
            status = "failed"
            error.add_note(f"in the workflow run {id}")
            raise
        finally:
            try:
                await self._rest(status)
            finally:
                events.emit(events.RunFinished(self._plan.name, id, status, time.perf_counter() - started))
        return self._progress.state(id, "interrupted" if self._progress.tasks else "done")

    async def _rest(self, status: Status) -> None:
        try:
            if status != "done" and self._plan.on_unfinished:
                await finishing(call(self._plan.on_unfinished, self._resources))
        finally:
            await briefly(self._release, status)

    def _release(self, status: Status) -> None:
        saves = status == "done" or not self._journal.is_in_doubt
        try:
            if status == "done" and not self._plan.keep_finished:
                self._lease.delete()
            else:
                self._lease.save(self._progress.snapshot() if saves else None, status)
        except (StorageError, WorkflowError):
            self._lease.deferred.clear()
            with suppress(StorageError, WorkflowError):  # so that nobody need wait for the lease to run out
                self._lease.save(None, "failed")
            if status in ("done", "interrupted"):  # otherwise the first error is the one to report
                raise

    async def _schedule(self) -> None:
        tasks = self._progress.tasks.values()
        ready = deque(self._unjoined(tasks))
        running: set[asyncio.Task[list[Task]]] = set()
        failure: BaseException | None = None
        try:
            while self._progress.result is None and (
                running or (not failure and (ready or self._join(ready)))
            ):
                while ready and len(running) < self._plan.max_parallel and not failure:
                    running.add(asyncio.create_task(self._branch(ready.popleft())))
                finished, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for each in finished:
                    if error := asyncio.CancelledError() if each.cancelled() else each.exception():
                        # The other branches finish the step that they are in, so that it is not repeated.
                        failure, self._is_halting = failure or error, True
                    else:
                        ready.extend(self._unjoined(each.result()))
        finally:
            self._is_halting = self._is_cancelled = True
            for each in running:
                each.cancel()
            if running:
                await finishing(asyncio.gather(*running, return_exceptions=True))
        # Stop cancels the other branches, which is no failure.
        if failure and (self._progress.result is None or isinstance(failure, Exception)):
            raise failure

    def _unjoined(self, tasks: Iterable[Task]) -> list[list[Task]]:
        return [[task] for task in tasks if not task.request and not self._node(task).joins]

    def _join(self, ready: deque[list[Task]]) -> bool:
        """Make one join ready, if nothing else is left to do or to answer."""
        groups: dict[Node, list[Task]] = {}
        for task in self._progress.in_order():
            groups.setdefault(self._node(task), []).append(task)
        if not groups or any(task.request for task in self._progress.tasks.values()):
            return False
        # One that another leads to goes after it. On a loop they lead to each other, and the deepest is
        # first.
        downstream = self._plan.graph.downstream
        fed = {node for other in groups for node in downstream(other.gives) if node is not other}
        ready.append(groups[min(groups, key=lambda node: (node in fed, -groups[node][0].branch.depth))])
        return True

    async def _branch(self, tasks: list[Task]) -> list[Task]:
        """Take steps for as long as each leads to just one more. Returns what the last one led to."""
        while True:
            if self._is_sync(tasks[0]):
                tasks = await in_thread(self._sync_steps, tasks)
            else:
                tasks = await self._step(tasks, on_loop=True)
                if self._progress.steps % _STEPS_BETWEEN_YIELDS == 0:
                    await asyncio.sleep(0)
            if not self._goes_on(tasks):
                return tasks

    def _sync_steps(self, tasks: list[Task]) -> list[Task]:
        """A change of thread costs more than a step, so sync nodes that follow each other share one."""
        while True:
            try:
                self._step(tasks, on_loop=False).send(None)
            except StopIteration as returned:  # it has nothing to wait for
                tasks = returned.value
            if not self._goes_on(tasks) or not self._is_sync(tasks[0]):
                return tasks

    def _goes_on(self, tasks: list[Task]) -> bool:
        return len(tasks) == 1 and not self._is_halting and not self._node(tasks[0]).joins

    def _is_sync(self, task: Task) -> bool:
        return not (self._node(task).is_async or self._plan.has_async_middleware)

    def _node(self, task: Task) -> Node:
        return self._plan.graph.node_of[task.kind]

    async def _step(self, tasks: list[Task], *, on_loop: bool) -> list[Task]:
        plan, node, id = self._plan, self._node(tasks[0]), self._lease.id
        if self._progress.steps >= plan.max_steps:
            raise WorkflowError(
                f"the run has reached its limit of {plan.max_steps:,} steps, before {node.name}"
            )
        given = [plan.graph.types[task.kind].model_validate_json(task.event) for task in tasks if task.event]
        event: Any = given if node.joins else given[0]
        draft, started, outcome = Draft(self._progress.values), time.perf_counter(), "failed"
        run = Run(id, draft, self._resources, tasks[0], self._journal, partial(self._emit, tasks[0].id))
        invoke: Any = call if on_loop else _at_once
        store: Any = in_thread if on_loop and self._journal.writes_each else _at_once
        self._report(events.NodeStarted(plan.name, id, node.name))
        try:
            for hook in plan.before:
                event = _or(await invoke(hook, node, event, draft, self._resources), event)
            event = await invoke(node.function, event, run)
            for hook in plan.after:
                event = _or(await invoke(hook, node, event, draft, self._resources), event)
            following: list[Task] = await store(self._commit, tasks, draft, *self._encoded(node, event))
            outcome = "done"
            return following
        except Paused as paused:
            await store(self._ask, tasks[0], *paused.args)
            outcome = "interrupted"
            return []
        except (Halted, asyncio.CancelledError) as stop:
            outcome = "stopped"
            raise asyncio.CancelledError from stop
        finally:
            self._report(
                events.NodeFinished(plan.name, id, node.name, outcome, time.perf_counter() - started)
            )

    def _encoded(self, node: Node, returned: Any) -> tuple[list[tuple[str, str | None]], str | None]:
        """The next events, and the run's result if one of them is Stop."""
        listed = returned if isinstance(returned, (list, tuple)) else [] if returned is None else [returned]
        for event in listed:
            if type(event) not in node.gives:
                raise WorkflowError(
                    f"node {node.name} returned a {type(event).__name__}, against its annotation"
                )
            if isinstance(event, Stop):
                return [], checked("the result", _result_of(event))
        if not listed and (join := self._plan.graph.join_to_wake(node, returned_none=returned is None)):
            return [(join.takes[0].__name__, None)], None
        return [(type(event).__name__, encode(event)) for event in listed], None

    def _ask(self, task: Task, name: str, request: str) -> None:
        with self._journal.lock:
            if name in self._waiting:
                raise WorkflowError(f"two interrupts wait with the id {name!r}: give each branch its own")
            if self._progress.result is None:
                self._journal.record(["ask", task.id, name, request])
                self._waiting.add(name)

    def _commit(
        self, tasks: list[Task], draft: Draft, following: list[Any], result: str | None
    ) -> list[Task]:
        with self._journal.lock:
            if self._progress.result is not None:  # so its changes cannot conflict either
                raise Halted
            entry = ["step", [task.id for task in tasks], draft.changes(), following, result]
            # A last step is stored by the snapshot that follows at once.
            is_last = result is not None and len(self._progress.tasks) == len(tasks)
            added: list[Task] = self._progress.apply(entry) if is_last else self._journal.record(entry)
            return added or []

    def _emit(self, step: int, item: Any) -> None:
        if self._is_cancelled:
            raise Halted
        if self._listener:
            self._listener.send(Text.of(item, step) if type(item) is str else item)

    def _report(self, event: events.Event) -> None:
        events.emit(event)
        if self._listener and self._listener.wants_steps:
            self._listener.send(event)


def encode(event: Event) -> str:
    try:
        if type(event).model_validate_json(text := event.model_dump_json(by_alias=True)) == event:
            return text
        problem = "it would not come back the same"
    except ValueError as error:
        problem = " ".join(str(error).split())
    raise WorkflowError(f"the event {type(event).__name__} cannot be stored as JSON: {problem}")


def _result_of(stop: Stop) -> Any:
    """The fields of a subclass make a dict, with `result` among them if that is set."""
    if type(stop) is Stop or not (own := stop.model_dump(mode="json", exclude={"result"})):
        return stop.result
    return own if stop.result is None else own | {"result": stop.result}


async def _at_once(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


def _or(replacement: Any, event: Any) -> Any:
    return event if replacement is None else replacement
