"""Records with metadata, queries under each shape of filter, and their exact answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from ragkit.bench.corpus import Corpus
from ragkit.errors import InputError
from ragkit.filters import F, Filter, every
from ragkit.records import Record, Vectors

PRICES, TENANTS, TAGS, TOPICS, SUBTOPICS = 1_000_000, 500, 100, 4, 40
BATCH = 5_000
MIN_SIZE = 100


@dataclass(frozen=True)
class Conditions:
    """A filter as plain values, so that building it is timed and any engine's syntax can be made from it."""

    equal: tuple[str, str] | None = None
    unequal: tuple[str, str] | None = None
    price: tuple[int, int] | None = None
    tags: list[str] | None = None

    def filter(self) -> Filter | None:
        parts = []
        if self.equal:
            parts.append(F(self.equal[0]) == self.equal[1])
        if self.unequal:
            parts.append(F(self.unequal[0]) != self.unequal[1])
        if self.price:
            parts += [F("price") >= self.price[0], F("price") < self.price[1]]
        if self.tags:
            parts.append(F("tags").any_of(self.tags))
        return every(parts)


@dataclass(frozen=True)
class Query:
    vector: Vectors
    text: str
    conditions: Conditions
    best: frozenset[int]
    """The exact top k, and whatever ties with the last of them."""
    expected: int


@dataclass(frozen=True)
class Workload:
    """The records wait in `folder`, so that a process which only searches does not hold them."""

    description: str
    folder: Path
    size: int
    dimension: int
    k: int
    shapes: dict[str, list[Query]]

    @classmethod
    def prepare(cls, corpus: Corpus, folder: Path, k: int = 10, queries: int = 300) -> "Workload":
        """Hold some vectors out as queries, and give the rest metadata. Topics are their clusters."""
        if len(corpus.texts) < MIN_SIZE:
            raise InputError(
                f"a benchmark needs {MIN_SIZE} vectors, and {corpus.description} has {len(corpus.texts)}"
            )
        rng = np.random.default_rng(0)
        vectors = corpus.vectors / np.linalg.norm(corpus.vectors, axis=1, keepdims=True)
        order = rng.permutation(len(vectors))
        held_out = order[: min(queries, len(vectors) // 10)]
        kept = np.sort(order[len(held_out) :])
        fields = {
            "topic": _clusters(vectors, TOPICS, rng),
            "subtopic": _clusters(vectors, SUBTOPICS, rng),
            "tenant": rng.integers(TENANTS, size=len(vectors)),
            "price": rng.integers(PRICES, size=len(vectors)),
            "tags": (
                rng.integers(TAGS, size=(len(vectors), 1)) + rng.integers(1, 30, (len(vectors), 3)).cumsum(1)
            )
            % TAGS,
        }
        own_topics, asked = fields["topic"][held_out], vectors[held_out]
        fields, vectors = {name: values[kept] for name, values in fields.items()}, vectors[kept]
        np.save(folder / "vectors.npy", vectors)
        with (folder / "records.jsonl").open("wb") as file:
            for row, source_row in enumerate(kept):
                file.write(orjson.dumps([corpus.texts[source_row], _metadata(fields, row)]) + b"\n")
        shapes: dict[str, list[Query]] = {}
        for vector, row, own_topic in zip(asked, held_out, own_topics, strict=True):
            scores, text = vectors @ vector, " ".join(corpus.texts[row].split()[:8])
            for shape, conditions in _conditions(own_topic, rng).items():
                rows = np.flatnonzero(_matches(conditions, fields))
                expected, found = min(k, len(rows)), scores[rows]
                best = rows[found >= np.partition(found, -expected)[-expected] - 1e-6] if expected else rows
                shapes.setdefault(shape, []).append(
                    Query(vector, text, conditions, frozenset(best.tolist()), expected)
                )
        return cls(corpus.description, folder, len(vectors), vectors.shape[1], k, shapes)

    def batches(self) -> Iterator[tuple[list[Record], Vectors]]:
        """The records, whose ids are their row numbers."""
        vectors = np.load(self.folder / "vectors.npy", mmap_mode="r")
        with (self.folder / "records.jsonl").open("rb") as lines:
            for start in range(0, self.size, BATCH):
                rows = range(start, min(start + BATCH, self.size))
                yield (
                    [Record(str(row), *orjson.loads(next(lines))) for row in rows],
                    np.array(vectors[start : rows.stop]),
                )


def _clusters(vectors: Vectors, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    sample = vectors[rng.choice(len(vectors), min(len(vectors), 10_000), replace=False)]
    centres = sample[:count]
    for _ in range(10):
        centres = np.eye(count, dtype=np.float32)[(sample @ centres.T).argmax(1)].T @ sample
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
    return np.asarray((vectors @ centres.T).argmax(1))


def _metadata(fields: dict[str, NDArray[Any]], row: int) -> dict[str, Any]:
    labels = {name: f"t{fields[name][row]}" for name in ("topic", "subtopic", "tenant")}
    return {**labels, "price": int(fields["price"][row]), "tags": [f"t{tag}" for tag in fields["tags"][row]]}


def _conditions(own_topic: int, rng: np.random.Generator) -> dict[str, Conditions]:
    def window(share: float) -> tuple[int, int]:
        low = int(rng.integers(int(PRICES * (1 - share))))
        return low, low + int(PRICES * share)

    def label(count: int) -> str:
        return f"t{rng.integers(count)}"

    return {
        "no filter": Conditions(),
        "range 50%": Conditions(price=window(0.5)),
        "range 10%": Conditions(price=window(0.1)),
        "range 1%": Conditions(price=window(0.01)),
        "tenant": Conditions(equal=("tenant", label(TENANTS))),
        "large topic": Conditions(equal=("topic", label(TOPICS))),
        "small topic": Conditions(equal=("subtopic", label(SUBTOPICS))),
        "topic and range": Conditions(equal=("topic", label(TOPICS)), price=window(0.1)),
        "negation": Conditions(unequal=("topic", f"t{own_topic}")),
        "list membership": Conditions(tags=[f"t{tag}" for tag in rng.choice(TAGS, 2, replace=False)]),
    }


def _matches(conditions: Conditions, fields: dict[str, NDArray[Any]]) -> NDArray[np.bool_]:
    """Computed apart from any store's filters, so that a wrong filter shows as lost recall."""
    mask = np.ones(len(fields["price"]), bool)
    if conditions.equal:
        mask &= fields[conditions.equal[0]] == int(conditions.equal[1][1:])
    if conditions.unequal:
        mask &= fields[conditions.unequal[0]] != int(conditions.unequal[1][1:])
    if conditions.price:
        mask &= (fields["price"] >= conditions.price[0]) & (fields["price"] < conditions.price[1])
    if conditions.tags:
        mask &= np.logical_or.reduce(
            [column == int(tag[1:]) for tag in conditions.tags for column in fields["tags"].T]
        )
    return mask
