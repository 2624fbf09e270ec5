"""The Reader protocol, and the readers that are installed."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from ragkit.documents import Document
from ragkit.errors import InputError, ReadError

__all__ = ["Reader", "Readers", "by_extension", "check_size", "file_type"]


class Reader(Protocol):
    """Turns a file into documents. Its `extensions` attribute, such as ("md",), says which files."""

    def read(self, path: Path) -> Iterable[Document]: ...


Readers = Sequence[Reader] | Mapping[str, Reader]


def file_type(path: Path) -> str:
    """The lower-case extension, with no dot."""
    return path.suffix[1:].lower()


def check_size(path: Path, max_bytes: int) -> None:
    if not isinstance(max_bytes, int | float):
        raise InputError(f"max_bytes must be a number of bytes, not {max_bytes!r}")
    if (size := path.stat().st_size) > max_bytes:
        raise ReadError(f"{path.name} is too large: {size:,} bytes, and the limit is {max_bytes:,}")


def by_extension(preferred: Readers | None = None) -> dict[str, Reader]:
    """A reader for each extension: the installed plug-ins, overridden by `preferred`."""
    from importlib.metadata import entry_points

    # ragkit's own come first, so that a plug-in which the user installed takes over their extensions.
    plugins = sorted(
        entry_points(group="ragkit.readers"), key=lambda p: not p.module.startswith("ragkit_readers.")
    )
    if not isinstance(preferred, Sequence | Mapping | None):
        raise InputError(f"readers must be a list or a dict of readers, not {preferred!r}")
    pairs = _pairs([plugin.load()() for plugin in plugins])
    pairs += preferred.items() if isinstance(preferred, Mapping) else _pairs(preferred or [])
    return {extension.lower().removeprefix("."): reader for extension, reader in pairs}


def _pairs(readers: Iterable[Reader]) -> list[tuple[str, Reader]]:
    pairs = []
    for reader in readers:
        extensions = getattr(reader, "extensions", None)
        if extensions is None or isinstance(extensions, str) or isinstance(reader, type):
            raise InputError(
                f"{reader!r} must be a reader instance with `extensions`, such as ('csv',); "
                "or pass readers={'csv': reader}"
            )
        pairs += [(extension, reader) for extension in extensions]
    return pairs
