"""The default embedder: all-MiniLM-L6-v2 on ONNX Runtime."""

import hashlib
import os
import threading
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ragkit.embedders.base import Kind, check_texts
from ragkit.errors import EmbedderError, InputError
from ragkit.threads import in_parallel, loaded_once, usable_cores


class _Weights(NamedTuple):
    file: str
    sha256: str


REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that vectors stay comparable with stored ones, and a cached file needs no network call.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS = {
    "int8": _Weights(
        "onnx/model_quantized.onnx", "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
    ),
    "fp32": _Weights("onnx/model.onnx", "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"),
}
WEIGHTS_LOCATION = "weights"  # what the graphs call that file
# int8 scales its activations by the range of the whole batch, so a text has to run alone for its vector to be
# its own. That costs nothing, since each core runs a text of its own.
TOKENS_PER_BATCH = {"int8": 0, "fp32": 512}


def graph_path(weights: str) -> Path:
    """A leaner graph than the published one, over the same weights. tools/minilm_graphs.py writes it."""
    return Path(__file__).with_name(f"minilm-{weights}.onnx")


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
        if weights not in WEIGHTS:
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
        vectors = np.zeros((len(texts), self.dimension), np.float32)
        if not windows:
            return vectors
        batches = list(self._batches([tokens for _, tokens in windows]))
        session = self._session if len(batches) > 1 or self.threads == 1 else self._session_for_one
        sums = in_parallel([partial(self._sums, session, batch) for batch in batches], self.threads)
        np.add.at(vectors, [row for row, _ in windows], np.concatenate(sums))
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _batches(self, longest_first: list[list[int]]) -> Iterator[list[list[int]]]:
        for length, alike in groupby(longest_first, len):
            while batch := list(islice(alike, max(1, TOKENS_PER_BATCH[self.weights] // length))):
                yield batch

    def _sums(self, session: Any, batch: list[list[int]]) -> Any:
        with self._cores:
            return session.run(None, {"tokens": np.array(batch, np.int64)})[0]

    @loaded_once
    def _cores(self) -> threading.Semaphore:
        """A server's hundred callers take turns. At once they would be no faster, and need more memory."""
        _with_threads.add(self)
        return threading.Semaphore(self.threads)

    def _windows(self, text: str) -> list[list[int]]:
        first, *body, last = self._tokenizer.encode(text).ids
        room = self.max_tokens - 2
        return [[first, *body[start : start + room], last] for start in range(0, len(body) or 1, room)]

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
        weights = self._weights()
        options.add_external_initializers_from_files_in_memory([WEIGHTS_LOCATION], [weights], [len(weights)])
        return onnxruntime.InferenceSession(
            graph_path(self.weights).read_bytes(),
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion"],  # five times as slow as the two steps that it joins
        )

    def _weights(self) -> bytes:
        """Checked, since the graph goes by offsets, and would make nonsense of another file."""
        file, sha256 = WEIGHTS[self.weights]
        content = (path := Path(self._file(file))).read_bytes()
        if hashlib.sha256(content).hexdigest() != sha256:
            raise EmbedderError(f"{path} is damaged, or is not the file of {REPOSITORY} at {REVISION}")
        return content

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


def _end_threads() -> None:
    for model in list(_with_threads):
        vars(model).pop("_session_for_one", None)
        vars(model).pop("_cores", None)


_with_threads: weakref.WeakSet[MiniLM] = weakref.WeakSet()
if hasattr(os, "register_at_fork"):  # a child would inherit a session without its threads
    os.register_at_fork(before=_end_threads)
