"""Score lists of rows by their 4-bit codes, with FAISS's fast scan."""

import threading
from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.interning import ranges

_BLOCK = 32  # rows that FAISS interleaves
_RESERVOIR_ON_ONE_THREAD = 111
_ROWS_PER_STEP = 65_536

Candidates = tuple[Rows, list[float]]

_pointer: Any = faiss.swig_ptr


class _Call:
    """The arguments of a scan, kept for reuse: making FAISS's wrappers takes longer than a small scan."""

    def __init__(self, layout: Rows, lists: int, rows: int) -> None:
        self.layout, self.list_count = layout, 0
        self.query, self.lists = np.zeros(len(layout), np.float32), np.zeros(lists, np.int64)
        self.allowed, self.no_bias = bitmaps.full(rows), np.zeros(lists, np.float32)
        self.selector = faiss.IDSelectorBitmap(len(self.allowed), _pointer(self.allowed))
        self.unfiltered, self.filtered = faiss.SearchParametersIVF(), faiss.SearchParametersIVF()
        self.filtered.sel = self.selector
        self.inputs = _pointer(self.query), _pointer(self.lists), _pointer(self.no_bias)
        self.make_room(256)

    def make_room(self, depth: int) -> None:
        self.scores, self.rows = np.empty(depth, np.float32), np.empty(depth, np.int64)
        self.outputs = _pointer(self.scores), _pointer(self.rows)

    def run(self, index: Any, query: Vectors, lists: Rows, allowed: Bitmap | None, depth: int) -> Candidates:
        query.take(self.layout, None, self.query, "clip")
        self.lists[: len(lists)] = lists
        options = self.unfiltered
        if allowed is not None:
            self.allowed[:], options = allowed, self.filtered
        if len(lists) != self.list_count:
            self.list_count = len(lists)
            for each in (self.unfiltered, self.filtered):
                object.__setattr__(each, "nprobe", len(lists))  # past a wrapper that looks for misspellings
        if depth > len(self.rows):
            self.make_room(depth)
        at_query, at_lists, at_bias = self.inputs
        index.search_preassigned_c(1, at_query, depth, at_lists, at_bias, *self.outputs, False, options)
        if self.rows.item(depth - 1) < 0:
            depth = int(np.count_nonzero(self.rows[:depth] >= 0))
        return self.rows[:depth].copy(), self.scores[:depth].tolist()


class PackedLists:
    """List i is `rows[bounds[i]:bounds[i + 1]]`. Its codes are copied side by side when it is first scanned.

    Scanning them there is some fifty times quicker than fetching each row's vector from where it lies.
    """

    def __init__(self, codebook: Vectors, codes: NDArray[np.uint8], rows: Rows, bounds: Rows) -> None:
        self._codes, self._rows, self._bounds = codes, rows, bounds
        self.sizes = np.diff(bounds)
        self.packed_rows = 0
        self._packed: set[int] = set()
        self._lock = threading.Lock()
        parts, _, width = codebook.shape
        # FAISS has quick kernels for parts of 1, 2 or 4 dimensions. What the query has at a zero is ignored.
        padded = 1 << (width - 1).bit_length()
        codebook = np.pad(codebook, ((0, 0), (0, 0), (0, padded - width)))
        self._layout = (np.arange(parts)[:, None] * width + np.arange(padded)).ravel()
        dimension = parts * padded
        self._flat: Any = faiss.IndexPQ(dimension, parts, 4, faiss.METRIC_INNER_PRODUCT)
        faiss.copy_array_to_vector(codebook.ravel(), self._flat.pq.centroids)
        # The lists are always chosen by the caller, so the coarse quantizer stays empty.
        index: Any = faiss.IndexIVFPQFastScan(
            faiss.IndexFlatIP(dimension), dimension, len(self.sizes), parts, 4, faiss.METRIC_INNER_PRODUCT
        )
        faiss.copy_array_to_vector(codebook.ravel(), index.pq.centroids)
        index.by_residual, index.is_trained, index.implem = False, True, _RESERVOIR_ON_ONE_THREAD
        self._index, self._flat.is_trained = index, True
        self._calls: list[_Call] = []

    def scan(self, query: Vectors, lists: Rows, allowed: Bitmap | None, depth: int) -> Candidates:
        """The best `depth` allowed rows of those lists with their approximate scores, best first.

        FAISS never returns a row that has the lowest score that any code could have.
        """
        if len(self._packed) < len(self.sizes) and not self._packed.issuperset(lists.tolist()):
            self._pack(lists)
        try:
            call = self._calls.pop()
        except IndexError:
            call = _Call(self._layout, len(self.sizes), len(self._codes))
        found = call.run(self._index, query, lists, allowed, depth)
        self._calls.append(call)
        return found

    def _pack(self, lists: Rows) -> None:
        with self._lock:
            missing = np.array(sorted(set(lists.tolist()) - self._packed), np.int64)
            steps = self.sizes[missing].cumsum() // _ROWS_PER_STEP
            for step in np.unique(steps):
                self._pack_together(missing[steps == step])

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
            self._packed.add(number)
        self._flat.reset()
        self.packed_rows += int(sizes.sum())
