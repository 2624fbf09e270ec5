"""What readers produce and chunkers cut up."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ragkit.metadata import Metadata


@dataclass(frozen=True, slots=True)
class Document:
    """A text and where it came from. The pages or parts of one file share a source."""

    source: str
    text: str
    metadata: Metadata = field(default_factory=dict)
    headings: bool = True
    """Whether `# Title` and underlined lines in the text are headings."""
    outline: Sequence[tuple[int, str]] = ()
    """Headings that the text does not mark, in order, each with the offset where its section starts."""


@dataclass(frozen=True, slots=True)
class Chunk:
    """A piece of a document: `document.text[start:end] == text`."""

    text: str
    start: int
    end: int
    heading: str | None = None
