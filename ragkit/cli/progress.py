"""A progress bar, driven by events."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ragkit.events import ChunksEmbedded, Event, IndexingStarted, RecordsCopied, SourceDone, listening


@contextmanager
def progress_bar(
    title: str = "Indexing", unit: str = "files, {task.fields[chunks]:,} chunks embedded"
) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = (title, BarColumn(), MofNCompleteColumn(), unit)
    bar = Progress(*columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True)
    task = bar.add_task("", total=None, chunks=0)

    def show(event: Event) -> None:
        if isinstance(event, IndexingStarted):
            bar.update(task, total=event.total, completed=0)
        elif isinstance(event, ChunksEmbedded):
            bar.update(task, chunks=bar.tasks[0].fields["chunks"] + event.count)
        elif isinstance(event, RecordsCopied):
            bar.update(task, total=event.total, completed=event.done)
        elif isinstance(event, SourceDone) and event.outcome != "removed":
            bar.advance(task)

    with bar, listening(Event, show):
        yield
