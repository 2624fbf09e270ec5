"""Cut documents into chunks that fit the embedder, along headings, paragraphs and sentences."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import pairwise
from operator import itemgetter
from typing import NamedTuple, Protocol

from ragkit.counts import check_count
from ragkit.documents import Chunk, Document
from ragkit.embedders import Embedder, MiniLM
from ragkit.errors import InputError

_STRUCTURE = re.compile(
    r"""^[ ]{0,12}+ (?:(?:[-*+]|\d+[.)])[ ]+)? (?P<fence>`{3,}+(?=[^`\n]*$)|~{3,}+(?=[ ]*\w)|~~~(?=\r?$)) .*
      | ^\#{1,6} [ \t]+ (?P<marked>\S.*)
      | ^(?P<over>([=\-~^*\#"+])\4{2,}+[ \t\r]*\n[ ]*)?
         (?P<underlined>(?![-*+>|]\s)\S.{0,200}+) \n (?P<rule>([=\-~^*\#"+])\7{2,}+) [ \t\r]*$""",
    re.MULTILINE | re.VERBOSE,
)
# Where a text may be cut, best first. Each match ends where the next piece starts.
_BREAKS = [
    # What is indented, such as a function's body, stays together. Blank lines before it match as `uncut`,
    # since a pattern that failed there would be tried again from each of them.
    re.compile(r"\n(?:[ \t\r]*+\n)++(?:(?=\S)|(?P<uncut>))"),
    re.compile(r"\n[ \t\r]*+\n\s*+"),
    re.compile(r"^\|.*+\n|\n(?=\|)", re.MULTILINE),  # a table's rows
    re.compile(
        r"""[.!?…؟।]["'”’)\]]*+\s++(?![a-z])|[。！？]\s*+|\n[ \t]*+(?=[-*+•|] |\d{1,3}[.)] )| (?=\| \S+: )"""
    ),
    re.compile(r"\n\s*+"),
    re.compile(r"\s++"),
]
_SENTENCES = 3
# Tokenizers read a very long word as one unknown token, so length in characters is bounded too.
_MAX_CHARACTERS_PER_TOKEN = 32
_MAX_HEADING = 200


class Chunker(Protocol):
    def split(self, document: Document) -> Iterable[Chunk]: ...


class _Piece(NamedTuple):
    start: int
    end: int
    next_break: int


class TextChunker:
    """Chunks of at most `max_tokens`, by default all that the embedder reads. None crosses a heading.

    An Index supplies its own embedder; on its own, the chunker uses `embedder` or the default one.
    """

    version = 2  # raised when the same text would be cut differently, so that indexes catch up

    def __init__(self, max_tokens: int | None = None, *, embedder: Embedder | None = None) -> None:
        self.max_tokens = None if max_tokens is None else check_count("max_tokens", max_tokens, least=1)
        self.embedder = embedder or MiniLM()

    def split(self, document: Document) -> Iterator[Chunk]:
        text = document.text
        limit = min(self.max_tokens or self.embedder.max_tokens, self.embedder.max_tokens)
        for start, end, heading in _sections(document):
            for first, last in self._pack(text, start, end, limit):
                if stripped := (raw := text[first:last]).strip():
                    first += len(raw) - len(raw.lstrip())
                    yield Chunk(stripped, first, first + len(stripped), heading)

    def _pack(self, text: str, start: int, end: int, limit: int) -> Iterator[tuple[int, int]]:
        """Fill each chunk with whole pieces, and open a piece up only if it must be."""
        count = self.embedder.count_tokens
        markers = count("")
        room = limit - markers

        @cache
        def cost(first: int, last: int) -> int:
            floor = (last - first) // _MAX_CHARACTERS_PER_TOKEN
            return floor if floor > room else max(floor, count(text[first:last].strip()) - markers)

        pending = [_Piece(start, end, 0)]
        while pending:
            taken: list[_Piece] = []
            used = 0
            while pending:
                piece = pending.pop()
                tokens = cost(piece.start, piece.end)
                if used + tokens <= room:
                    taken.append(piece)
                    used += tokens
                # A heading or a short lead-in stays with the first sentences that follow it.
                elif tokens > room or (used < room // 4 and _is_divisible(text, piece)):
                    pending += reversed(_open(text, piece, limit))
                else:
                    pending.append(piece)
                    break
            # A whole can have more tokens than its pieces.
            while len(taken) > 1 and cost(taken[0].start, taken[-1].end) > room:
                pending.append(taken.pop())
            yield taken[0].start, taken[-1].end


def fitted(chunker: Chunker, embedder: Embedder) -> Callable[[Document], Iterable[Chunk]]:
    """`chunker.split`, such that no chunk is longer than `embedder` reads."""
    if isinstance(chunker, TextChunker):
        chunker = copy.copy(chunker)
        chunker.embedder = embedder
        if type(chunker) is TextChunker:
            return chunker.split

    def split(document: Document) -> Iterator[Chunk]:
        for chunk in chunker.split(document):
            if embedder.count_tokens(chunk.text) <= embedder.max_tokens:
                yield chunk
                continue
            for part in TextChunker(embedder=embedder).split(Document("", chunk.text, headings=False)):
                yield Chunk(part.text, chunk.start + part.start, chunk.start + part.end, chunk.heading)

    return split


def _is_divisible(text: str, piece: _Piece) -> bool:
    """Into something no smaller than sentences or rows."""
    return piece.next_break < _SENTENCES or (piece.next_break == _SENTENCES and text[piece.start] != "|")


def _open(text: str, piece: _Piece, limit: int) -> list[_Piece]:
    start, end, level = piece
    if level < len(_BREAKS):
        breaks = _BREAKS[level].finditer(text, start, end)
        cuts = [found.end() for found in breaks if found.end() < end and found.lastgroup != "uncut"]
    elif end - start > 1:
        cuts = [(start + end) // 2]
    else:
        raise InputError(f"chunks of {limit} tokens are too small to hold even {text[start:end]!r}")
    return [_Piece(first, last, level + 1) for first, last in pairwise([start, *cuts, end])]


def _sections(document: Document) -> Iterator[tuple[int, int, str | None]]:
    """Each section's span and heading. A heading with nothing under it joins the next section."""
    text, start, body, heading = document.text, 0, 0, None
    listed = [(at, at + len(title) * text.startswith(title, at), title) for at, title in document.outline]
    for first, last, title in sorted(
        [*listed, *(_headings(text) if document.headings else ())], key=itemgetter(0)
    ):
        if text[body:first].strip():
            yield start, first, heading
            start = first
        body, heading = last, title[:_MAX_HEADING]
    yield start, len(text), heading


def _headings(text: str) -> Iterator[tuple[int, int, str]]:
    """Markdown's and reStructuredText's headings, outside fenced code and front matter."""
    front_matter = re.match(r"---\r?\n[\w-]+:.{0,20000}?\n---", text, re.DOTALL)
    position = front_matter.end() if front_matter else 0
    never_closed = set()
    while found := _STRUCTURE.search(text, position):
        position = found.end()
        if found["marked"]:
            title = found["marked"].rstrip()
            bare = title.rstrip("#")
            yield found.start(), position, bare.rstrip() if bare.endswith(" ") else title
        elif fence := found["fence"]:
            if fence not in never_closed:
                closer = re.compile(rf"^[ ]*+{fence}{fence[0]}*+[ \t\r]*$", re.MULTILINE)
                if closing := closer.search(text, position):
                    position = closing.end()
                else:
                    never_closed.add(fence)
        elif _is_title(text, found):
            yield found.start(), position, found["underlined"].strip()


def _is_title(text: str, found: re.Match[str]) -> bool:
    """An underlined line is a title if it starts its paragraph and has words."""
    start = found.start()
    line_above = text[text.rfind("\n", 0, max(0, start - 1)) + 1 : start]
    return not line_above.strip() and any(map(str.isalnum, found["underlined"]))
