"""What the local store has deleted leaves its files."""

import random
import re
import sys

import numpy as np
import pytest

from helpers import bytes_under, fill, random_vectors
from ragkit import F, Record, open_store
from ragkit_stores.keys import hashed
from ragkit_stores.local import erasure, tables


@pytest.mark.parametrize(
    ("where", "share_left"),
    [("n < 3600", 0.1), (F("n").any_of(range(0, 4000, 2)), 0.5)],
    ids=["run", "scattered"],
)
def test_the_space_of_deleted_records_is_given_back(tmp_path, where, share_left):
    def size():
        return sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())

    with open_store(tmp_path) as store:
        fill(store, 0, 4000)
        store.optimize()
        before = size()
        store.delete(where)
        store.optimize()
        assert size() < before * (share_left + 0.1)


def test_after_optimize_deleted_text_is_in_no_file(tmp_path):
    with open_store(tmp_path) as store:
        store.upsert([Record("secret-id", "secret text", {"secret": 1})], random_vectors(1, 32))
        fill(store, 0, 3000)
        store.optimize()
        (tmp_path / "ragkit-cache" / "of-a-killed-process.tmp").write_text("secret text")
        store.delete(ids=["secret-id"])
        store.optimize()
        assert [
            path for path in tmp_path.rglob("*") if path.is_file() and b"secret" in path.read_bytes()
        ] == []


@pytest.mark.parametrize("size", [300, 12_000])
def test_a_purged_cache_holds_no_trace_and_answers_the_same(tmp_path, monkeypatch, size):
    records = [Record(f"id{n}", f"word{n % 7} only{n}x", {"n": n, "tag": f"t{n % 3}"}) for n in range(size)]
    vectors = random_vectors(size, 16)

    def answers(store):
        wheres = (None, F("n") < 200, F("tag") != "t0", F("tag") == "t1")
        return [
            (
                store.count(where),
                store.search(vectors[1], 5, where),
                store.search_text("word1 only3x", 5, where),
            )
            for where in wheres
        ]

    with open_store(tmp_path) as store:
        store.upsert(records, vectors)
        store.optimize()
        monkeypatch.setattr("ragkit_stores.local.segment.build", None)
        for where in (F("tag") == "t0", F("n") == 4):
            store.delete(where)
            before = answers(store)
            store.purge()
            assert answers(store) == before
    with open_store(tmp_path) as store:
        assert answers(store) == before
    held = bytes_under(tmp_path)
    for n in (2, 3, 4):
        traces = (
            f"only{n}x".encode(),
            hashed(f"only{n}x").to_bytes(8, sys.byteorder, signed=True),
            vectors[n].tobytes(),
        )
        assert [trace in held for trace in traces] == [n == 2] * 3


class Churn:
    """Every text, field and vector that it writes holds a number of its own, and so does every id."""

    def __init__(self, store, seed):
        self.store, self.rng, self.written, self.living = store, random.Random(seed), 0, {}

    def write(self, ids):
        numbers = range(self.written, self.written + len(ids))
        self.written += len(ids)
        self.living.update(zip(ids, numbers, strict=True))
        lengths = self.rng.choices([0, 3, 40, 200, 2500], [20, 20, 20, 20, 1], k=len(ids))  # some span pages
        records = [
            Record(id, f"<t{n:06}>" * (1 + length), {"mark": f"<m{n:06}>"})
            for id, n, length in zip(ids, numbers, lengths, strict=True)
        ]
        # As float32, these bytes are ordinary numbers.
        self.store.upsert(
            records, [np.frombuffer(b"<v0>%03d>%03d>" % divmod(n, 1000) * 9, "<f4") for n in numbers]
        )

    def add(self, count):
        self.write([f"<i{self.rng.getrandbits(64):016x}>" for _ in range(count)])

    def delete(self, count):
        """Neighbours, since it is an emptied page that SQLite refills from others."""
        by_age, by_id = sorted(self.living, key=self.living.get), sorted(self.living)
        start = self.rng.randrange(len(by_id))
        ids = self.rng.choice([by_age, by_id])[start : start + count]
        self.store.delete(ids=ids)
        for id in ids:
            del self.living[id]

    def assert_only_the_living_are_in(self, folder):
        held = bytes_under(folder)
        for pattern in (rb"<t(\d{6})>", rb"<m(\d{6})>", rb"<v0>(\d{3})>(\d{3})>"):
            found = {int(b"".join(match.groups())) for match in re.finditer(pattern, held)}
            assert found <= set(self.living.values())
            assert len(found) > 0.99 * len(self.living)  # a few are cut in two by the end of a page
        assert set(map(bytes.decode, re.findall(rb"<i\w{16}>", held))) == self.living.keys()


@pytest.mark.parametrize("seed", range(3))
def test_purging_leaves_no_trace_without_rewriting_the_file(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(erasure, "_rewrite", lambda *_: pytest.fail("rewritten"))
    with open_store(tmp_path) as store:
        churn = Churn(store, seed)
        for _ in range(5):
            for _ in range(12):
                churn.add(120)
                churn.write(churn.rng.sample(list(churn.living), 3))
                churn.delete(45)
            store.purge()
            churn.assert_only_the_living_are_in(tmp_path)


def test_purging_leaves_no_trace_after_more_was_deleted_than_is_left(tmp_path):
    with open_store(tmp_path) as store:
        churn = Churn(store, seed=0)
        churn.add(1000)
        for _ in range(4):
            for _ in range(60):
                churn.add(30)
                churn.delete(30)
            store.purge()
            churn.assert_only_the_living_are_in(tmp_path)


def test_a_store_that_is_written_again_and_again_does_not_grow(tmp_path):
    sizes = []
    for _ in range(6):
        with open_store(tmp_path) as store:
            for first in range(0, 3000, 500):
                fill(store, first, 500)
        sizes.append((tmp_path / "ragkit.db").stat().st_size)
    assert max(sizes) < 2 * sizes[0]
    assert sizes[-1] < 1.1 * sizes[0]


def test_a_search_does_not_read_old_blank_rows_again(tmp_path, monkeypatch):
    with open_store(tmp_path) as store:
        for first, count in ((0, 200), (200, 300)):
            fill(store, first, count)
            store.delete(ids=map(str, range(first)))
            assert store.count("n >= 0") == count
        read_from, read = [], tables.last_seqs
        monkeypatch.setattr(tables, "last_seqs", lambda *given: read_from.append(given[1]) or read(*given))
        fill(store, 500, 1)
        assert (store.count("n >= 0"), read_from) == (301, [500])


@pytest.mark.parametrize("beside", [0, 5, 20])
def test_overwriting_the_same_records_costs_no_more_each_time(beside):
    with open_store(":memory:") as store:
        for first, count in ((0, 5_000), (5_000, beside)):
            fill(store, first, count)
            store.count("n >= 0")
        steps = []
        store._database.read(lambda connection: connection.set_progress_handler(lambda: steps.append(0), 10))
        spent = []
        for _ in range(3):
            steps.clear()
            for _ in range(60):
                fill(store, 6_000, 10)
                assert store.count("n >= 0") == 5_010 + beside
            spent.append(len(steps))
        assert spent[2] < 1.2 * spent[0]
