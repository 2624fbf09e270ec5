"""`Workflow`: start, resume, list and prune runs."""

import asyncio
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Self, TypedDict, Unpack, get_args

from pydantic import ValidationError

from ragkit.bridge import briefly, finishing, in_thread, iterate, wait_for
from ragkit.counts import check_count
from ragkit.errors import InputError, WorkflowError, some_of
from ragkit.messages import check_name
from ragkit.plain_json import checked, dumps
from ragkit.storage import StorageLike, open_storage
from ragkit.storage.runs import Lease, RunInfo, Runs, Status
from ragkit.workflow.execution import Execution, Listener, Plan, encode
from ragkit.workflow.graph import Graph, Start
from ragkit.workflow.progress import Progress, Task
from ragkit.workflow.state import State

Input = Start | Mapping[str, Any] | None
Payload = Mapping[str, Any] | None
Opened = tuple[Lease, Progress]


class Starting(TypedDict, total=False):
    id: str
    replace: bool
    """Start afresh if a run of this id exists, unless someone is working on it."""
    resources: Mapping[str, Any]


class Resuming(TypedDict, total=False):
    interrupt: str
    """Which one the payload answers."""
    answers: Mapping[str, Mapping[str, Any]]
    """Several payloads at once, by the ids of their interrupts."""
    resources: Mapping[str, Any]


class Workflow:
    """Nodes wired by their annotations. `storage` is a SQLite file, a Postgres URL, or None for memory.

    Its runs are stored under `name`, which is that of its first node unless given. With `batch_writes`, for
    nodes that may safely run again, steps are stored only at `run.flush()` or `run.once()`, and at rest.
    `on_unfinished` is given the resources when a run waits, fails or is stopped, before another worker can
    take it.
    """

    def __init__(
        self,
        nodes: Iterable[Any],
        *,
        storage: StorageLike = None,
        name: str | None = None,
        middleware: Sequence[Any] = (),
        resources: Mapping[str, Any] | None = None,
        max_steps: int = 20_000,
        max_parallel: int = 32,
        keep_finished: bool = True,
        batch_writes: bool = False,
        on_unfinished: Callable[[Mapping[str, Any]], Any] | None = None,
    ) -> None:
        graph = Graph(nodes)
        for each in middleware:
            if isinstance(each, type) or not (hasattr(each, "before") or hasattr(each, "after")):
                raise InputError(f"middleware is an object with before or after, not {each!r}")
        check_count("max_steps", max_steps, least=1)
        check_count("max_parallel", max_parallel, least=1)
        self.name = check_name("a workflow's name", name or graph.node_of[graph.starts[0].__name__].name)
        self._plan = Plan(
            self.name, graph, middleware, max_steps, max_parallel, keep_finished, batch_writes, on_unfinished
        )
        self._resources = dict(resources or {})
        self.storage = open_storage(storage)
        self._owns_storage = self.storage is not storage
        self._runs = Runs(self.storage, self.name)

    async def arun(self, input: Input = None, **options: Unpack[Starting]) -> State:
        """Run until the end or an interrupt. `input` is the first event, or the first values of the state."""
        return await self._execute(partial(self._start, input, options), options, None)

    async def aresume(self, id: str, payload: Payload = None, **options: Unpack[Resuming]) -> State:
        """Answer an interrupt with `payload` or, with none, go on after a crash, an error or a stop."""
        return await self._execute(partial(self._resume, id, payload, options), options, None)

    def aevents(
        self, input: Input = None, *, steps: bool = False, **options: Unpack[Starting]
    ) -> AsyncGenerator[Any, None]:
        """What the nodes emit, and then the State. `steps` adds NodeStarted and NodeFinished."""
        return _stream(partial(self._execute, partial(self._start, input, options), options), steps)

    def aresume_events(
        self, id: str, payload: Payload = None, *, steps: bool = False, **options: Unpack[Resuming]
    ) -> AsyncGenerator[Any, None]:
        return _stream(partial(self._execute, partial(self._resume, id, payload, options), options), steps)

    def run(self, input: Input = None, **options: Unpack[Starting]) -> State:
        return wait_for(self.arun(input, **options))

    def resume(self, id: str, payload: Payload = None, **options: Unpack[Resuming]) -> State:
        return wait_for(self.aresume(id, payload, **options))

    def events(
        self, input: Input = None, *, steps: bool = False, **options: Unpack[Starting]
    ) -> Generator[Any, None, None]:
        return iterate(self.aevents(input, steps=steps, **options))

    def resume_events(
        self, id: str, payload: Payload = None, *, steps: bool = False, **options: Unpack[Resuming]
    ) -> Generator[Any, None, None]:
        return iterate(self.aresume_events(id, payload, steps=steps, **options))

    def get(self, id: str) -> State | None:
        """A run's state as of its last finished step."""
        found = self._runs.read(check_name("a run's id", id))
        return found and Progress.load(*found[1:]).state(id, found[0])

    def runs(self, status: Status | None = None) -> list[RunInfo]:
        """Oldest first."""
        return self._runs.list(get_args(Status) if status is None else _statuses(status))

    def prune(self, older_than: timedelta = timedelta(0), status: Status | Iterable[Status] = "done") -> int:
        """Delete the runs that have had that status for so long, and return how many. Running ones stay."""
        if not isinstance(older_than, timedelta):
            raise InputError(f"older_than must be a timedelta, not {older_than!r}")
        return self._runs.prune(_statuses(status), older_than.total_seconds())

    def to_mermaid(self) -> str:
        return self._plan.graph.mermaid()

    def close(self) -> None:
        """Close the storage, unless it was passed in open."""
        if self._owns_storage:
            self.storage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _execute(
        self, opening: Callable[[], Opened], options: Mapping[str, Any], listener: Listener | None
    ) -> State:
        resources, opened = {**self._resources, **options.get("resources", {})}, list[Opened]()
        try:
            await briefly(lambda: opened.append(opening()))
        except asyncio.CancelledError:
            for lease, progress in opened:
                await in_thread(lease.save, progress.snapshot(), "stopped")
            raise
        return await Execution(self._plan, *opened[0], resources, listener).finish()

    def _start(self, input: Input, options: Starting) -> Opened:
        _check_options(options, Starting, "; pass the state's first values as one dict")
        starts = self._plan.graph.starts
        if not isinstance(input, Mapping | None) and type(input) not in starts:
            raise InputError(f"a run starts with a dict or a {starts[0].__name__}, not {input!r}")
        values = {} if isinstance(input, Start) else dict(input or {})
        checked("the state", values)
        try:
            event = input if isinstance(input, Start) else starts[0]()
        except ValidationError:
            raise InputError(f"this workflow starts with an event: run({starts[0].__name__}(...))") from None
        first = Task(0, type(event).__name__, encode(event))
        progress = Progress({key: dumps(value) for key, value in values.items()}, {0: first})
        id = check_name("a run's id", options.get("id", uuid.uuid4().hex))
        return self._runs.create(id, progress.snapshot(), replace=options.get("replace", False)), progress

    def _resume(self, id: str, payload: Payload, options: Resuming) -> Opened:
        _check_options(options, Resuming)
        lease, status, snapshot, entries = self._runs.take(check_name("a run's id", id))
        try:
            progress = Progress.load(snapshot, entries)
            for task in progress.tasks.values():
                self._check_event(id, task)
            if answers := _answers(id, _answerable(progress, status), payload, options):
                lease.append(dumps(entry := ["answer", answers]))
                progress.apply(entry)
        except BaseException:
            lease.save(None, status)
            raise
        return lease, progress

    def _check_event(self, id: str, task: Task) -> None:
        if task.kind not in self._plan.graph.node_of:
            raise WorkflowError(f"run {id} is at the event {task.kind}, which this workflow lacks")
        try:
            if task.event:
                self._plan.graph.types[task.kind].model_validate_json(task.event)
        except ValidationError as error:
            fields = ", ".join(".".join(map(str, each["loc"])) for each in error.errors())
            raise WorkflowError(
                f"run {id} is at the event {task.kind}, whose fields have changed since: {fields}"
            ) from None


def _answerable(progress: Progress, status: Status) -> dict[str, int]:
    """Tasks by the ids of their interrupts. After a failure, an unfinished step's answer may be corrected."""
    tasks = progress.tasks.values()
    failed = [task for task in tasks if status == "failed" and not task.request]
    answered = {task.answered: task.id for task in failed if task.answered is not None}
    return answered | {task.request[0]: task.id for task in tasks if task.request}


def _answers(id: str, waiting: dict[str, int], payload: Payload, options: Resuming) -> list[tuple[int, str]]:
    given = dict(options.get("answers", {}))
    if (named := options.get("interrupt")) is not None:
        given[named] = payload  # type: ignore[assignment]
    elif payload is not None and len(waiting) == 1:
        given[next(iter(waiting))] = payload
    elif payload is not None:
        advice = (
            f"say which with interrupt=, of {some_of(waiting)}" if waiting else "resume it with no payload"
        )
        raise WorkflowError(f"run {id} waits at {len(waiting)} interrupts: {advice}")
    for name, answer in given.items():
        if name not in waiting:
            raise WorkflowError(f"run {id} does not wait at an interrupt {name!r}")
        if not isinstance(answer, Mapping):
            raise InputError(f"the answer to an interrupt is a dict, not {answer!r}")
    return [(waiting[name], checked("the payload", dict(answer))) for name, answer in given.items()]


async def _stream(execute: Callable[[Listener], Awaitable[State]], steps: bool) -> AsyncGenerator[Any, None]:
    loop, end = asyncio.get_running_loop(), object()
    items: asyncio.Queue[Any] = asyncio.Queue()

    def send(item: Any) -> None:
        loop.call_soon_threadsafe(items.put_nowait, item)

    working = asyncio.ensure_future(execute(Listener(send, steps)))
    working.add_done_callback(lambda _: send(end))
    try:
        while (item := await items.get()) is not end:
            yield item
        yield working.result()
    finally:
        working.cancel()
        await finishing(asyncio.gather(working, return_exceptions=True))


def _check_options(options: Mapping[str, Any], kind: Any, advice: str = "") -> None:
    if unknown := options.keys() - kind.__annotations__.keys():
        raise InputError(f"there is no option {min(unknown)!r}{advice}")


def _statuses(given: Status | Iterable[Status]) -> list[Status]:
    listed = [given] if isinstance(given, str) else list(given)
    if not set(listed) <= set(get_args(Status)):
        raise InputError(f"a run's status is one of {', '.join(get_args(Status))}, not {given!r}")
    return listed
