"""Approximate search reaches its recall with no tuning, on data that is unkind to it."""

import numpy as np
import pytest

from helpers import random_vectors
from ragkit import F, Record, open_store
from ragkit.bench import Corpus, Workload
from ragkit_stores.local import approximate

SIZE = 24_000


def clustered(dimension, clusters, noise, size=SIZE):
    centres = random_vectors(clusters, dimension, seed=1)
    return centres[np.random.default_rng(2).integers(clusters, size=size)] + noise * random_vectors(
        size, dimension
    )


DATA = {
    "like embeddings": lambda: Corpus.generated(SIZE).vectors,
    "no structure": lambda: random_vectors(SIZE, 128),
    "tight clusters": lambda: clustered(100, 30, 0.15),
    "off centre": lambda: clustered(200, 300, 1.0) + 3,
    "three dimensions": lambda: random_vectors(SIZE, 3),
    "wide": lambda: Corpus.generated(12_000, 1537).vectors,
    "many copies": lambda: np.tile(random_vectors(SIZE // 200, 32), (200, 1)),
    "drifting": lambda: np.concatenate(
        [clustered(64, 50, 0.8, SIZE // 2), -clustered(64, 9, 0.5, SIZE // 2) + 1]
    ),
}


def recall(store, queries, k):
    found = 0
    for query in queries:
        hits = store.search(query.vector, k, query.conditions.filter())
        assert len({hit.id for hit in hits}) == query.expected
        found += len(query.best.intersection(int(hit.id) for hit in hits))
    return found / sum(query.expected for query in queries)


@pytest.mark.parametrize(
    ("name", "k"), [*((name, 10) for name in DATA), ("like embeddings", 100), ("no structure", 1)]
)
def test_recall_for_every_filter_shape(tmp_path, monkeypatch, name, k):
    vectors = DATA[name]()
    workload = Workload.prepare(
        Corpus(name, [""] * len(vectors), vectors), tmp_path, k, queries=1000 // (k + 4)
    )
    with open_store(":memory:") as store:
        for number, batch in enumerate(workload.batches()):
            store.upsert(*batch)
            if number == 2:  # trained on the first records, and then left to grow
                store.optimize()
        for small_cover in (
            approximate._SMALL_COVER,
            1_000,
        ):  # the plans of this size, and of a far larger one
            monkeypatch.setattr(approximate, "_SMALL_COVER", small_cover)
            recalls = {shape: recall(store, queries, k) for shape, queries in workload.shapes.items()}
            assert min(recalls.values()) >= 0.95, " ".join(f"{value:.3f}" for value in recalls.values())


def test_matches_far_from_the_query_are_all_found_with_true_scores_and_deleted_ones_never():
    vectors = clustered(64, 2, 0.3)
    cosines = vectors @ vectors[0] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vectors[0])
    far = np.flatnonzero(cosines < 0.5)
    with open_store(":memory:") as store:
        store.upsert(
            [Record(str(n), "", {"near": bool(cosines[n] >= 0.5), "n": n}) for n in range(SIZE)], vectors
        )
        store.optimize()
        store.delete(F("n") < 1000)
        for where in (F("near").any_of([False]), ~F("near").any_of([True])):
            hits = store.search(vectors[0], SIZE, where)
            assert sorted(int(hit.id) for hit in hits) == far[far >= 1000].tolist()
            assert [hit.score for hit in hits] == pytest.approx(
                [cosines[int(hit.id)] for hit in hits], abs=1e-4
            )
            assert len(store.search(vectors[0], 10, where)) == 10
        assert all(int(hit.id) >= 1000 for query in vectors[:20] for hit in store.search(query))


def near_copies():
    items = random_vectors(1000, 384, seed=3)
    return np.repeat(items, 20, axis=0) + 0.05 * random_vectors(20_000, 384), random_vectors(60, 384, seed=4)


def one_tight_topic():
    vectors = Corpus.generated(20_060).vectors
    vectors[-360:] = vectors[0] + 0.2 * random_vectors(360, 384)
    return vectors[:-60], vectors[-60:]


@pytest.mark.parametrize("data", [near_copies, one_tight_topic])
def test_recall_for_queries_that_calibration_did_not_meet(data):
    vectors, queries = data()
    cosines = queries @ (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).T
    with open_store(":memory:") as store:
        store.upsert([Record(str(n), "", {"n": n}) for n in range(len(vectors))], vectors)
        for first in (0, 18_000):
            best = np.argsort(-cosines[:, first:])[:, :10] + first
            found = [
                {int(hit.id) for hit in store.search(query, 10, F("n") >= first if first else None)}
                for query in queries
            ]
            assert (
                np.mean([len(hits.intersection(rows)) for hits, rows in zip(found, best, strict=True)]) >= 9.5
            )


@pytest.mark.parametrize("distinct", [1, 2, 32])
def test_one_hot_vectors_are_found_even_when_every_match_scores_zero(distinct):
    with open_store(":memory:") as store:
        store.upsert(
            [Record(str(n), "", {"odd": n % 2}) for n in range(12_000)],
            np.eye(32)[np.arange(12_000) % distinct],
        )
        assert [hit.score for hit in store.search(np.eye(32)[0])] == pytest.approx([1] * 10)
        for where in (F("odd") == 0, F("odd") != 1):
            assert [(hit.metadata, hit.score) for hit in store.search(np.eye(32)[1], 10, where)] == [
                ({"odd": 0}, 0)
            ] * 10
