"""The local store loses nothing: kills, races, damaged caches and a full disk."""

import multiprocessing
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil
import pytest

from helpers import fill, ids, random_vectors
from ragkit import F, Record, StoreError, open_store

SLOTS = 12

WRITER = f"""
import itertools, sys
import numpy as np
from ragkit import F, Record, open_store

store = open_store(sys.argv[1])
for batch in itertools.count(int(sys.argv[2])):
    size = 20 + batch * 37 % 150
    fields = {{"slot": batch % {SLOTS}, "batch": batch, "size": size}}
    records = [Record(f"{{batch % {SLOTS}}}-{{n}}", f"batch{{batch}}", fields) for n in range(size)]
    vectors = np.random.default_rng(batch).standard_normal((size, 32))
    store.replace(F("slot") == batch % {SLOTS}, records, vectors)
    print(batch, flush=True)
    if batch % 7 == 0:
        store.optimize()
    elif batch % 3 == 0:
        store.purge()
"""


def test_killed_writers_lose_no_acknowledged_batch_and_leave_no_half(tmp_path, request):
    rng, acknowledged, start = random.Random(0), {}, 0
    for _ in range(request.config.getoption("kills")):
        with subprocess.Popen(
            [sys.executable, "-c", WRITER, tmp_path, str(start)], stdout=subprocess.PIPE
        ) as writer:
            first = writer.stdout.readline()
            time.sleep(rng.uniform(0, 0.25))
            writer.kill()
            done = [int(line) for line in (first + writer.stdout.read()).split(b"\n")[:-1]]
        acknowledged |= {batch % SLOTS: batch for batch in done}
        in_flight, start = done[-1] + 1, done[-1] + 2
        with open_store(tmp_path) as store:
            records = list(store.scan(vectors=True))
            found = Counter((r.metadata["slot"], r.metadata["batch"], r.metadata["size"]) for r in records)
            assert all(count == size for (_, _, size), count in found.items())
            if any(batch == in_flight for _, batch, _ in found):
                acknowledged[in_flight % SLOTS] = in_flight
            assert sorted(key[:2] for key in found) == sorted(acknowledged.items())
            for _, batch, size in found:
                assert (
                    store.count(F("batch") == batch) == len(store.search_text(f"batch{batch}", 999)) == size
                )
            probe = rng.choice(records)
            assert ids(store.search(probe.vector, 1)) == [probe.id]
    with closing(sqlite3.connect(tmp_path / "ragkit.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def write_and_search(store, name):
    vectors = random_vectors(30, 16, seed=sum(name.encode()))
    for step, vector in enumerate(vectors):
        shared = [Record(f"shared{n}", "shared", {"by": f"{name}/{step}"}) for n in range(5)]
        store.upsert(
            [Record(f"{name}/{step}", "own", {"owner": name}), *shared], [vector, *random_vectors(5, 16)]
        )
        assert ids(store.search(vector, 1, F("owner") == name)) == [f"{name}/{step}"]
        for hits in (store.search(vector, 10, F("by").exists()), store.search_text("shared")):
            assert (len(hits), len({hit.metadata["by"] for hit in hits})) == (5, 1)  # one whole batch
        if step % 10 == 9:
            store.optimize()


def run_threads(folder, process):
    with open_store(folder) as store, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda thread: write_and_search(store, f"{process}.{thread}"), range(3)))


def test_processes_and_threads_create_write_and_search_at_once(tmp_path):
    with ProcessPoolExecutor(4, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(run_threads, [tmp_path / "new"] * 4, range(4)))
    with open_store(tmp_path / "new") as store:
        assert (
            store.count()
            == len(set(ids(store.scan())))
            == len(store.search([1] * 16, 9999))
            == 4 * 3 * 30 + 5
        )


def test_threads_share_a_store_in_memory():
    run_threads(":memory:", 0)


def write_one(folder, n):
    with open_store(folder) as store:
        store.upsert([Record("r", f"word{n}", {"n": n})], [[1, n]])


def test_another_processes_commit_is_seen_at_the_next_call(tmp_path):
    with open_store(tmp_path) as store, ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        for n in range(10):
            pool.submit(write_one, tmp_path, n).result()
            assert [hit.metadata["n"] for hit in store.search([1, 0]) + store.search_text(f"word{n}")] == [
                n,
                n,
            ]


def test_closing_one_handle_keeps_the_locks_of_another_and_the_last_leaves_no_file_open(tmp_path):
    # SQLite holds this byte for as long as it uses the file. Whoever can take it may reset the file.
    take_lock = (
        "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'r+'), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, 128)"
    )
    with open_store(tmp_path) as staying:
        staying.upsert([Record("a")], [[1, 0]])
        with open_store(tmp_path) as leaving:
            assert ids(leaving.search([1, 0])) == ["a"]
        del leaving
        taking = subprocess.run(
            [sys.executable, "-c", take_lock, tmp_path / "ragkit.db-shm"], capture_output=True
        )
        assert b"BlockingIOError" in taking.stderr
    open_before = psutil.Process().num_fds()
    for _ in range(20):
        with open_store(tmp_path) as store:
            store.search([1, 0])
    assert psutil.Process().num_fds() <= open_before


def test_a_parent_sees_commits_after_forking(tmp_path):
    with open_store(tmp_path) as store:
        store.upsert([Record("a", "", {"n": -1})], [[1, 0]])
        for n in range(3):
            store.search([1, 0])
            child = multiprocessing.get_context("fork").Process(target=write_one, args=(tmp_path, n))
            child.start()
            child.join()
            assert n in [hit.metadata["n"] for hit in store.search([1, 0])]


def test_a_forked_child_goes_on_with_its_parents_store(tmp_path):
    store = open_store(tmp_path)
    store.upsert([Record("parent")], [[1, 0]])
    context = multiprocessing.get_context("fork")
    parent_closed = context.Event()
    child = context.Process(
        target=lambda: (parent_closed.wait(30), store.upsert([Record("child")], [[0, 1]]))
    )
    child.start()
    store.close()
    parent_closed.set()
    child.join()
    with open_store(tmp_path) as reopened:
        assert ids(reopened.scan()) == ["child", "parent"]


def answers(store):
    searches = [
        store.search(query, 10, where) for query in random_vectors(5, 32, 1) for where in (None, "n < 5000")
    ]
    return searches, store.search_text("word7", 20, "n > 100"), store.count("n >= 77")


def overwrite_the_middle(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 3)
        file.write(b"\x7f" * 4096)


@pytest.mark.parametrize("while_open", [False, True])
@pytest.mark.parametrize("size", [500, 11_000])
def test_damaged_caches_give_the_same_answers(tmp_path, size, while_open):
    damages = [
        Path.unlink,
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, 10),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(os.urandom(path.stat().st_size)),
        overwrite_the_middle,
    ]
    store = open_store(tmp_path)
    fill(store, 0, size)
    expected = answers(store)
    for damage in damages:
        store.close()
        store = open_store(tmp_path)
        if while_open:
            answers(store)
        (path,) = (tmp_path / "ragkit-cache").iterdir()
        whole = path.stat().st_size
        damage(path)
        assert answers(store) == expected
        if not path.exists():  # an open store goes on with the file it has mapped
            store.close()
            answers(store := open_store(tmp_path))
        assert (path.stat().st_size, b"\x7f" * 4096 in path.read_bytes()) == (whole, False)
    store.close()


def test_opening_a_store_or_its_copy_rebuilds_nothing(tmp_path, monkeypatch):
    with open_store(tmp_path / "a") as store:
        fill(store, 0, 1000)
    shutil.copytree(tmp_path / "a", tmp_path / "b", copy_function=shutil.copyfile)
    monkeypatch.setattr("ragkit_stores.local.segment.build", lambda *_: pytest.fail("rebuilt"))
    with open_store(tmp_path / "a") as original, open_store(tmp_path / "b") as copy:
        assert answers(original) == answers(copy)


def test_a_cache_from_another_history_is_not_believed(tmp_path):
    open_store(tmp_path).close()
    backup = (tmp_path / "ragkit.db").read_bytes()
    for label in ("before", "after"):
        (tmp_path / "ragkit.db").write_bytes(backup)
        with open_store(tmp_path) as store:
            fill(store, 0, 500, label)
            assert store.count(F(label).exists()) == 500


def test_a_cache_that_cannot_be_written_changes_no_answer(tmp_path):
    (tmp_path / "ragkit-cache").write_text("in the way")
    with open_store(tmp_path) as store, open_store(":memory:") as reference:
        fill(store, 0, 500)
        fill(reference, 0, 500)
        assert answers(store) == answers(reference)


def test_a_full_disk_refuses_a_batch_whole_and_the_store_goes_on(small_disk):
    (small_disk / "ballast").write_bytes(bytes(3_000_000))
    with open_store(small_disk / "store") as store:
        stored = 0
        with pytest.raises(StoreError, match="full"):
            while True:
                fill(store, stored, 400)
                stored += 400
        assert store.count() == store.count("n >= 0") == len(store.search([1] * 32, 99_999)) == stored > 0
        (small_disk / "ballast").unlink()
        fill(store, stored, 400)
    with open_store(small_disk / "store") as store:
        assert store.count("n >= 0") == stored + 400


def test_a_large_store_can_be_closed_at_exit(tmp_path):
    program = """if True:
        import atexit, sys, numpy, ragkit
        store = ragkit.open_store(sys.argv[1])
        atexit.register(store.close)
        store.upsert([ragkit.Record(str(n)) for n in range(10_001)], numpy.random.rand(10_001, 8))
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True).stderr == b""
    assert len(list((tmp_path / "ragkit-cache").iterdir())) == 1
