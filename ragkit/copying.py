"""Move an index or a memory to another store."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ragkit.chunking import TextChunker
from ragkit.documents import Document
from ragkit.embedders import Embedder, EmbedderLike, as_embedder, describe, identity, is_same
from ragkit.errors import StoreError
from ragkit.events import RecordsCopied, emit
from ragkit.records import Record, Vectors
from ragkit.space import embed
from ragkit.store import Location, Settings, Store, open_store

_STEP = 1000


@dataclass(frozen=True)
class Copied:
    written: int
    unchanged: int
    """The target had them already."""
    only_in_target: int = 0
    """Such as what was deleted from the source after an earlier copy."""


def copy(
    source: Location | Store, target: Location | Store, *, embedder: EmbedderLike | None = None
) -> Copied:
    """Write every record of `source` to `target`. If it is cut short, the same call goes on where it stopped.

    With an `embedder`, the stored text is embedded again. Records that only the target has stay.
    """
    model = None if embedder is None else as_embedder(embedder)
    with ExitStack() as stack:
        origin, destination = (
            place if isinstance(place, Store) else stack.enter_context(open_store(place, create=create))
            for place, create in ((source, False), (target, True))
        )
        _claim(destination, origin.settings, model)
        written, unchanged, total = 0, 0, origin.count()
        for page in _pages(origin.scan(vectors=model is None)):
            held = {
                record.id: record
                for record in destination.get([each.id for each in page], vectors=model is None)
            }
            if wanted := [record for record in page if not _is_same(record, held.get(record.id))]:
                vectors = (
                    np.array([record.vector for record in wanted])
                    if model is None
                    else _embedded(wanted, model)
                )
                destination.upsert(wanted, vectors)
            written, unchanged = written + len(wanted), unchanged + len(page) - len(wanted)
            emit(RecordsCopied(written + unchanged, total))
        destination.optimize()
        return Copied(written, unchanged, max(0, destination.count() - written - unchanged))


def _claim(target: Store, settings: Settings, model: Embedder | None) -> None:
    wanted = replace(settings, format=target.format, embedder=identity(model) if model else settings.embedder)
    found = target.settings
    if found == Settings(target.format) != wanted:
        if target.count():
            raise StoreError("the target holds records whose embedder is unknown: copy to a new store")
        found = target.claim(wanted)
    if replace(found, embedder=wanted.embedder) != wanted or not is_same(found.embedder, wanted.embedder):
        raise StoreError(f"the target is {_described(found)}, but the copy would be {_described(wanted)}")


def _described(settings: Settings) -> str:
    return f"of kind {settings.kind or 'none'} with the embedder {describe(settings.embedder)}"


def _pages(records: Iterator[Record]) -> Iterator[list[Record]]:
    while page := list(islice(records, _STEP)):
        yield page


def _is_same(record: Record, held: Record | None) -> bool:
    if held is None or (record.text, repr(record.metadata)) != (held.text, repr(held.metadata)):
        return False
    if record.vector is None or held.vector is None:
        return True
    # A store may keep a vector as its direction and its length.
    return record.vector.shape == held.vector.shape and np.allclose(record.vector, held.vector, 1e-5, 0)


def _embedded(records: list[Record], model: Embedder) -> Vectors:
    """A text that is too long for the new model is the mean of its parts, so none of it is cut."""
    chunker = TextChunker(embedder=model)
    parts = [
        [chunk.text for chunk in chunker.split(Document(record.id, record.text, headings=False))] or ["."]
        for record in records
    ]
    vectors = embed(model, [text for texts in parts for text in texts], "passage")
    sizes = np.array(list(map(len, parts)))
    means: Vectors = np.add.reduceat(vectors, sizes.cumsum() - sizes) / sizes[:, None]
    return means
