"""The texts and vectors that a benchmark runs on."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from ragkit.errors import InputError
from ragkit.index import Index
from ragkit.index.sources import PathLike, existing
from ragkit.metadata import storable
from ragkit.records import Record, Vectors
from ragkit.store import MAX_DIMENSION, checked_vectors


@dataclass(frozen=True)
class Corpus:
    description: str
    texts: list[str]
    vectors: Vectors

    @classmethod
    def generated(cls, size: int, dimension: int = 384) -> "Corpus":
        """Overlapping clusters in a space of fewer dimensions, plus noise, much as embeddings lie."""
        if size < 1 or not 1 <= dimension <= MAX_DIMENSION:
            raise InputError(f"cannot generate {size:,} vectors of dimension {dimension:,}")
        rng = np.random.default_rng(0)
        latent = min(dimension, 48)
        centres = rng.standard_normal((max(8, size // 400), latent), np.float32)
        basis = rng.standard_normal((latent, dimension), np.float32) / np.float32(latent**0.5)
        vectors = np.empty((size, dimension), np.float32)
        for block in np.array_split(vectors, size // 50_000 + 1):
            points = rng.choice(centres, len(block)) + rng.standard_normal((len(block), latent), np.float32)
            block[:] = points @ basis + 0.5 * rng.standard_normal(block.shape, np.float32)
        words = rng.zipf(1.2, (size, 24)) % 50_000
        texts = [" ".join([f"w{word}" for word in row.tolist()]) for row in words]
        return cls("synthetic", texts, vectors)

    @classmethod
    def load(cls, location: PathLike) -> "Corpus":
        """A .npy file; a folder with vectors.npy and perhaps records.jsonl; or documents to embed."""
        path = existing(location)
        if path.suffix.lower() == ".npy":
            return cls._of_arrays(path, None)
        if (path / "vectors.npy").is_file():
            return cls._of_arrays(path / "vectors.npy", path / "records.jsonl")
        with Index(":memory:") as index:
            index.add(path)
            records = list(index.store.scan(vectors=True))
        return cls(path.name, [r.text for r in records], np.array([r.vector for r in records], np.float32))

    @classmethod
    def _of_arrays(cls, vector_file: Path, text_file: Path | None) -> "Corpus":
        try:
            vectors = np.atleast_1d(np.lib.format.open_memmap(vector_file, "r"))
        except (ValueError, EOFError) as error:
            raise InputError(f"{vector_file} is not a NumPy array of numbers: {error}") from error
        texts = _texts(text_file) if text_file and text_file.is_file() else [""] * len(vectors)
        checked = checked_vectors(vectors, [Record(f"row {row}") for row in range(len(texts))])
        return cls(vector_file.parent.name if text_file else vector_file.name, texts, checked)


def _texts(path: Path) -> list[str]:
    texts = []
    with path.open(encoding="utf-8-sig", errors="replace") as lines:
        for number, line in enumerate(lines, 1):
            try:
                texts += [storable(orjson.loads(line)["text"])] if line.strip() else []
            except (ValueError, KeyError, TypeError, AttributeError):
                raise InputError(
                    f'{path}, line {number}: expected UTF-8 JSON such as {{"text": "..."}}'
                ) from None
    return texts
