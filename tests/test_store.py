"""The Store protocol, as a user meets it."""

import sqlite3
from datetime import date, datetime

import bm25s
import numpy as np
import pytest
from hypothesis import given

from helpers import ids, metadatas, put, random_vectors
from ragkit import F, FilterError, InputError, Record, Settings, Store, StoreError, open_store
from ragkit.analysis import terms
from ragkit.filters import matches
from ragkit.metadata import decode, encode


def test_search_scores_are_cosines_in_order(store):
    vectors = random_vectors(300) * 7
    store.upsert([Record(str(n), f"text {n}", {"n": n}) for n in range(300)], vectors)
    query = random_vectors(1, seed=1)[0]
    cosines = vectors @ query / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    hits = store.search(query, k=1000)
    assert [hit.metadata["n"] for hit in hits] == np.argsort(-cosines).tolist()
    assert [hit.score for hit in hits] == pytest.approx(sorted(cosines, reverse=True), abs=1e-6)
    assert all(store.search(vector, 1)[0].score <= 1 for vector in vectors)
    assert store.search(query, k=0) == []


def test_an_empty_store_answers(store):
    assert (store.search([1, 0]), store.search_text("x"), store.count(F("a") == 1), list(store.scan())) == (
        [],
        [],
        0,
        [],
    )
    store.upsert([], [])
    store.optimize()
    assert store.count() == 0


def test_upsert_replaces_a_record_whole_and_the_last_duplicate_wins(store):
    store.upsert([Record("a", "old", {"gone": 1})], [[1, 0]])
    store.upsert([Record("a", "first"), Record("a", "new", {"kept": 1})], [[1, 1], [0, 2]])
    (record,) = store.get(["a", "unknown"], vectors=True)
    assert (record, record.vector.tolist()) == (Record("a", "new", {"kept": 1}), [0, 2])
    assert (store.count(), store.count(F("gone") == 1), store.search_text("old")) == (1, 0, [])


@given(metadatas)
def test_metadata_comes_back_as_written(metadata):
    assert repr(decode(encode(metadata))) == repr(metadata).replace("datetime.UTC", "datetime.timezone.utc")


def test_dates_come_back_from_the_store(store):
    metadata = {
        "day": date(2024, 1, 15),
        "deep": [{"at": datetime(2024, 1, 15, 1, 2, 3, 4)}],
        "text": "2024-01-15",
    }
    put(store, {"a": metadata})
    assert store.search_text("common")[0].metadata == metadata


@pytest.mark.parametrize(
    "value", [float("nan"), float("inf"), "a\0", "\ud800", 2**53 + 1, (1,), {1}, b"x", np.int64(1)]
)
def test_what_cannot_come_back_is_refused_by_name(store, value):
    with pytest.raises(InputError, match=r"'bad'.*'outer\.inner'"):
        put(store, {"good": {}, "bad": {"outer": [{"inner": value}]}})
    assert store.count() == 0


def test_circular_metadata_and_bad_records_are_refused(store):
    loop = {}
    loop["again"] = loop
    for record in (
        Record("a", "", loop),
        Record("a", "", {1: 2}),
        Record(""),
        Record(1),
        Record("a", "\0"),
        "a",
    ):
        with pytest.raises(InputError):
            store.upsert([record], [[1.0]])
    assert store.count() == 0


@pytest.mark.parametrize(
    ("vectors", "cause"),
    [
        ([[1, 1], [0, 0]], "'c'.*zero"),
        ([[1, 1], [1, float("nan")]], "'c'.*NaN"),
        ([[1, 1], [1, float("inf")]], "'c'.*infinity"),
        ([[1, 1, 1], [1, 1, 1]], "dimension 3.*dimension 2"),
        ([[1, 1]], "2 records"),
        ([[1, 1], [1]], "one dimension"),
    ],
)
def test_bad_vectors_store_nothing(store, vectors, cause):
    store.upsert([Record("a", "before")], [[1, 0]])
    with pytest.raises(InputError, match=cause):
        store.upsert([Record("a", "after"), Record("c")], vectors)
    with pytest.raises(InputError, match=cause):
        store.replace(~F("x").exists(), [Record("b"), Record("c")], vectors)
    assert list(store.scan()) == [Record("a", "before")]


@pytest.mark.parametrize(
    ("vector", "k"), [([0, 0], 1), ([1, float("nan")], 1), ([1, 2, 3], 1), ([1, 0], -1), ([1, 0], 1.5)]
)
def test_bad_queries_are_refused(store, vector, k):
    store.upsert([Record("a")], [[1, 0]])
    with pytest.raises(InputError):
        store.search(vector, k)


def test_delete_never_means_everything(store):
    put(store, {"a": {"n": 1}, "b": {"n": 2}, "ab": {"n": 3}})
    for empty in (None, {}, "", "  "):
        with pytest.raises(FilterError):
            store.delete(where=empty)
        with pytest.raises(FilterError):
            store.replace(empty, [], [])
    with pytest.raises(InputError):
        store.delete(ids="ab")
    with pytest.raises(InputError):
        store.delete("n == 1", ids=["b"])
    assert store.delete(ids=[]) == store.delete(F("n").any_of([])) == 0
    assert store.delete(ids=["a", "a", "unknown"]) == store.delete("n == 2") == 1
    assert ids(store.scan()) == ["ab"]


@pytest.mark.parametrize("where", [None, F("n") >= 0])
def test_scan_is_ordered_resumable_and_allows_writes(store, where):
    put(store, {f"{n * 7 % 1200:04}": {"n": n} for n in range(1200)})
    everything = [f"{n:04}" for n in range(1200)]
    assert ids(store.scan(where)) == everything
    store.delete(ids=["0600"])
    assert ids(store.scan(where, after="0600")) == everything[601:]
    seen = []
    for record in store.scan(where, vectors=True):
        seen.append(record.id)
        if record.id == "0000":
            store.upsert([Record("1100", "", {"n": 1}), Record("1101", "", {"n": -1})], [record.vector] * 2)
    assert (seen.count("1100"), seen.count("1101")) == (1, int(where is None))


def test_keyword_scores_agree_with_an_independent_bm25(store):
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in rng.zipf(1.3, rng.integers(3, 40)) % 50) for _ in range(400)]
    for start, end in ((0, 300), (300, 390), (390, 400)):  # several segments, and dead rows in them
        store.upsert(
            [Record(str(n), texts[n], {"n": n}) for n in range(start, end)], random_vectors(end - start)
        )
        store.search_text("w1")
    store.delete(ids=[str(n) for n in range(0, 400, 10)])
    for where in (None, F("n") >= 100, F("n") < 12):
        kept = [n for n in range(400) if n % 10 and matches(where, {"n": n})]
        reference = bm25s.BM25(k1=1.5, b=0.75, method="lucene")
        reference.index([terms(texts[n]) for n in kept], show_progress=False)
        scores = reference.get_scores(["w1", "w7", "w3"])
        expected = {str(n): score for n, score in zip(kept, scores, strict=True) if score}
        hits = store.search_text("W1, w7 w3 unknown", k=400, where=where)
        assert {hit.id: hit.score for hit in hits} == pytest.approx(expected, rel=1e-5)
        assert store.search_text("W1, w7 w3 unknown", k=5, where=where) == hits[:5]


@pytest.mark.parametrize(
    "query", ['"', "a AND", "x* NEAR(", "'; DROP TABLE records --", "\0", "\ud800", "", "%"]
)
def test_any_query_text_is_only_text(store, query):
    put(store, {"r": {}})
    assert store.search_text(query) == []
    assert ids(store.search_text(f"{query} common")) == ["r"]


def test_the_first_writer_sets_the_settings(store):
    assert store.settings == Settings(1)
    first = Settings(1, "index", {"model": "m"}, "unicode-1")
    assert store.claim(first) == store.claim(Settings(1, "memory")) == store.settings == first


def test_a_closed_store_says_so(store):
    store.close()
    with pytest.raises(StoreError, match="closed"):
        store.count()


def test_locations_that_are_no_store(tmp_path):
    with pytest.raises(StoreError, match="no store at"):
        open_store(tmp_path / "none", create=False)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(StoreError, match="nosuch://") as caught:
        open_store("nosuch://user:secret@host")
    assert "secret" not in str(caught.value)
    (tmp_path / "ragkit.db").write_text("not a database, but somebody's notes")
    with pytest.raises(StoreError, match="not a database"):
        open_store(tmp_path)
    with pytest.raises(StoreError, match="folder"):
        open_store(tmp_path / "ragkit.db")
    (tmp_path / "ragkit.db").unlink()
    sqlite3.connect(tmp_path / "ragkit.db").execute("CREATE TABLE theirs (x)").connection.close()
    with pytest.raises(StoreError, match="not a ragkit store"):
        open_store(tmp_path)


def test_the_base_class_derives_count_replace_and_delete_by_filter(store):
    class Minimal(type(store)):
        _count, _replace = Store._count, Store._replace

    with Minimal(None) as minimal:
        put(minimal, {"a": {"s": 1}, "b": {"s": 1}, "c": {"s": 2}})
        minimal.replace("s == 1", [Record("b", "new", {"s": 1})], random_vectors(1))
        assert (ids(minimal.scan()), minimal.count("s == 1")) == (["b", "c"], 1)
        assert minimal.delete("s >= 1") == 2
