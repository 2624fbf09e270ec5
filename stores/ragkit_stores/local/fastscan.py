"""Score lists of rows by their 4-bit codes, with FAISS's fast scan."""

import threading
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.interning import ranges

_BLOCK = 32  # rows that FAISS interleaves
_RESERVOIR_ON_ONE_THREAD = 111
_LISTS_PER_STEP = 256

_pointer: Any = faiss.swig_ptr


class PackedLists:
    """List i is `rows[bounds[i]:bounds[i + 1]]`. Its codes are copied side by side when it is first scanned.

    Scanning them there is some fifty times quicker than fetching each row's vector from where it lies.
    """

    def __init__(self, codebook: Vectors, codes: NDArray[np.uint8], rows: Rows, bounds: Rows) -> None:
        self._codes, self._rows, self._bounds = codes, rows, bounds
        self.sizes = np.diff(bounds)
        self.packed_rows = 0
        self._packed = np.zeros(len(self.sizes), bool)
        self._lock = threading.Lock()
        parts, _, width = codebook.shape
        self._dimension = parts * width
        self._flat: Any = faiss.IndexPQ(self._dimension, parts, 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(codebook.ravel(), self._flat.pq.centroids)
        # The lists are always chosen by the caller, so the coarse quantizer stays empty.
        index: Any = faiss.IndexIVFPQFastScan(
            faiss.IndexFlatIP(self._dimension), self._dimension, len(self.sizes), parts, 4, faiss.METRIC_INNER_PRODUCT
        )
        faiss.copy_array_to_vector(codebook.ravel(), index.pq.centroids)
        index.by_residual, index.is_trained, index.implem = False, True, _RESERVOIR_ON_ONE_THREAD
        self._index, self._flat.is_trained = index, True
        self._no_bias = np.zeros(len(self.sizes), np.float32)

    def scan(self, query: Vectors, lists: Rows, allowed: Bitmap | None, depth: int) -> tuple[Rows, Vectors]:
        """The best `depth` allowed rows of those lists by their approximate scores, best first."""
        if self.packed_rows < len(self._rows) and not self._packed[lists].all():
            self._pack(lists)
        if len(query) < self._dimension:
            query = np.concatenate([query, np.zeros(self._dimension - len(query), np.float32)])
        options = faiss.SearchParametersIVF()
        options.nprobe = len(lists)
        if allowed is not None:
            options.sel = selector = faiss.IDSelectorBitmap(len(allowed), _pointer(allowed))  # noqa: F841 (kept alive)
        scores, rows = np.empty(depth, np.float32), np.empty(depth, np.int64)
        self._index.search_preassigned_c(
            1, _pointer(query), depth, _pointer(lists), _pointer(self._no_bias), _pointer(scores), _pointer(rows), False, options
        )
        if rows[-1] < 0:
            found = rows >= 0
            return rows[found], scores[found]
        return rows, scores

    def _pack(self, lists: Rows) -> None:
        with self._lock:
            missing = lists[~self._packed[lists]]
            for step in range(0, len(missing), _LISTS_PER_STEP):
                self._pack_together(missing[step : step + _LISTS_PER_STEP])

    def _pack_together(self, lists: Rows) -> None:
        sizes = self.sizes[lists]
        padded = -(-sizes // _BLOCK) * _BLOCK
        rows = self._rows.take(ranges(self._bounds[lists], padded), mode="clip").astype(np.int64)
        self._flat.add_sa_codes(self._codes.take(rows, axis=0))
        blocks = faiss.IndexPQFastScan(self._flat, _BLOCK)
        codes = faiss.rev_swig_ptr(blocks.codes.get(), blocks.codes.size()).reshape(len(rows), -1)
        starts = (padded.cumsum() - padded).tolist()
        for number, start, size in zip(lists.tolist(), starts, sizes.tolist(), strict=True):
            self._index.invlists.add_entries(number, size, _pointer(rows[start:]), _pointer(codes[start:]))
            self._packed[number] = True
        self._flat.reset()
        self.packed_rows += int(sizes.sum())
