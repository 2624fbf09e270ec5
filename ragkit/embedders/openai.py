"""OpenAI's embedding models, and those of any endpoint with the same API."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ragkit.embedders.base import Kind, check_texts, usual_prefixes
from ragkit.endpoints import failing_as, is_openai, openai_arguments
from ragkit.errors import EmbedderError, InputError
from ragkit.loading import library
from ragkit.tokens import estimate_tokens

_MAX_INPUTS, _MAX_REQUEST_TOKENS, _MAX_INPUT_TOKENS = 2048, 300_000, 8192  # OpenAI's limits


class OpenAIEmbedder:
    """`base_url` and `api_key` default to OPENAI_BASE_URL and OPENAI_API_KEY.

    The SDK retries a request that timed out, was rate-limited or met a server error, and honours Retry-After.
    """

    def __init__(
        self,
        name: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        dimensions: int | None = None,
        max_tokens: int | None = None,
        query_prefix: str | None = None,
        passage_prefix: str | None = None,
        batch_size: int = 96,
        max_retries: int = 6,
        http_client: Any = None,
    ) -> None:
        # The smallest models in common use read 256 tokens.
        self.name, self.max_tokens = name, max_tokens or (512 if name.startswith("text-embedding-") else 256)
        if not 0 < batch_size <= _MAX_INPUTS or not 0 < self.max_tokens <= _MAX_INPUT_TOKENS:
            raise InputError(f"batch_size may be 1 to {_MAX_INPUTS}, and max_tokens 1 to {_MAX_INPUT_TOKENS}")
        self.query_prefix, self.passage_prefix = usual_prefixes(name, query_prefix, passage_prefix)
        self.ragkit_library = "openai" if is_openai(base_url) else "openai-compatible"
        self.ragkit_options = {"dimensions": dimensions, "max_tokens": max_tokens}
        self._batch_size = min(batch_size, _MAX_REQUEST_TOKENS // self.max_tokens)
        self._connection = openai_arguments(base_url, api_key)
        self._connection |= {"max_retries": max_retries, "http_client": http_client}

    @cached_property
    def dimension(self) -> int:
        return len(self._request(["dimension"])[0])

    def count_tokens(self, text: str) -> int:
        """An estimate on the high side, since the API has no tokenizer."""
        return estimate_tokens(self.passage_prefix + text)

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> NDArray[np.float32]:
        prefix = self.query_prefix if kind == "query" else self.passage_prefix
        inputs = [prefix + text or " " for text in check_texts(texts)]  # the API refuses an empty one
        batches = (
            inputs[start : start + self._batch_size] for start in range(0, len(inputs), self._batch_size)
        )
        rows = [row for batch in batches for row in self._request(batch)]
        return np.array(rows, np.float32) if rows else np.empty((0, self.dimension), np.float32)

    def _request(self, inputs: list[str]) -> list[list[float]]:
        size = {"dimensions": dimensions} if (dimensions := self.ragkit_options["dimensions"]) else {}
        with failing_as(EmbedderError, self.name):
            data = self._client.embeddings.create(model=self.name, input=inputs, **size).data
        if len(data) != len(inputs):
            raise EmbedderError(f"the model {self.name} gave {len(data)} vectors for {len(inputs)} texts")
        return [item.embedding for item in sorted(data, key=lambda item: item.index or 0)]

    @cached_property
    def _client(self) -> Any:
        return library("openai", EmbedderError).OpenAI(**self._connection)
