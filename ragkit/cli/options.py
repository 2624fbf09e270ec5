"""Options that several commands take."""

import json
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from ragkit.errors import InputError
from ragkit.filters import Filter, every, parse_restriction
from ragkit.index.layout import check_metadata
from ragkit.index.steps import MMR, AdaptiveThreshold, Neighbours, PerSource, Rerank, Step, Threshold
from ragkit.metadata import scalar_problem

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
EmbedderName = Annotated[
    str | None,
    typer.Option(
        "--embedder",
        help="minilm, minilm:fp32, openai:MODEL, ollama:MODEL, python:MODULE:NAME, or a model of "
        "sentence-transformers.",
    ),
]
WithRerank = Annotated[
    bool, typer.Option("--rerank", help="With a cross-encoder; needs sentence-transformers.")
]
Diversity = Annotated[float | None, typer.Option(help="Prefer hits unlike each other (MMR): 0 to 1.")]
MinCosine = Annotated[
    str | None, typer.Option(metavar="NUMBER|auto", help="Drop hits whose cosine with the query is lower.")
]
MaxPerSource = Annotated[int | None, typer.Option("--per-source", help="At most so many hits of one source.")]
WithNeighbours = Annotated[int | None, typer.Option("--neighbours", help="Add so many chunks on each side.")]
Meta = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Metadata; replaces what was given before.")
]
Wheres = Annotated[
    list[str] | None,
    typer.Option(help="A filter, such as: page <= 20 and type == 'pdf'. All given must match."),
]


def steps_of(
    rerank: bool,
    diversity: float | None,
    min_cosine: str | None,
    per_source: int | None,
    neighbours: int | None,
) -> list[Step]:
    steps: list[Step] = []
    if min_cosine is not None:
        try:
            steps.append(AdaptiveThreshold() if min_cosine == "auto" else Threshold(float(min_cosine)))
        except ValueError:
            raise InputError(
                f"--min-cosine takes a number from -1 to 1, or auto, not {min_cosine!r}"
            ) from None
    if per_source is not None:
        steps.append(PerSource(per_source))
    if rerank:
        steps.append(Rerank())
    if diversity is not None:
        steps.append(MMR(diversity))
    if neighbours:
        steps.append(Neighbours(neighbours))
    return steps


def filter_of(texts: list[str] | None) -> Filter | None:
    return every(map(_filter, texts or []))


def _filter(text: str) -> Filter | None:
    """The text spelling, or the dict spelling as JSON. An unset shell variable must not widen the search."""
    try:
        return parse_restriction(orjson.loads(text) if text.lstrip().startswith("{") else text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"--where starts with '{{' but is not JSON: {error}") from None


def metadata_of(pairs: list[str] | None, option: str = "--meta") -> dict[str, Any] | None:
    """A key that is given several times gets the list of its values."""
    if not pairs:
        return None
    values: dict[str, list[Any]] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise InputError(f"{option} takes key=value, not {pair!r}")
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
