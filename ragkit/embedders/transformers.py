"""Any model of sentence-transformers, on the GPU if there is one."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragkit.embedders.base import Kind, check_texts, usual_prefixes
from ragkit.errors import EmbedderError
from ragkit.loading import library
from ragkit.threads import loaded_once


class SentenceTransformer:
    """By its name on Hugging Face, or its folder. It uses the model's own prefixes unless given others."""

    ragkit_library = "sentence-transformers"  # recorded, so that a store can load its model again

    def __init__(
        self,
        name: str,
        *,
        device: str | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
        batch_size: int = 32,
    ) -> None:
        self.name, self.device, self.batch_size = name, device, batch_size
        self._given = (query_prefix, passage_prefix)
        self._lock = threading.Lock()  # its tokenizer changes its own settings on each call

    @property
    def dimension(self) -> int:
        return int(self._model.get_embedding_dimension())

    @property
    def max_tokens(self) -> int:
        return int(self._model.max_seq_length)

    @property
    def query_prefix(self) -> str:
        return self._prefixes[0]

    @property
    def passage_prefix(self) -> str:
        return self._prefixes[1]

    def count_tokens(self, text: str) -> int:
        """With the prefix, which takes room too."""
        model, prefixed = self._model, self.passage_prefix + text
        with self._lock:
            return len(model.tokenizer(prefixed, verbose=False)["input_ids"])

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> NDArray[np.float32]:
        texts = check_texts(texts)
        model, prefix = self._model, self.query_prefix if kind == "query" else self.passage_prefix
        with self._lock:
            vectors = model.encode(
                texts,
                prompt=prefix,
                batch_size=self.batch_size,
                normalize_embeddings=True,
                show_progress_bar=False,
            )
        return np.asarray(vectors, np.float32).reshape(len(texts), self.dimension)

    @loaded_once
    def _prefixes(self) -> tuple[str, str]:
        prompts = self._model.prompts
        own = (prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or "")
        return usual_prefixes(self.name, *self._given, own)

    @loaded_once
    def _model(self) -> Any:
        return load("SentenceTransformer", self.name, self.device)


def load(kind: str, name: str, device: str | None) -> Any:
    sentence_transformers = library("sentence_transformers", EmbedderError, f"the model {name}")
    try:
        return getattr(sentence_transformers, kind)(name, device=device)
    except Exception as error:
        raise EmbedderError(f"cannot load the model {name}: {error}") from error
