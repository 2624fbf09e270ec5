"""The default embedder: all-MiniLM-L6-v2 on ONNX Runtime."""

import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from ragkit.embedders.base import Kind, check_texts
from ragkit.errors import EmbedderError, InputError
from ragkit.threads import in_parallel, loaded_once, usable_cores

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that vectors stay comparable with stored ones and a cached file needs no network call.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHT_FILES = {"int8": "onnx/model_quantized.onnx", "fp32": "onnx/model.onnx"}
# The int8 graph scales its activations by the range of the whole batch, so a text has to run alone
# for its vector to be its own. That costs nothing, since each core runs a text of its own.
TOKENS_PER_BATCH = {"int8": 0, "fp32": 512}


class MiniLM:
    """all-MiniLM-L6-v2, downloaded on first use or read from `folder`, a copy of its repository."""

    name = "all-MiniLM-L6-v2"
    dimension = 384
    max_tokens = 256

    def __init__(
        self,
        weights: Literal["int8", "fp32"] = "int8",
        *,
        folder: str | os.PathLike[str] | None = None,
        threads: int | None = None,
    ) -> None:
        if weights not in WEIGHT_FILES:
            raise InputError(f"weights must be 'int8' or 'fp32', not {weights!r}")
        self.weights = weights
        self.folder = folder
        self.threads = threads or usable_cores()

    def count_tokens(self, text: str) -> int:
        """The length of `text` as the model sees it, with its start and end markers."""
        return len(self._tokenizer.encode(text))

    def embed(self, texts: Sequence[str], kind: Kind = "passage") -> NDArray[np.float32]:
        """Unit vectors. A text past `max_tokens` is read in windows and averaged, never cut."""
        texts = check_texts(texts)
        windows = [(row, window) for row, text in enumerate(texts) for window in self._windows(text)]
        windows.sort(key=lambda item: -len(item[1]))
        batches = list(self._batches([tokens for _, tokens in windows]))
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        if not batches:
            return vectors
        session = self._session if len(batches) > 1 or self.threads == 1 else self._session_for_one
        sums = in_parallel([partial(self._run, session, batch) for batch in batches], self.threads)
        np.add.at(vectors, [row for row, _ in windows], np.concatenate(sums))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _run(self, session: Any, batch: list[list[int]]) -> NDArray[np.float32]:
        with self._cores:
            return _token_sums(session, batch)

    @loaded_once
    def _cores(self) -> threading.Semaphore:
        """A server's hundred callers take turns. At once they would be no faster, and need more memory."""
        _with_threads.add(self)
        return threading.Semaphore(self.threads)

    def _windows(self, text: str) -> list[list[int]]:
        first, *body, last = self._tokenizer.encode(text).ids
        room = self.max_tokens - 2
        return [[first, *body[start : start + room], last] for start in range(0, len(body) or 1, room)]

    def _batches(self, longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
        start = 0
        while start < len(longest_first):
            size = max(1, TOKENS_PER_BATCH[self.weights] // len(longest_first[start]))
            yield longest_first[start : start + size]
            start += size

    @loaded_once
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer: Any = Tokenizer.from_file(self._file("tokenizer.json"))
        if hasattr(tokenizer, "compile"):
            tokenizer.truncation = tokenizer.padding = None
            return tokenizer.compile()
        # transformers holds tokenizers below 1.0, and many users have both installed.
        tokenizer.no_truncation()
        tokenizer.no_padding()
        return tokenizer

    @loaded_once
    def _session(self) -> Any:
        return self._load(1)  # one text a core is faster than all cores on one text

    @loaded_once
    def _session_for_one(self) -> Any:
        """A query or a single turn leaves the other cores idle. Its vector is the same to the bit."""
        _with_threads.add(self)
        return self._load(2)

    def _load(self, threads: int) -> Any:
        # Its official builds report to Microsoft unless this is set before they load.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_mem_pattern = False  # plans are made per input shape, and shapes rarely repeat
        path = self._file(WEIGHT_FILES[self.weights])
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def _file(self, name: str) -> str:
        if self.folder is not None:
            if not (path := Path(self.folder, name)).is_file():
                raise EmbedderError(f"{path} is missing: the folder must be a copy of {REPOSITORY}")
            return str(path)
        from huggingface_hub.constants import HF_HUB_CACHE

        # The cache's layout is documented, and the library's own lookup takes a tenth of a second to import.
        cached = Path(HF_HUB_CACHE, f"models--{REPOSITORY.replace('/', '--')}", "snapshots", REVISION, name)
        if cached.is_file():
            return str(cached)
        from huggingface_hub import hf_hub_download

        try:
            return hf_hub_download(REPOSITORY, name, revision=REVISION)
        except Exception as error:
            raise EmbedderError(
                f"cannot download {name} of {REPOSITORY} from Hugging Face: {error}"
            ) from error


def _token_sums(session: Any, batch: list[list[int]]) -> NDArray[np.float32]:
    tokens = np.zeros((len(batch), len(batch[0])), np.int64)
    mask = np.zeros_like(tokens)
    for row, ids in enumerate(batch):
        tokens[row, : len(ids)] = ids
        mask[row, : len(ids)] = 1
    inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}
    (states,) = session.run(None, inputs)
    return np.stack([states[row, : len(ids)].sum(axis=0) for row, ids in enumerate(batch)])


def _end_threads() -> None:
    for model in list(_with_threads):
        vars(model).pop("_session_for_one", None)
        vars(model).pop("_cores", None)


_with_threads: weakref.WeakSet[MiniLM] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # a child would inherit a session without its threads
    os.register_at_fork(before=_end_threads)
