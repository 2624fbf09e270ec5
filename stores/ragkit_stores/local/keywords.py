"""BM25 over inverted lists. Its statistics come from the records that match the filter, and no others.

So a tenant's scores reveal nothing of other tenants, and do not depend on how segments are cut.
"""

from array import array
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ragkit.analysis import query_terms, word_terms, words
from ragkit_stores.bm25 import rarity, saturated
from ragkit_stores.keys import hashed
from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.interning import Expander
from ragkit_stores.local.ranking import Scored, top

ROW_BITS, _COUNT_BITS = 22, 8


class KeywordsBuilder:
    def __init__(self) -> None:
        self._terms: dict[str, int] = {}
        self._expander = Expander(self._expand, width=1, remember=400_000)
        # Term, row and count in one integer, so that one sort in place orders them.
        self._postings = array("q")
        self._lengths: list[Rows] = []

    def add(self, first_row: int, texts: Sequence[str]) -> None:
        rows, terms = self._expander.entries(map(words, texts))
        self._lengths.append(np.bincount(rows, minlength=len(texts)).astype(np.int32))
        pairs, counts = np.unique(terms[:, 0] << ROW_BITS | rows + first_row, return_counts=True)
        self._postings.frombytes((pairs << _COUNT_BITS | counts.clip(max=(1 << _COUNT_BITS) - 1)).tobytes())

    def _expand(self, word: bytes) -> list[int]:
        terms = self._terms
        return [terms.setdefault(term, len(terms)) for term in word_terms(word.decode())]

    def finish(self) -> Arrays:
        del self._expander  # it refers back here, and the cycle would hold all this until a full collection
        postings = np.frombuffer(self._postings, np.int64)
        postings.sort()
        bounds = postings.searchsorted(np.arange(len(self._terms) + 1) << (ROW_BITS + _COUNT_BITS))
        hashes = np.fromiter(map(hashed, self._terms), np.int64)
        order = hashes.argsort()
        counts = postings.astype(np.uint8)
        postings >>= _COUNT_BITS
        postings &= (1 << ROW_BITS) - 1
        lengths = np.concatenate(self._lengths)
        return {
            "term_hashes": hashes[order],
            "term_places": np.stack([bounds[:-1], bounds[1:]], axis=1)[order],
            "term_rows": postings.astype(np.int32),
            "term_counts": counts,
            "lengths": lengths,
            "total_length": lengths.sum(dtype=np.int64, keepdims=True),
        }


class Keywords:
    def __init__(self, arrays: Arrays) -> None:
        self._hashes, self._places = arrays["term_hashes"], arrays["term_places"]
        self._rows, self._counts = arrays["term_rows"], arrays["term_counts"]
        self.lengths, self._total_length = arrays["lengths"], int(arrays["total_length"][0])

    def postings(self, terms: list[int], allowed: Bitmap | None) -> tuple[int, int, list[tuple[Rows, Rows]]]:
        """Of the allowed rows: how many, their total length, and for each term its rows and counts."""
        size, total_length, few = len(self.lengths), self._total_length, None
        if allowed is not None:
            size = bitmaps.count(allowed)
            if size <= len(self.lengths) // 2:
                few = bitmaps.rows(allowed).astype(np.int32)
                total_length = int(self.lengths.take(few).sum())
            else:
                others = bitmaps.rows(~allowed)[: len(self.lengths) - size]
                total_length -= int(self.lengths.take(others).sum())
        found = []
        for term, at in zip(terms, self._hashes.searchsorted(terms).tolist(), strict=True):
            known = at < len(self._hashes) and self._hashes[at] == term
            place = slice(*self._places[at].tolist()) if known else slice(0)
            rows, counts = self._rows[place], self._counts[place]
            if few is not None and len(few) * 16 < len(rows):
                nearest = rows.searchsorted(few).clip(max=len(rows) - 1)
                kept = nearest[rows[nearest] == few]
                rows, counts = rows[kept], counts[kept]
            elif allowed is not None and known:
                (kept,) = bitmaps.holds(allowed, rows).nonzero()
                rows, counts = rows[kept], counts[kept]
            found.append((rows, counts))
        return size, total_length, found


def rank(query: str, k: int, parts: Sequence[tuple[Keywords, Bitmap | None]]) -> list[Scored]:
    """For each segment, its best `k` allowed rows and their scores."""
    repeats = Counter(map(hashed, query_terms(query)))
    found = [keywords.postings(list(repeats), allowed) for keywords, allowed in parts]
    size, total_length = sum(part[0] for part in found), sum(part[1] for part in found)
    weights = []
    for number, repeat in enumerate(repeats.values()):
        holding = sum(len(postings[number][0]) for _, _, postings in found)
        weights.append(repeat * rarity(holding, size))
    return [
        _best(postings, weights, keywords.lengths, size / max(total_length, 1), k)
        for (keywords, _), (_, _, postings) in zip(parts, found, strict=True)
    ]


def _best(
    postings: list[tuple[Rows, Rows]], weights: list[float], lengths: Rows, per_length: float, k: int
) -> Scored:
    sizes = [len(rows) for rows, _ in postings]
    if not sum(sizes):
        return []
    rows, counts = (np.concatenate(column) for column in zip(*postings, strict=True))
    scores = np.repeat(weights, sizes) * saturated(counts, per_length * lengths.take(rows))
    # The rows are a few sorted runs, which a stable sort merges in about linear time.
    order = rows.argsort(kind="stable")
    rows = rows.take(order)
    (firsts,) = np.diff(rows, prepend=-1).nonzero()
    return top(rows.take(firsts), np.add.reduceat(scores.take(order), firsts), k)
