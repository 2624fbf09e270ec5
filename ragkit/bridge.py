"""Between sync and async code.

The sync names all run their coroutines on one loop, in a thread of its own.
"""

import asyncio
import contextvars
import inspect
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from ragkit.errors import RagkitError

__all__ = ["aiterate", "briefly", "call", "finishing", "in_thread", "is_async", "iterate", "wait_for"]

T = TypeVar("T")

_THREADS = 256  # they mostly wait, for tools and databases
_starting = threading.Lock()
_async_originals: WeakKeyDictionary[Any, AsyncGenerator[Any, None]] = WeakKeyDictionary()


class _Caller:
    """A thread that waits for a coroutine, and does its blocking work meanwhile.

    So a sync node or tool runs where its caller does, with that thread's connections and its Ctrl-C.
    """

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self.is_free = True


_waiting: set[_Caller] = set()
_caller: contextvars.ContextVar[_Caller | None] = contextvars.ContextVar("caller", default=None)


def wait_for(coroutine: Coroutine[Any, Any, T], *, lend_thread: bool = True) -> T:
    """Its result. If the wait is interrupted, it is cancelled, and has tidied up before this raises."""
    with _starting:
        loop, thread = _loop()
    if threading.current_thread() is thread:
        coroutine.close()
        raise RagkitError("in async code, await the method whose name starts with a, such as achat or arun")
    caller, context, tasks = _Caller(), contextvars.copy_context(), list[asyncio.Task[T]]()
    caller.is_free = lend_thread
    context.run(_caller.set, caller)

    def start() -> None:
        _waiting.add(caller)
        tasks.append(loop.create_task(coroutine, context=context))
        tasks[0].add_done_callback(finish)

    def finish(_: object) -> None:
        _waiting.discard(caller)
        caller.is_free = False
        caller.jobs.put(None)

    loop.call_soon_threadsafe(start)
    try:
        while job := caller.jobs.get():
            job()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        while not (tasks and tasks[0].done()) and (job := caller.jobs.get()):
            job()
        raise
    return tasks[0].result()


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    """Leaving the loop closes `items`."""
    _async_originals[generator := _iterated(items)] = items
    return generator


async def aiterate(items: Any) -> AsyncGenerator[Any, None]:
    """The items of a sync or async iterable, which is closed at the end."""
    # A thread that waits for the next item cannot be cancelled, but what it waits for can.
    if inspect.isgenerator(items) and inspect.getgeneratorstate(items) == inspect.GEN_CREATED:
        items = _async_originals.get(items, items)
    try:
        if isinstance(items, AsyncIterable):
            async for item in items:
                yield item
        elif isinstance(items, (list, tuple)):  # which never wait
            for item in items:
                yield item
        else:
            rest, end = iter(items), object()
            while (item := await in_thread(next, rest, end)) is not end:
                yield item
    finally:
        if hasattr(items, "aclose"):
            await items.aclose()
        elif hasattr(items, "close"):
            await in_thread(items.close)


def _iterated(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    async def step() -> list[T]:
        async for item in items:
            return [item]
        return []

    try:
        while found := wait_for(step(), lend_thread=False):  # this thread has the items to look after
            yield found[0]
    finally:
        if threading.current_thread() is _loop()[1]:  # the garbage collector may close it anywhere
            _loop()[0].create_task(items.aclose())
        elif not sys.is_finalizing():
            wait_for(items.aclose())


async def in_thread(function: Callable[..., T], /, *arguments: Any, **keywords: Any) -> T:
    """A thread cannot be stopped, so if this is cancelled, it waits for `function` before it raises."""
    context = contextvars.copy_context()

    def work() -> T:
        try:
            return context.run(function, *arguments, **keywords)
        except StopIteration as error:  # a future cannot hold this one, and would never finish
            raise RuntimeError("a function raised StopIteration") from error

    caller = _caller.get()
    if caller is None or not caller.is_free or asyncio.get_running_loop() is not _loop()[0]:
        return await finishing(asyncio.wrap_future(_pool().submit(work)))
    result: asyncio.Future[T] = (loop := _loop()[0]).create_future()

    def job() -> None:
        try:
            loop.call_soon_threadsafe(result.set_result, work())
        except (KeyboardInterrupt, SystemExit):
            loop.call_soon_threadsafe(result.cancel)
            raise
        except BaseException as error:
            loop.call_soon_threadsafe(result.set_exception, error)

    caller.is_free = False
    caller.jobs.put(job)
    try:
        return await finishing(result)
    finally:
        caller.is_free = True


async def briefly(function: Callable[..., T], /, *arguments: Any) -> T:
    """`in_thread` for a short transaction of ragkit's own.

    While one sync caller has the loop to itself, nobody gains by a change of thread, which takes as long.
    """
    if len(_waiting) == 1 and _caller.get() in _waiting and asyncio.get_running_loop() is _loop()[0]:
        return function(*arguments)
    return await in_thread(function, *arguments)


async def finishing(work: "asyncio.Future[T] | Coroutine[Any, Any, T]") -> T:
    """Await `work` to its end, and only then give way to a cancellation."""
    future = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        while not future.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([future])
        if not future.cancelled():
            future.exception()  # or asyncio would log that nobody looked at it
        raise


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


async def call(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a user's function, sync or async, without blocking the loop."""
    if is_async(function):
        return await function(*arguments, **keywords)
    result = await in_thread(function, *arguments, **keywords)
    return await result if inspect.isawaitable(result) else result


@cache
def _loop() -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    def serve() -> None:
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # the task that raised it reports it to its caller
                loop.run_forever()

    loop, thread = asyncio.new_event_loop(), threading.Thread(target=serve, name="ragkit", daemon=True)
    thread.start()
    return loop, thread


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_THREADS, "ragkit")


if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_loop.cache_clear)
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_waiting.clear)
