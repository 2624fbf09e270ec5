"""The base of the stores that run on another engine: settings, retries, errors and vectors' lengths."""

import importlib.util
import random
import secrets
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, ParamSpec, Self, TypeVar

import numpy as np

from ragkit import Hit, InputError, RagkitError, Record, Settings, Store, StoreError
from ragkit.metadata import decode
from ragkit.records import Vectors
from ragkit.store import Batch, check_dimension
from ragkit_stores.server.address import Address

Arguments = ParamSpec("Arguments")
T = TypeVar("T")

PATIENCE = 15.0  # seconds of retries: enough for a server to restart
PATIENCE_AT_OPEN = 1.0  # a server that was never there is more likely a wrong address
MAX_REQUEST_BYTES = 24_000_000  # Qdrant takes 32 MiB, and Chroma 40


class ServerStore(Store):
    """A subclass keeps a few notes by name beside its records, of which the first writer's stand."""

    engine: ClassVar[str]

    def __init__(self, address: Address, *, create: bool = True) -> None:
        self.address = address
        self._secret: str | None = None
        self._closed, self._patience = False, PATIENCE_AT_OPEN
        self._notes: dict[str, Any] = {}
        try:
            self._call(self._connect)
            self._patience = PATIENCE
            if (found := self._note("format")) is None:
                if not create:
                    raise StoreError(f"there is no store at {address}")
                self._call(self._create)
                found = self._note_once("format", self.format)
            if found > self.format:
                raise StoreError(
                    f"the store at {address} has format {found}, which is newer than this ragkit's "
                    f"{self.format}: upgrade ragkit"
                )
        except BaseException:
            self.close()
            raise

    @classmethod
    def address_of(cls, location: str) -> Address:
        return Address.parse(location, collection_in_path=True)

    @classmethod
    def open(cls, location: str, *, create: bool = True) -> Self:
        return cls(cls.address_of(location), create=create)

    @classmethod
    def scratch(cls, location: str) -> AbstractContextManager[str]:
        return cls._scratch(location)

    @classmethod
    @contextmanager
    def _scratch(cls, location: str) -> Iterator[str]:
        address = cls.address_of(location).beside(f"scratch-{secrets.token_hex(8)}")
        cls(address).close()
        try:
            yield f"{location}{'&' if '?' in location else '?'}collection={address.collection}"
        finally:
            with cls(address) as store:
                store._call(store._drop)

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None:
        """Also after `_connect` has failed."""

    @abstractmethod
    def _create(self) -> None:
        """Make room for the notes. Others may be doing so too."""

    @abstractmethod
    def _drop(self) -> None: ...

    @abstractmethod
    def _read_note(self, name: str) -> Any:
        """None if there is no such note, or no store."""

    @abstractmethod
    def _add_note(self, name: str, value: Any) -> None:
        """Unless there is one."""

    @abstractmethod
    def _may_pass(self, error: Exception) -> bool:
        """Whether the same request may succeed later."""

    def _describe(self, error: Exception) -> str:
        return str(error) or type(error).__name__

    def _call(
        self, work: Callable[Arguments, T], *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> T:
        """Run a request, which must be safe to repeat."""
        deadline, pause = None, 0.05
        while not self._closed:
            try:
                return work(*arguments, **options)
            except RagkitError:
                raise
            except Exception as error:
                deadline = deadline or time.monotonic() + self._patience
                if not self._may_pass(error) or time.monotonic() + pause > deadline:
                    cause = self.address.redacted(" ".join(self._describe(error).split()), self._secret)
                    # Not chained, since a client's own error may hold the password.
                    raise StoreError(f"{self.engine} at {self.address} failed: {cause[:600]}") from None
                pause = max(pause, min(getattr(error, "retry_after_s", 0), self._patience))
            time.sleep(pause * random.uniform(1, 1.5))
            pause = min(2 * pause, 2.0)
        raise StoreError(f"the store at {self.address} is closed")

    def _note(self, name: str) -> Any:
        if self._closed or self._notes.get(name) is None:
            self._notes[name] = self._call(self._read_note, name)
        return self._notes[name]

    def _note_once(self, name: str, value: Any) -> Any:
        if self._note(name) is None:
            self._call(self._add_note, name, value)
        return self._note(name)

    @property
    def settings(self) -> Settings:
        return Settings(self.format, **self._note("settings") or {})

    def claim(self, settings: Settings) -> Settings:
        self._note_once(
            "settings", {name: value for name, value in vars(settings).items() if name != "format"}
        )
        return self.settings

    def _check_query(self, vector: Vectors) -> None:
        check_dimension(len(vector), self._note("dimension"))

    def _directions(self, batch: Batch) -> tuple[Vectors, list[float]]:
        """The batch's vectors at length 1, and their lengths. The first batch fixes the dimension."""
        dimension = batch.vectors.shape[1]
        check_dimension(dimension, self._note_once("dimension", dimension))
        lengths = np.linalg.norm(batch.vectors, axis=1, keepdims=True)
        return batch.vectors / lengths, lengths.ravel().tolist()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._disconnect()


def record_of(id: str, text: str, encoded: str, length: float, direction: Any = None) -> Record:
    vector = None if direction is None else np.asarray(direction, np.float32) * np.float32(length)
    return Record(id, text, decode(encoded), vector)


def cosine_hit(id: str, text: str, encoded: str, score: float) -> Hit:
    return Hit(id, text, decode(encoded), max(-1.0, min(score, 1.0)))


def requests_of(records: Sequence[Record], sizes: Sequence[int], most: int) -> list[slice]:
    """The records in runs that each fit one request."""
    runs, start, total = [], 0, 0
    for row, size in enumerate(sizes):
        if size > MAX_REQUEST_BYTES:
            raise InputError(
                f"record {records[row].id!r} is larger than a request's {MAX_REQUEST_BYTES:,} bytes"
            )
        if total + size > MAX_REQUEST_BYTES or row - start == most:
            runs.append(slice(start, row))
            start, total = row, 0
        total += size
    return [*runs, slice(start, len(sizes))]


def require(store: str, *, modules: Sequence[str], install: str) -> None:
    if not all(map(importlib.util.find_spec, modules)):
        raise StoreError(f"the {store} store needs: pip install {install}")
