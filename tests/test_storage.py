import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

import pytest
from sqlalchemy import inspect

from helpers import bytes_under, restore_storage
from ragkit import Agent, InputError, Sessions, StorageError
from ragkit.agent import Session
from ragkit.storage import Storage, database
from ragkit.storage.runs import Runs
from ragkit.storage.sessions import SessionTable
from ragkit.testing import ScriptedProvider
from ragkit.workflow import Event, Run, Start, Stop, Workflow


def indexes(location):
    with Storage(location) as storage, storage.connection() as connection:
        found = inspect(connection).get_multi_indexes().values()
        return {index["name"]: index["column_names"] for table in found for index in table}


def sqlite_steps(storage, work):
    steps = []
    with storage.connection() as connection:
        connection.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 1)
    work()
    return len(steps)


@pytest.mark.parametrize("schema", [1, 2, 3])
def test_every_schema_ends_with_the_indexes_of_a_new_one(tmp_path, schema):
    assert indexes(restore_storage(tmp_path / "old.db", schema)) == indexes(None)


def test_the_second_schemas_indexes_are_replaced_and_its_rows_kept(durable):
    current = indexes(durable)
    Agent(ScriptedProvider(["ok"]), storage=durable).chat("Hi", user="ana")
    with Storage(durable) as storage, storage.transaction() as connection:
        for statement in (
            *(f"DROP INDEX {name}" for name in current if "messages" not in name),
            "CREATE INDEX ragkit__runs_by_workflow ON ragkit__runs (workflow, created)",
            "CREATE INDEX ix_ragkit__sessions_agent ON ragkit__sessions (agent)",
            'CREATE INDEX ix_ragkit__sessions_user ON ragkit__sessions ("user")',
            'CREATE INDEX ix_ragkit__usage_user ON ragkit__usage ("user")',
            "DELETE FROM ragkit__schema WHERE version > 2",
        ):
            connection.exec_driver_sql(statement)
    assert indexes(durable) == current
    with Sessions(durable) as sessions:
        assert [len(sessions.messages(each)) for each in sessions.list()] == [2]


def test_the_longest_names_fit_every_index(durable):
    chance = random.Random(0)  # or Postgres would compress them
    name, user, session, group = (
        "".join(map(chr, chance.sample(range(0x20000, 0x2A000), 500))) for _ in range(4)
    )
    agent = Agent(ScriptedProvider(["ok"]), name=name, storage=durable)
    assert agent.chat("Hi", user=user, session=session, group=group).text == "ok"
    assert agent.sessions.usage(user=user, session=session)[0]["calls"] == 1


class Noted(Event):
    n: int


def note(event: Start | Noted, run: Run) -> Noted | Stop:
    run.append("log", n := getattr(event, "n", 0))
    run.resources.get("hook", id)(n)
    return Noted(n=n + 1) if n < 4 else Stop()


def test_a_run_stored_with_the_third_schema_goes_on(tmp_path):
    flow = Workflow([note], storage=restore_storage(tmp_path / "old.db", 3))
    assert (flow.get("a"), flow.resume("a")) == ({"log": ["first", 0, 1, 2]}, {"log": ["first", *range(5)]})


def test_a_narrow_question_does_not_read_every_row():
    table, sessions = SessionTable(storage := Storage()), Sessions(storage)
    start, runs = datetime.now(UTC), Runs(storage, "flow")
    for n in range(2_000):
        late = datetime.now(UTC)
        user, name = (f"u{n}", "default") if n % 2 else ("busy", f"s{n}")
        session = Session("rare" if n == 1 else "common", user, name, f"g{n}" if n % 3 else None)
        table.touch(session)
        table.spend(session, "model", 1, 1)
        runs.create(str(n), "{}").save(None, "done" if n else "failed")
    for selectors in (
        *({"agent": "rare"}, {"agent": "rare", "session": "default"}, {"session": "s2"}, {"since": late}),
        *({"user": "u3", "agent": "common", "since": start}, {"user": "u3", "session": "default"}),
        *({"user": "busy", "session": "s2"}, {"user": "busy", "since": late}),
        *({"group": "g2", "agent": "common", "since": start}, {"agent": "common", "since": late}),
    ):
        for ask in (sessions.list, sessions.count, partial(sessions.usage, "user")):
            assert sqlite_steps(storage, partial(ask, **selectors)) < 500, selectors
    for wide in ({}, {"agent": "common"}, {"user": "busy", "agent": "common", "group": False}):
        assert sqlite_steps(storage, partial(sessions.list, limit=3, **wide)) < 500, wide
    assert sqlite_steps(storage, lambda: runs.list(["failed"])) < 500
    assert sqlite_steps(storage, lambda: runs.prune(["done"], 30 * 86_400)) < 500
    assert sqlite_steps(storage, lambda: runs.ids("199")) < 500
    assert sqlite_steps(storage, sessions.list) > 2_000


def test_runs_are_found_by_the_start_of_their_ids(durable):
    with Storage(durable) as storage:
        runs = Runs(storage, "flow")
        for id in ("ab-", "ab-aa", "ab-é", "ab", "ab.", "ab0", "AB-1", "a-b-1"):
            runs.create(id, "{}").save(None, "done")
        Runs(storage, "other").create("ab-1", "{}").save(None, "done")
        assert sorted(runs.ids("ab-")) == ["ab-", "ab-aa", "ab-é"]


def test_several_users_are_erased_with_one_rewrite(tmp_path, monkeypatch):
    agent, rewrites = Agent(ScriptedProvider(["ok"] * 3), storage=tmp_path / "a.db"), []
    for user in ("zebedee", "quentin", "kept"):
        agent.chat(f"I am {user}", user=user)
    for users in ([], ["zebedee", None], {"name": "zebedee"}):
        with pytest.raises(InputError, match="empty"):
            agent.sessions.erase(user=users)
    purge = Storage.purge
    monkeypatch.setattr(Storage, "purge", lambda storage: rewrites.append(purge(storage)))
    assert (agent.sessions.erase(user=["zebedee", "quentin"]), len(rewrites)) == (2, 1)
    assert [name in bytes_under(tmp_path) for name in (b"zebedee", b"quentin", b"kept")] == [
        False,
        False,
        True,
    ]


def test_erase_fails_while_a_reader_keeps_the_text_in_the_log(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_SECONDS", 0.1)
    agent = Agent(ScriptedProvider(["ok"]), storage=tmp_path / "a.db")
    agent.chat("xylophone", user="ana")
    with closing(sqlite3.connect(tmp_path / "a.db")) as backup:
        backup.executescript("BEGIN").execute("SELECT * FROM ragkit__messages").fetchall()
        with pytest.raises(StorageError, match="kept its log from being emptied"):
            agent.sessions.erase(user="ana")
    agent.sessions.erase(user="ana")
    assert b"xylophone" not in bytes_under(tmp_path)
