"""What the base class checks, and what the local store does beyond the conformance suite."""

import sqlite3

import bm25s
import numpy as np
import pytest
from hypothesis import given

from helpers import ids, put, random_vectors
from ragkit import F, FilterError, InputError, Record, Store, StoreError, open_store
from ragkit.analysis import terms
from ragkit.filters import matches
from ragkit.metadata import decode, encode
from ragkit.testing.strategies import metadatas


@given(metadatas)
def test_metadata_comes_back_as_written(metadata):
    assert repr(decode(encode(metadata))) == repr(metadata).replace("datetime.UTC", "datetime.timezone.utc")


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
