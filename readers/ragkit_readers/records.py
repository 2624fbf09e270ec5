"""Records as documents: the fields that the user names are the text, and the others are metadata."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from ragkit import Document, ReadError
from ragkit.metadata import Metadata


def has_fields(wanted: str | Sequence[str], present: Collection[str]) -> bool:
    return {name.strip().casefold() for name in _listed(wanted)} <= {
        name.strip().casefold() for name in present
    }


def find_fields(wanted: str | Sequence[str], present: Collection[str], path: Path) -> list[str]:
    """Each wanted field as the file spells it."""
    folded = {name.strip().casefold(): name for name in present} | {name: name for name in present}
    found = []
    for name in _listed(wanted):
        if (spelling := folded.get(name) or folded.get(name.strip().casefold())) is None:
            raise ReadError(f"{path.name} has no field {name!r}; it has {', '.join(present)[:500] or 'none'}")
        found.append(spelling)
    return found


def _listed(wanted: str | Sequence[str]) -> list[str]:
    return list(map(str, wanted if isinstance(wanted, (list, tuple)) else [wanted]))


def record_document(path: Path, row: int, texts: Iterable[str], metadata: Metadata) -> Document:
    fields = {name: value for name, value in metadata.items() if value is not None}
    return Document(str(path), "\n\n".join(filter(None, texts)), {"row": row, **fields}, headings=False)
