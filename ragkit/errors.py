"""Every error that a user can cause is a RagkitError whose message names the cause."""

from collections.abc import Collection
from itertools import islice
from typing import Any

_MAX_LISTED = 20


class RagkitError(Exception):
    """The base of all ragkit errors."""


class InputError(RagkitError, ValueError):
    """An argument, record, vector or metadata value cannot be used."""


class FilterError(InputError):
    """A filter is malformed, or past a limit."""


class FilterSyntaxError(FilterError):
    """A filter's text cannot be parsed. `position` is the offset of the fault in `text`."""

    def __init__(self, problem: str, text: str, position: int) -> None:
        super().__init__(problem, text, position)
        self.text = text
        self.position = position

    def __str__(self) -> str:
        before = self.text[max(0, self.position - 40) : self.position]
        after = self.text[self.position : self.position + 40]
        return f"filter syntax error at column {self.position + 1}: {self.args[0]}: {before}>>>{after}"


class ReadError(RagkitError):
    """A file cannot be read as a document."""


class EmbedderError(RagkitError):
    """An embedder cannot be loaded, misbehaves, or is not the one that the store was built with."""


class StoreError(RagkitError):
    """A store cannot be opened, read or written."""


class StorageError(StoreError):
    """The database of runs, history and usage cannot be opened, read or written."""


class WorkflowError(RagkitError):
    """A workflow is wired wrongly, or a run cannot start or go on."""


class BusyError(WorkflowError):
    """Another worker has the run, or another turn has the session."""


class ModelError(RagkitError):
    """A language model cannot be reached, refuses the request, or gives no usable answer."""


class ChannelError(RagkitError):
    """A stream's events cannot be sent or received."""


class DecisionError(InputError):
    """There is no such call or turn to resume. Nothing was changed."""


class ApprovalRequired(RagkitError):
    """`structured` has no object to return yet, since a tool call waits for a decision."""

    def __init__(self, state: Any) -> None:
        super().__init__(state)
        self.state = state

    def __str__(self) -> str:
        return "a tool call needs approval: see .state.pending, then resume(decisions, output=...)"


def some_of(items: Collection[object]) -> str:
    """The first of them, for a message."""
    return ", ".join(map(str, islice(items, _MAX_LISTED))) + ", ..." * (len(items) > _MAX_LISTED)
