"""The local store opens what every earlier release wrote."""

import multiprocessing
import shutil
import sqlite3
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from helpers import bytes_under, ids
from ragkit import Document, Index, StoreError, open_store


def restore(folder, format):
    with closing(sqlite3.connect(folder / "ragkit.db")) as connection:
        connection.executescript((Path(__file__).parent / "formats" / f"{format}.sql").read_text())


@pytest.mark.parametrize("format", [1, 2])
def test_an_index_opens_whole(tmp_path, embedder, format):
    restore(tmp_path, format)
    with Index(tmp_path, namespace="acme", embedder=embedder) as index:
        hit = index.search("parental leave", where="reviewed >= 2026-01-01 and team == 'people'")[0]
        assert (hit.source, hit.metadata["heading"], hit.text) == (
            "faq",
            "Leave",
            "# Leave\n\nParental leave is paid.",
        )
        assert index.summary().sources == {"faq": 2}
        index.add(Document("faq", hit.text))
        assert (index.search("leave")[0].metadata["team"], embedder.embedded) == ("people", [])


def test_a_migrated_store_has_the_tables_of_a_new_one(tmp_path):
    def tables(folder):
        open_store(folder).close()
        with closing(sqlite3.connect(folder / "ragkit.db")) as connection:
            query = "SELECT name, sql FROM sqlite_master ORDER BY name"
            return connection.execute(query).fetchall(), connection.execute("PRAGMA user_version").fetchall()

    restore(tmp_path, 1)
    assert tables(tmp_path) == tables(tmp_path / "new")


def stored_ids(folder):
    with open_store(folder) as store:
        return ids(store.scan())


def test_processes_may_migrate_a_store_at_once(tmp_path):
    folders = [tmp_path / str(n) for n in range(8)]
    for folder in folders:
        folder.mkdir()
        restore(folder, 1)
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        assert [len(found) for found in pool.map(stored_ids, sorted(folders * 3))] == [2] * 24


def test_what_format_1_left_of_a_deleted_record_is_purged(tmp_path):
    restore(tmp_path, 1)
    with closing(sqlite3.connect(tmp_path / "ragkit.db")) as connection:
        connection.executescript(
            """PRAGMA secure_delete = OFF;
            INSERT INTO vectors VALUES (3, CAST('left behind' AS BLOB)); DELETE FROM vectors WHERE seq = 3;
            INSERT INTO commits VALUES (2, 7, 3, 2, 64, x'0300000000000000');"""
        )
    with open_store(tmp_path) as store:
        assert b"behind" in bytes_under(tmp_path)
        store.purge()
        assert (b"behind" in bytes_under(tmp_path), store.count()) == (False, 2)


def test_a_migration_that_fills_the_disk_says_so_and_changes_nothing(small_disk):
    restore(small_disk, 1)
    (ballast := small_disk / "ballast").write_bytes(bytes(shutil.disk_usage(small_disk).free - 60_000))
    with pytest.raises(StoreError, match=r"full.*migration to format 2 needs free space"):
        open_store(small_disk)
    ballast.unlink()
    assert len(stored_ids(small_disk)) == 2


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    open_store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "ragkit.db")) as connection:
        connection.execute("PRAGMA user_version = 99")
    before = (tmp_path / "ragkit.db").read_bytes()
    with pytest.raises(StoreError, match=r"format 99.*upgrade ragkit"):
        open_store(tmp_path)
    assert (tmp_path / "ragkit.db").read_bytes() == before
