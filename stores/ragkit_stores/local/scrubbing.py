"""A segment's arrays with nothing left of its deleted rows. That is far quicker than building it again."""

import numpy as np
from numpy.typing import NDArray

from ragkit_stores.local import bitmaps
from ragkit_stores.local.bitmaps import Bitmap, Rows
from ragkit_stores.local.cachefile import Arrays


def scrubbed(arrays: Arrays, alive: Bitmap) -> Arrays:
    """The rows keep their numbers, and are empty."""
    deleted = ~bitmaps.holds(alive, np.arange(len(arrays["seqs"])))
    clean = arrays | {"alive": alive}
    for name in arrays.keys() & {"vectors", "codes", "lengths"}:
        clean[name] = arrays[name].copy()
        clean[name][deleted] = 0
    clean["total_length"] = clean["lengths"].sum(dtype=np.int64, keepdims=True)

    sizes = np.diff(arrays["payload_bounds"])
    clean["payloads"] = arrays["payloads"][np.repeat(~deleted, sizes)]
    clean["payload_bounds"] = _running(sizes * ~deleted)

    for kind, names, payload in (
        ("term", "term_hashes", "term_counts"),
        ("column", "column_names", "column_keys"),
    ):
        kept = ~deleted[arrays[f"{kind}_rows"]]
        moved_to = _running(kept)
        places = arrays[f"{kind}_places"].copy()
        places[:, :2] = moved_to[places[:, :2]]
        in_use = places[:, 0] < places[:, 1]
        clean |= {f"{kind}_rows": arrays[f"{kind}_rows"][kept], payload: arrays[payload][kept]}
        clean |= {f"{kind}_places": places[in_use], names: arrays[names][in_use]}
    clean["column_bounds"] = np.unique(moved_to[arrays["column_bounds"]])
    return clean


def _running(counts: Rows | NDArray[np.bool_]) -> Rows:
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
