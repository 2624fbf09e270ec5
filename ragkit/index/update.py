"""Bring sources up to date in a store: compare, read, chunk, embed, replace."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

from ragkit import metadata
from ragkit.documents import Chunk, Document
from ragkit.errors import EmbedderError, RagkitError, StoreError
from ragkit.events import Outcome
from ragkit.index.layout import NO_METADATA, OWN, SOURCE, check_copies, digest, in_namespace, records_of
from ragkit.index.report import Report
from ragkit.index.sources import Source
from ragkit.index.vectors import VectorSupply
from ragkit.records import Record
from ragkit.store import Store

SOURCES_PER_LOOKUP = 128
MIN_WRITE, MAX_WRITE = 64, 4096


@dataclass
class _Stored:
    """What the store holds of one source. After an interrupted write, that may be of two versions."""

    given: str
    options: str | None
    chunks: int = 0
    states: set[tuple[str, str | None, int]] = field(default_factory=set)

    def is_whole(self, version: str) -> bool:
        return len(self.states) == 1 and next(iter(self.states))[::2] == (version, self.chunks)


@dataclass
class _Change:
    source: Source
    given: str
    records: list[Record]
    outcome: Outcome


@dataclass
class Update:
    """One run of `Index.add`. `given` is the JSON of the metadata to apply, or None to keep each source's."""

    store: Store
    namespace: str | None
    split: Callable[[Document], Iterable[Chunk]]
    chunker_fingerprint: str
    supply: VectorSupply
    given: str | None
    report: Report

    def run(self, sources: Iterable[Source]) -> None:
        """A batch is written once the next has been read, so that reading and writing overlap embedding."""
        previous: list[_Change] = []
        for batch in self._batches(sources):
            self.supply.save(
                SOURCE.any_of(change.source.name for change in batch if change.outcome != "added")
            )
            self.supply.order(_records(batch))
            if previous:
                self._write(previous)
            previous = batch
        if previous:
            self._write(previous)

    def _batches(self, sources: Iterable[Source]) -> Iterator[list[_Change]]:
        pending: list[_Change] = []
        chunks = written = 0
        for source, stored in self._with_stored(iter(sources)):
            try:
                change = self._compare(source, stored)
            except Exception as error:
                self._fail(source.name, error)
                continue
            if change is not None:
                pending.append(change)
                chunks += len(change.records) or 1
            # Fewer writes mean fewer merges of the store's indexes. A kill loses a small share of the work.
            if chunks >= min(max(MIN_WRITE, written // 3), MAX_WRITE):
                yield pending
                pending, chunks, written = [], 0, written + chunks
        if pending:
            yield pending

    def _with_stored(self, sources: Iterator[Source]) -> Iterator[tuple[Source, _Stored | None]]:
        while group := list(islice(sources, SOURCES_PER_LOOKUP)):
            found: dict[str, _Stored] = {}
            where = in_namespace(self.namespace) & SOURCE.any_of(source.name for source in group)
            for record in self.store.scan(where):
                own = record.metadata[OWN]
                stored = found.setdefault(own["source"], _Stored(own["given"], own.get("options")))
                stored.chunks += 1
                stored.states.add((own["version"], own["modified"], own["chunks"]))
            yield from ((source, found.get(source.name)) for source in group)

    def _given(self, stored: _Stored | None) -> str:
        return self.given or (stored.given if stored else NO_METADATA)

    def _compare(self, source: Source, stored: _Stored | None) -> _Change | None:
        source = source.keeping(metadata.decode(stored.options) if stored and stored.options else {})
        given, facts = self._given(stored), source.facts()
        version = digest(source.fingerprint(), self.chunker_fingerprint, given)
        same = stored is not None and stored.is_whole(version)
        if stored and same and (version, facts.get("modified"), stored.chunks) in stored.states:
            self.report.note(source.name, "unchanged")
            return None
        documents = source.documents(metadata.decode(given))
        pieces = [(chunk, document.metadata) for document in documents for chunk in self._chunks(document)]
        if not pieces and not stored:
            self.report.note(source.name, "skipped", "has no text")
            return None
        state = {"namespace": self.namespace, "version": version, "given": given, **source.state()}
        records = records_of(source.name, facts, state, pieces)
        # A file that was only touched is written again for its `modified`, but is not news.
        return _Change(source, given, records, "unchanged" if same else "updated" if stored else "added")

    def _chunks(self, document: Document) -> list[Chunk]:
        chunks = self.split(replace(document, text=metadata.storable(document.text)))
        kept = [chunk for chunk in chunks if chunk.text.strip()]
        check_copies(document.metadata, len(kept))
        return kept

    def _write(self, changes: list[_Change]) -> None:
        records = _records(changes)
        try:
            vectors = self.supply.vectors(records)
            if not (overtaken := self._overtaken(changes)):
                names = [change.source.name for change in changes]
                self.store.replace(in_namespace(self.namespace) & SOURCE.any_of(names), records, vectors)
        except (EmbedderError, StoreError):
            raise
        except Exception as error:
            if len(changes) == 1:
                self._fail(changes[0].source.name, error)
                return
            for change in changes:  # find whose fault it is, and let the rest through
                self._write([change])
            return
        if overtaken:
            self.run(change.source for change in changes)
            return
        self.supply.release(records)
        for change in changes:
            self.report.note(change.source.name, change.outcome)

    def _overtaken(self, changes: list[_Change]) -> bool:
        """Whether metadata that was to be kept has been changed by someone else while these were embedded."""
        now = self._with_stored(change.source for change in changes)
        return self.given is None and any(
            change.given != self._given(stored) for change, (_, stored) in zip(changes, now, strict=True)
        )

    def _fail(self, name: str, error: Exception) -> None:
        """Plug-ins may raise anything. Only a model that cannot be loaded stops the run."""
        if isinstance(error, EmbedderError):
            raise error
        cause = str(error) if isinstance(error, RagkitError) else f"{type(error).__name__}: {error}"
        self.report.note(name, "failed", cause)


def _records(changes: list[_Change]) -> list[Record]:
    return [record for change in changes for record in change.records]
