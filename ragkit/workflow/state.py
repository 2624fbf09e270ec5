"""A run's state: as a node sees it, and as the caller gets it."""

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

from ragkit.errors import InputError, WorkflowError
from ragkit.plain_json import checked, dumps, loads
from ragkit.storage.runs import Status

_DELETED: Any = object()

Values = dict[str, str | list[str]]
"""The JSON of each key's value. A list that has grown is held as pieces of what is between its brackets."""
Changes = dict[str, str | list[str] | None]
"""The JSON of each key's new value, or pieces to append to it, or None if it is deleted."""


def text_of(held: str | list[str]) -> str:
    return held if isinstance(held, str) else f"[{','.join(held)}]"


def apply_changes(values: Values, changes: Changes) -> None:
    for key, change in changes.items():
        if change is None:
            values.pop(key, None)
        elif isinstance(change, str):
            values[key] = change
        elif isinstance(held := values.get(key, "[]"), list):
            held.extend(change)
        else:
            values[key] = [*filter(None, [held[1:-1]]), *change]


class State(dict[str, Any]):
    """The run's values, and how far it has got."""

    def __init__(
        self,
        values: Mapping[str, Any],
        workflow_id: str,
        status: Status,
        requests: dict[str, Any],
        result: Any,
    ) -> None:
        super().__init__(values)
        self.workflow_id, self.status = workflow_id, status
        self.requests = requests
        """What each waiting interrupt asks, by its id."""
        self.result = result
        """That of the Stop event."""

    @property
    def interrupted(self) -> bool:
        return bool(self.requests)

    @property
    def request(self) -> Any:
        """The first of `requests`, or None."""
        return next(iter(self.requests.values()), None)

    def __repr__(self) -> str:
        return f"State({super().__repr__()}, status={self.status!r}, workflow_id={self.workflow_id!r})"


class Draft(MutableMapping[str, Any]):
    """One step's own copy of the state.

    A value is copied when first used, so a step costs only what it uses.
    """

    def __init__(self, stored: Values) -> None:
        self._stored = stored
        self._read: dict[str, str | None] = {}
        self._own: dict[str, Any] = {}
        self._unchanging: dict[str, Any] = {}  # what was read and cannot have been changed in place
        self._appended: dict[str, list[str]] = {}  # to lists that were not read

    def __getitem__(self, key: str) -> Any:
        if key not in self._own:
            text = self._read[key] = self._text(key)
            self._own[key] = _DELETED if text is None else loads(text)
            if not isinstance(self._own[key], (list, dict)):
                self._unchanging[key] = self._own[key]
            for item in self._appended.pop(key, ()):
                self.append(key, loads(item))
        if (value := self._own[key]) is _DELETED:
            raise KeyError(key)
        return value

    def __setitem__(self, key: str, value: Any) -> None:
        self._own[_checked_key(key)] = value
        self._appended.pop(key, None)

    def __delitem__(self, key: str) -> None:
        self[key]
        self._own[key] = _DELETED

    def __iter__(self) -> Iterator[str]:
        keys = {**self._stored, **self._own, **self._appended}
        return (key for key in keys if self._own.get(key) is not _DELETED)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return repr(dict(self))

    def append(self, key: str, item: Any) -> None:
        text = checked(f"the item for state[{_checked_key(key)!r}]", item)
        if key not in self._own:
            self._check_stored_list(key)
            self._appended.setdefault(key, []).append(text)
        elif isinstance(items := self.setdefault(key, []), list):
            items.append(loads(text))
        else:
            raise _no_list(key)

    def changes(self) -> Changes:
        """Merged with what other branches have stored since this step read the same keys."""
        changes: Changes = {}
        for key, value in self._own.items():
            if key in self._unchanging and value is self._unchanging[key]:
                continue
            text = None if value is _DELETED else checked(f"state[{key!r}]", value)
            if key in self._read and text == self._read[key]:
                continue
            now = self._text(key)
            if key in self._read and now != self._read[key]:
                base, theirs = (_DELETED if each is None else loads(each) for each in (self._read[key], now))
                text = dumps(_merged(key, base, theirs, value))
            changes[key] = _shortest(now, text)
        for key in self._appended:
            self._check_stored_list(key)
        return changes | self._appended

    def _text(self, key: str) -> str | None:
        return None if (held := self._stored.get(key)) is None else text_of(held)

    def _check_stored_list(self, key: str) -> None:
        if isinstance(held := self._stored.get(key), str) and held[0] != "[":
            raise _no_list(key)


def _checked_key(key: str) -> str:
    if not isinstance(key, str):
        raise InputError(f"the state's keys must be strings, not {key!r}")
    return key


def _no_list(key: str) -> InputError:
    return InputError(f"state[{key!r}] is not a list, so nothing can be appended to it")


def _shortest(now: str | None, text: str | None) -> str | list[str] | None:
    """Of a list that has only grown, what is new."""
    if now and text and now[0] == "[" and text.startswith(f"{now[:-1]},"):
        return [text[len(now) : -1]]
    return text


def _merged(name: str, base: Any, theirs: Any, ours: Any) -> Any:
    """Lists that both have extended, and dicts in which they have changed different keys."""
    if isinstance(theirs, list) and isinstance(ours, list):
        start = base if isinstance(base, list) else []
        if theirs[: len(start)] == start == ours[: len(start)]:
            return theirs + ours[len(start) :]
    if isinstance(theirs, dict) and isinstance(ours, dict):
        merged, before = dict(theirs), base if isinstance(base, dict) else {}
        for key in {**before, **ours}:
            old, other, new = (each.get(key, _DELETED) for each in (before, theirs, ours))
            if new != old:
                merged[key] = new if other == old else _merged(f"{name}.{key}", old, other, new)
        return {key: value for key, value in merged.items() if value is not _DELETED}
    raise WorkflowError(f"two branches changed {name!r} in the state at once: return events, and join them")
