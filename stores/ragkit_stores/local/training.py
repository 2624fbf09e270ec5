"""Build a large segment's approximate index: 4-bit codes, and clusters."""

from typing import Any

import faiss
import numpy as np

from ragkit.records import Vectors
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.calibration import calibrate
from ragkit_stores.local.probing import FixedPoint, as_floats

_BLOCK = 2048
_SAMPLES_PER_CLUSTER = 48


def train(fixed: FixedPoint) -> Arrays:
    """To be run on a thread of its own, since it limits that thread's use of cores."""
    faiss.omp_set_num_threads(max(1, faiss.omp_get_max_threads() - 1))  # another thread indexes the text
    rng = np.random.default_rng(0)
    size, dimension = fixed.shape

    def sample(count: int) -> Vectors:
        return as_floats(fixed[np.sort(rng.choice(size, min(size, count), replace=False))])

    clusters = round(2.2 * size**0.5)
    kmeans = faiss.Kmeans(dimension, clusters, niter=6, spherical=True, min_points_per_centroid=1)
    kmeans.train(sample(clusters * _SAMPLES_PER_CLUSTER))
    # Four bits for every three dimensions. With few dimensions, each needs more.
    width = min(3, 1 + dimension // 96)
    padding = ((0, 0), (0, -dimension % (2 * width)))
    training = np.pad(sample(4096), padding)
    quantizer: Any = faiss.ProductQuantizer(training.shape[1], training.shape[1] // width, 4)
    quantizer.cp.niter = 8
    quantizer.train(training)

    codes, labels = np.empty((size, quantizer.code_size), np.uint8), np.empty(size, np.intp)
    for part in (slice(start, start + _BLOCK) for start in range(0, size, _BLOCK)):
        block = as_floats(fixed[part])
        codes[part] = quantizer.compute_codes(np.pad(block, padding))
        labels[part] = kmeans.assign(block)[1]
    errors = training - quantizer.decode(quantizer.compute_codes(training))
    arrays: Arrays = {
        "code_error": np.array([np.einsum("ij,ij->i", errors, np.roll(training, 1, axis=0)).std()]),
        "codes": codes,
        "codebook": faiss.vector_to_array(quantizer.centroids).reshape(quantizer.M, 16, width),
        "cluster_rows": labels.argsort(kind="stable").astype(np.int32),
        "cluster_bounds": np.unique(np.bincount(labels + 1).cumsum()),  # less the empty ones
    }
    return arrays | calibrate(fixed, arrays)
