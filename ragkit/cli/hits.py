"""Hits for people to read: the file, the page and the part of the passage that matches."""

import shutil
import textwrap
from pathlib import Path

import typer

from ragkit.analysis import query_terms, word_terms
from ragkit.cli.terminal import line
from ragkit.index import Passage
from ragkit.metadata import Metadata

_EXCERPT_WORDS = 60
_WORDS_BEFORE_MATCH = 8


def print_hits(hits: list[Passage], query: str) -> None:
    wanted = set(query_terms(query))
    width = min(shutil.get_terminal_size().columns, 110)
    for rank, hit in enumerate(hits, 1):
        name, *place = place_of(hit.source, hit.metadata)
        title = typer.style(f"{rank}. {line(name)}", bold=True)
        score = typer.style(f"{hit.score:.2f}", dim=True)
        typer.echo(f"{', '.join([title, *map(line, place)])}  {score}")
        for row in textwrap.wrap(line(_excerpt(hit.text, wanted)), width - 3, break_on_hyphens=False):
            words = (
                typer.style(w, fg="yellow") if wanted.intersection(word_terms(w)) else w for w in row.split()
            )
            typer.echo("   " + " ".join(words))
        typer.echo()


def place_of(source: str, metadata: Metadata) -> list[str]:
    numbers = [f"{key} {metadata[key]}" for key in ("page", "row") if metadata.get(key) is not None]
    return [shortened(source), *numbers, *([str(metadata["heading"])] if metadata.get("heading") else [])]


def shortened(source: str) -> str:
    """A path below the working directory, without that part."""
    path = Path(source)
    return str(path.relative_to(Path.cwd())) if path.is_relative_to(Path.cwd()) else source


def _excerpt(text: str, wanted: set[str]) -> str:
    """The stretch of the text that holds the most of the query's terms."""
    words = text.split()
    found = [wanted.intersection(word_terms(word)) for word in words]
    last = max(0, len(words) - _EXCERPT_WORDS)
    starts = [0] + [min(last, max(0, at - _WORDS_BEFORE_MATCH)) for at, terms in enumerate(found) if terms]
    start = max(starts, key=lambda at: len(set().union(*found[at : at + _EXCERPT_WORDS])))
    return " ".join(["..."] * (start > 0) + words[start : start + _EXCERPT_WORDS] + ["..."] * (start < last))
