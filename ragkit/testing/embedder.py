"""An embedder for tests: instant, and with nothing to download."""

import re
import zlib
from collections.abc import Sequence

import numpy as np

from ragkit.embedders.base import Kind
from ragkit.records import Vectors


class WordEmbedder:
    """A bag of hashed words, so texts are near if they share words."""

    name = "words"
    dimension = 64
    max_tokens = 40

    def count_tokens(self, text: str) -> int:
        return len(text.split()) + 2

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> Vectors:
        vectors = np.full((len(texts), self.dimension), 0.01, np.float32)
        for row, text in enumerate(texts):
            for word in re.findall(r"\w+", text.lower()):
                vectors[row, zlib.crc32(word.encode()) % self.dimension] += 1
        return vectors
