"""Plain text, and the decoding that every text format shares."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ragkit import Document, ReadError
from ragkit.reader import check_size

_LOOK_LIKE_ASCII = ("hz", "utf-7")


@dataclass(frozen=True)
class TextReader:
    """Reads a file whole. The encoding is detected unless one is given."""

    encoding: str | None = None
    max_bytes: int = 100_000_000
    extensions: tuple[str, ...] = ("txt", "text", "rst")

    def read(self, path: str | Path) -> Iterator[Document]:
        from chardet import detect

        path = Path(path).resolve()
        check_size(path, self.max_bytes)
        data = path.read_bytes()
        # Not charset-normalizer, which takes about one valid UTF-8 file in a hundred for something else.
        encoding = (
            self.encoding
            or detect(
                data, max_bytes=len(data) + 1, prefer_superset=True, exclude_encodings=_LOOK_LIKE_ASCII
            )["encoding"]
        )
        try:
            text = data.decode(encoding or "utf-8")
        except (UnicodeError, LookupError) as error:
            raise ReadError(f"{path.name} is not text: {error}") from error
        text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff").replace("\0", ""))
        yield Document(str(path), self.convert(text))

    def convert(self, text: str) -> str:
        """The readable text of the format. A subclass overrides this."""
        return text
