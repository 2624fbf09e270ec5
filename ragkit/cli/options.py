"""Options that several commands take."""

import json
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from ragkit.errors import InputError
from ragkit.filters import Filter, every, parse
from ragkit.index.layout import check_metadata
from ragkit.metadata import scalar_problem

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
EmbedderName = Annotated[
    str | None, typer.Option("--embedder", help="minilm, minilm:fp32, or a model of sentence-transformers.")
]
Meta = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Metadata; replaces what was given before.")
]
Wheres = Annotated[
    list[str] | None,
    typer.Option(help="A filter, such as: page <= 20 and type == 'pdf'. All given must match."),
]


def filter_of(texts: list[str] | None) -> Filter | None:
    return every(map(_filter, texts or []))


def _filter(text: str) -> Filter:
    """The text spelling, or the dict spelling as JSON."""
    try:
        where = parse(orjson.loads(text) if text.lstrip().startswith("{") else text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"--where starts with '{{' but is not JSON: {error}") from None
    if where is None:  # most often an unset shell variable, which must not widen the search
        raise InputError("--where is empty")
    return where


def metadata_of(pairs: list[str] | None) -> dict[str, Any] | None:
    """A key that is given several times gets the list of its values."""
    if not pairs:
        return None
    values: dict[str, list[Any]] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise InputError(f"--meta takes key=value, not {pair!r}")
        values.setdefault(key, []).append(_typed(text))
    metadata = {key: listed[0] if len(listed) == 1 else listed for key, listed in values.items()}
    check_metadata(metadata)
    return metadata


def _typed(text: str) -> Any:
    """JSON, unless reading it so would lose something: 007, 1.10 and a 20-digit id stay strings."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, (str, list, dict)) or (json.dumps(value) == text and not scalar_problem(value)):
            return value
    return text
