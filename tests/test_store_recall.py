"""Approximate search reaches its recall with no tuning, on data that is unkind to it."""

import numpy as np
import pytest

from helpers import ids, random_vectors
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
            hits = store.search(np.eye(32)[1], 10, where)
            assert [(hit.metadata, hit.score) for hit in hits] == [({"odd": 0}, 0)] * 10


def test_wide_ranges_and_frequent_values_match_exactly():
    rng = np.random.default_rng(0)
    values = rng.integers(1000, size=(9000, 3)) // rng.choice([1, 500], size=(9000, 1))
    with open_store(":memory:") as store:
        store.upsert(
            [Record(str(n), "", {"one": row[0], "many": row}) for n, row in enumerate(values.tolist())],
            random_vectors(len(values), 4),
        )
        for low, high in np.sort(rng.integers(-200, 1100, size=(60, 2))).tolist():
            for field, held in (("one", values[:, :1]), ("many", values)):
                expected = (held >= low).any(axis=1) & (held < high).any(axis=1)
                where = (F(field) >= low) & (F(field) < high)
                assert sorted(map(int, ids(store.scan(where)))) == np.flatnonzero(expected).tolist()
                assert store.count(~where | (F(field) == 0)) == (~expected | (held == 0).any(axis=1)).sum()


def test_a_few_matches_in_clusters_that_a_filter_all_but_empties_are_found():
    vectors = clustered(64, 4, 0.5)
    cosines = vectors @ vectors[0] / np.linalg.norm(vectors, axis=1)
    hidden = cosines > np.quantile(cosines, 0.76)
    stragglers = np.flatnonzero(hidden)[100::600][:10]
    hidden[stragglers] = False
    with open_store(":memory:") as store:
        store.upsert([Record(str(n), "", {"hidden": bool(hidden[n])}) for n in range(SIZE)], vectors)
        found = store.search(vectors[0], 10, ~F("hidden").any_of([True]))
        assert sorted(map(int, ids(found))) == stragglers.tolist()


@pytest.mark.parametrize("name", ["like embeddings", "off centre", "drifting"])
def test_recall_for_queries_unlike_the_data(name):
    vectors = DATA[name]()
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    blends = vectors[np.random.default_rng(1).integers(SIZE, size=(100, 3))].sum(axis=1)
    with open_store(":memory:") as store:
        store.upsert([Record(str(n)) for n in range(SIZE)], vectors)
        for queries in (random_vectors(100, vectors.shape[1], seed=4), blends):
            best = np.argsort(-queries @ vectors.T)[:, :10]
            found = [
                np.isin(rows, list(map(int, ids(store.search(query)))))
                for query, rows in zip(queries, best, strict=True)
            ]
            assert np.mean(found) >= 0.95
