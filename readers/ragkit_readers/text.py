"""Plain text, and the base of the formats that are text."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ragkit import Document
from ragkit_readers.files import read_text


@dataclass(frozen=True)
class TextReader:
    """Reads a file whole. The encoding is detected unless one is given."""

    encoding: str | None = None
    max_bytes: int = 100_000_000
    extensions: tuple[str, ...] = ("txt", "text")
    version = 2

    def read(self, path: str | Path) -> Iterator[Document]:
        path = Path(path).resolve()
        yield from self.documents(path, read_text(path, self.encoding, self.max_bytes))

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        yield Document(str(path), self.convert(text))

    def convert(self, text: str) -> str:
        """The readable text of the format. A subclass overrides this, or `documents`."""
        return text
