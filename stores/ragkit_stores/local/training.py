"""Build a large segment's approximate index: compact codes, clusters, and how far a search must reach."""

import faiss
import numpy as np
from numpy.typing import NDArray

from ragkit.records import Vectors
from ragkit_stores.local.bitmaps import Rows
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.probing import FIXED_POINT, first_clusters, shortfall

_BLOCK = 8192
_SAMPLES_PER_CLUSTER = 48
_TRIAL_QUERIES, _TRIAL_K = 256, 10
_TRIAL_RECALL = 0.98  # leaves room for what the codes miss, above a target of 0.95


def train(fixed: NDArray[np.int16]) -> Arrays:
    rng = np.random.default_rng(0)
    size, dimension = fixed.shape

    def sample(count: int) -> Vectors:
        return _floats(fixed[np.sort(rng.choice(size, min(size, count), replace=False))])

    clusters = round(1.2 * size**0.5)
    kmeans = faiss.Kmeans(dimension, clusters, niter=8, spherical=True, min_points_per_centroid=1)
    kmeans.train(sample(clusters * _SAMPLES_PER_CLUSTER))
    # Four bits for every three dimensions. With few dimensions, each needs more.
    width = min(3, 1 + dimension // 96)
    padding = ((0, 0), (0, -dimension % (2 * width)))
    training = np.pad(sample(4096), padding)
    quantizer = faiss.ProductQuantizer(training.shape[1], training.shape[1] // width, 4)
    quantizer.cp.niter = 8
    quantizer.train(training)

    trial_rows = rng.choice(size, _TRIAL_QUERIES, replace=False)
    trials = _floats(fixed[trial_rows])
    nearest = faiss.ResultHeap(_TRIAL_QUERIES, 8 * _TRIAL_K, keep_max=True)
    codes, labels = np.empty((size, quantizer.code_size), np.uint8), np.empty(size, np.intp)
    sums = np.zeros((clusters, dimension))
    for start in range(0, size, _BLOCK):
        part = slice(start, start + _BLOCK)
        block = _floats(fixed[part])
        codes[part] = quantizer.compute_codes(np.pad(block, padding))
        labels[part] = kmeans.assign(block)[1]
        order = labels[part].argsort()
        present, firsts = np.unique(labels[part][order], return_index=True)
        sums[present] += np.add.reduceat(block[order], firsts)
        scores, rows = faiss.knn(trials, block, nearest.k, faiss.METRIC_INNER_PRODUCT)
        nearest.add_result(scores, rows + start)
    nearest.finalize()

    used, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    means = (sums[used] / sizes[:, None]).astype(np.float32)
    # Unit vectors lie this far from their mean, as a root mean square.
    spreads = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", means, means), 1e-6))
    return {
        "codes": codes,
        "codebook": faiss.vector_to_array(quantizer.centroids).reshape(quantizer.M, 16, width),
        "cluster_rows": labels.argsort(kind="stable").astype(np.int32),
        "cluster_bounds": np.concatenate([[0], sizes.cumsum()]),
        "means": means,
        "spreads": spreads,
        "reach": _reach(trials @ means.T, spreads, trial_rows, nearest.I, nearest.D, labels),
    }


def _reach(
    centres: Vectors, spreads: Vectors, own_rows: Rows, nearest: Rows, scores: Vectors, labels: Rows
) -> Vectors:
    """The shortfall up to which clusters must be scanned, from replaying searches whose answers are known."""
    needed = []
    for centre, own, rows, found in zip(centres, own_rows, nearest, scores, strict=True):
        clusters, found = labels[rows[rows != own]], found[rows != own]
        met_first = np.isin(clusters, first_clusters(centre))
        kth_best = found[met_first][_TRIAL_K - 1] if met_first.sum() >= _TRIAL_K else found[-1]
        needed.append(np.where(met_first, 0, shortfall(kth_best, centre, spreads)[clusters])[:_TRIAL_K])
    return np.quantile(needed, [_TRIAL_RECALL]).astype(np.float32)


def _floats(fixed: NDArray[np.int16]) -> Vectors:
    return np.multiply(fixed, 1 / FIXED_POINT, dtype=np.float32)
