"""Markdown."""

from dataclasses import dataclass

from ragkit_readers.text import TextReader


@dataclass(frozen=True)
class MarkdownReader(TextReader):
    """Keeps Markdown as it is written, since the chunker follows its headings and code fences."""

    extensions: tuple[str, ...] = ("md", "markdown", "mdx")
