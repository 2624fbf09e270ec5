"""The local store against a dict and the reference evaluator."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from helpers import ids, random_vectors
from ragkit import Record, open_store
from ragkit.filters import matches
from ragkit.testing.strategies import filters, metadatas
from ragkit_stores.local import catalog, scanning

record_ids = st.integers(0, 25).map(str)
batches = st.lists(st.builds(Record, record_ids, st.just("common"), metadatas), max_size=12)
handles = st.integers(0, 1)
QUERY = random_vectors(1, seed=99)[0]


def assert_agrees(store, records, where):
    expected = sorted(record.id for record in records if matches(where, record.metadata))
    assert ids(store.scan(where)) == expected
    assert store.count(where) == len(expected)
    assert sorted(ids(store.search_text("common", 10_000, where))) == expected
    return expected


class StoreMachine(RuleBasedStateMachine):
    """Two handles on one folder, as two processes would have."""

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.stores = [open_store(self.folder), open_store(self.folder)]
        self.records, self.cosines = {}, {}
        self.writes = 0

    def remember(self, batch):
        self.writes += 1
        vectors = random_vectors(len(batch), seed=self.writes)
        for record, vector in zip(batch, vectors, strict=True):
            self.records[record.id] = record
            self.cosines[record.id] = vector @ QUERY / np.linalg.norm(vector)
        return vectors

    def forget(self, doomed):
        return sum(self.records.pop(id, None) is not None for id in list(doomed))

    def matching(self, where):
        return [id for id, record in self.records.items() if matches(where, record.metadata)]

    @rule(handle=handles, batch=batches)
    def upsert(self, handle, batch):
        self.stores[handle].upsert(batch, self.remember(batch))

    @rule(handle=handles, where=filters, batch=batches)
    def replace(self, handle, where, batch):
        self.forget(self.matching(where))
        self.stores[handle].replace(where, batch, self.remember(batch))

    @rule(handle=handles, doomed=st.lists(record_ids, max_size=4))
    def delete_ids(self, handle, doomed):
        assert self.stores[handle].delete(ids=doomed) == self.forget(doomed)

    @rule(handle=handles, where=filters)
    def delete_where(self, handle, where):
        assert self.stores[handle].delete(where) == self.forget(self.matching(where))

    @rule(handle=handles, lose_cache=st.booleans())
    def reopen(self, handle, lose_cache):
        self.stores[handle].close()
        if lose_cache:
            shutil.rmtree(self.folder / "ragkit-cache", ignore_errors=True)
        self.stores[handle] = open_store(self.folder)

    @rule(handle=handles)
    def optimize(self, handle):
        self.stores[handle].optimize()

    @rule(handle=handles)
    def purge(self, handle):
        self.stores[handle].purge()

    @rule(handle=handles, where=st.none() | filters, k=st.integers(1, 30))
    def search(self, handle, where, k):
        expected = assert_agrees(self.stores[handle], self.records.values(), where)
        assert (
            ids(self.stores[handle].search(QUERY, k, where))
            == sorted(expected, key=self.cosines.get, reverse=True)[:k]
        )

    @invariant()
    def holds_the_records(self):
        assert {record.id: record for record in self.stores[0].scan()} == self.records
        assert self.stores[1].count() == len(self.records)

    def teardown(self):
        for store in self.stores:
            store.close()
        shutil.rmtree(self.folder)


def test_the_store_follows_the_model(monkeypatch):
    # So that a few records go through cache files and the limit on merging.
    monkeypatch.setattr(catalog, "MIN_CACHED_ROWS", 2)
    monkeypatch.setattr(catalog, "AUTOMATIC_ROWS", 9)
    monkeypatch.setattr(scanning, "_FEW", 1)  # and through each way to scan
    monkeypatch.setattr(scanning, "_MANY", 4)
    run_state_machine_as_test(StoreMachine, settings=settings(max_examples=60, stateful_step_count=30))


@pytest.mark.parametrize("copies", [1, 400])
@settings(max_examples=25)
@given(st.lists(metadatas, min_size=30, max_size=30), st.lists(filters, min_size=12, max_size=12))
def test_random_filters_agree_with_the_evaluator(copies, kinds, wheres):
    """With many copies the segment is approximate, and conditions span whole stripes of a column."""
    with open_store(":memory:") as store:
        records = [Record(str(n), "", kinds[n % 30]) for n in range(30 * copies)]
        store.upsert(records, random_vectors(len(records)))
        for where in wheres:
            matching = {n for n, metadata in enumerate(kinds) if matches(where, metadata)}
            assert store.count(where) == len(matching) * copies
            hits = store.search(QUERY, 30, where)
            assert len(set(ids(hits))) == min(30, len(matching) * copies)
            assert {int(hit.id) % 30 for hit in hits} <= matching


@pytest.mark.parametrize("size", [1500, 15_000])
def test_a_scan_follows_what_is_written_meanwhile(size):
    with open_store(":memory:") as store:
        store.upsert([Record(f"{n:05}", "", {"odd": n % 2}) for n in range(size)], random_vectors(size))
        scan = store.scan("odd == 1")
        assert next(scan).id == "00001"
        store.upsert([Record("01401", "", {"odd": 0}), Record("01403", "", {"odd": 1})], random_vectors(2))
        store.delete(ids=["01405"])
        assert [int(record.id) for record in scan] == [n for n in range(3, size, 2) if n not in (1401, 1405)]
