import multiprocessing
import os
import random
import signal
import time
from collections import Counter

import pytest

from helpers import restore_storage
from ragkit import BusyError, InputError, StorageError, WorkflowError
from ragkit.storage import Storage, runs, schema
from ragkit.workflow import Event, Run, Start, Stop, Workflow

processes = multiprocessing.get_context("fork")


class Round(Event):
    n: int


class Part(Event):
    n: int


class Square(Event):
    n: int


def note(run, text):
    with run.resources["trail"].open("a") as trail:
        trail.write(f"{text}\n")


def spread(event: Start | Round, run: Run) -> list[Part] | Stop:
    n = getattr(event, "n", 0)
    return [Part(n=3 * n + each) for each in range(3)] if n < run.resources["rounds"] else Stop()


def square(event: Part, run: Run) -> Square:
    note(run, event.n)
    run.state[f"part {event.n}"] = run.once("draw", lambda: event.n)
    time.sleep(0.002)
    return Square(n=event.n**2)


async def total(squares: list[Square], run: Run) -> Round:
    run.state["sums"] = [*run.state.get("sums", []), sum(each.n for each in squares)]
    return Round(n=len(run.state["sums"]))


def test_a_run_killed_at_random_moments_reaches_the_same_state(durable, tmp_path, request):
    kills, chance, trail = request.config.getoption("kills"), random.Random(0), tmp_path / "trail"
    flow = Workflow([spread, square, total], storage=durable, resources={"trail": trail, "rounds": 10**9})
    with pytest.raises(WorkflowError):
        Workflow(
            [spread, square, total], storage=durable, resources={"trail": trail, "rounds": 1}, max_steps=1
        ).run(id="a")
    finished = set()
    for _ in range(kills):
        trail.write_text("")
        (worker := processes.Process(target=flow.resume, args=("a",))).start()
        time.sleep(chance.uniform(0.01, 0.15))
        worker.kill()
        worker.join()
        assert worker.exitcode == -signal.SIGKILL
        assert not finished & {f"part {n}" for n in trail.read_text().split()}
        finished = set(flow.get("a"))
    rounds = len(flow.get("a")["sums"]) + 2
    assert rounds > kills / 2
    assert flow.resume("a", resources={"rounds": rounds}) == flow.run(resources={"rounds": rounds})


def asking(storage, trail):
    def ask(event: Start, run: Run) -> Stop:
        note(run, run.interrupt("?")["who"])
        time.sleep(run.resources.get("seconds", 0.2))
        return Stop()

    return Workflow([ask], storage=storage, resources={"trail": trail})


def test_of_several_processes_that_resume_a_run_one_wins(durable, tmp_path):
    id, together = asking(durable, tmp_path / "trail").run().workflow_id, processes.Barrier(4)

    def resume():
        flow = asking(durable, tmp_path / "trail")
        together.wait()
        try:
            flow.resume(id, {"who": "me"})
        except WorkflowError:
            os._exit(3)

    workers = [processes.Process(target=resume) for _ in range(4)]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    assert (Counter(each.exitcode for each in workers), (tmp_path / "trail").read_text()) == (
        {0: 1, 3: 3},
        "me\n",
    )


def test_a_live_worker_keeps_its_run_and_a_frozen_one_loses_it(durable, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "LEASE_SECONDS", 0.6)
    flow = asking(durable, tmp_path / "trail")
    id = flow.run().workflow_id

    def resume():
        with pytest.raises(WorkflowError, match="taken over"):
            flow.resume(id, {"who": "first"}, resources={"seconds": 2})

    (worker := processes.Process(target=resume)).start()
    time.sleep(1.2)
    with pytest.raises(BusyError):
        flow.resume(id)
    os.kill(worker.pid, signal.SIGSTOP)
    time.sleep(0.7)
    assert flow.resume(id).status == "done"
    os.kill(worker.pid, signal.SIGCONT)
    worker.join()
    assert worker.exitcode == 0


def test_several_processes_may_create_the_storage_at_once(durable):
    workers = [processes.Process(target=Storage, args=(durable,)) for _ in range(4)]
    for step in ("start", "join"):
        for worker in workers:
            getattr(worker, step)()
    assert {worker.exitcode for worker in workers} == {0}


def test_the_schema_migrates_whole_or_not_at_all(durable, monkeypatch):
    def adding(connection):
        connection.exec_driver_sql("ALTER TABLE ragkit__runs ADD COLUMN extra TEXT")

    Storage(durable).close()
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, adding, adding])
        with pytest.raises(StorageError, match="extra"):
            Storage(durable)
        schema.MIGRATIONS.pop()
        Storage(durable).close()
    with pytest.raises(StorageError, match="upgrade ragkit"):
        Storage(durable)


def test_a_run_stored_with_the_first_schema_goes_on(tmp_path):
    restore_storage(tmp_path / "old.db", 1)
    resources = {"trail": tmp_path / "trail", "rounds": 2}
    flow = Workflow([spread, square, total], storage=tmp_path / "old.db")
    assert flow.resume("a", resources=resources)["sums"] == [5, 50]
    assert "0" not in (tmp_path / "trail").read_text()


def test_bad_storage_names_its_cause_and_no_password(tmp_path, postgres):
    (tmp_path / "junk").write_text("no database " * 100)
    for location, cause in [
        (tmp_path / "junk", "not a database"),
        (tmp_path, "unable to open"),
        ("mysql://host/db", "not mysql://"),
        (f"postgresql://ragkit:hunter2@127.0.0.1:{postgres.port}/postgres", "authentication failed"),
    ]:
        with pytest.raises((StorageError, InputError), match=cause) as raised:
            Storage(location)
        assert "hunter2" not in str(raised.value)


def test_flush_stores_batched_steps(durable, tmp_path):
    def first(event: Start, run: Run) -> Part:
        note(run, "first")
        return Part(n=0)

    async def second(event: Part, run: Run) -> Stop:
        await run.flush()
        return os._exit(0) if run.resources["dies"] else Stop()

    resources = {"trail": tmp_path / "trail", "dies": True}
    flow = Workflow([first, second], storage=durable, resources=resources, batch_writes=True)
    (worker := processes.Process(target=flow.run, kwargs={"id": "a"})).start()
    worker.join()
    assert flow.resume("a", resources={"dies": False}).status == "done"
    assert (tmp_path / "trail").read_text() == "first\n"


def test_a_write_that_is_stored_but_reported_as_failed_is_not_undone(durable, tmp_path, monkeypatch):
    def unacknowledged(lease, *entries, append=runs.Lease.append):
        append(lease, *entries)
        raise StorageError("the connection was lost")

    def pay(event: Start, run: Run) -> Stop:
        return Stop(result=run.once("pay", lambda: note(run, "paid")))

    flow = Workflow([pay], storage=durable, resources={"trail": tmp_path / "trail"})
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(runs.Lease, "append", unacknowledged)
        flow.run(id="a")
    assert (flow.resume("a").status, (tmp_path / "trail").read_text()) == ("done", "paid\n")
