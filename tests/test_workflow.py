import asyncio
import threading
import time
from datetime import datetime, timedelta
from itertools import takewhile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from ragkit import BusyError, Document, InputError, RagkitError, StorageError, WorkflowError, events
from ragkit.telemetry import instrument
from ragkit.workflow import Event, Middleware, Run, Start, State, Stop, Workflow
from ragkit.workflow.branches import Branch
from ragkit.workflow.progress import Progress, Task


class Draft(Event):
    text: str


class Part(Event):
    n: int


class Square(Event):
    n: int


def write(event: Start, run: Run) -> Draft:
    run.emit("writing")
    return Draft(text="hello")


def review(event: Draft, run: Run) -> Stop:
    run.state["answer"] = run.interrupt({"publish?": event.text})
    return Stop(result=event.text)


def spread(event: Start, run: Run) -> list[Part]:
    return [Part(n=n) for n in range(run.state["parts"])]


def gather(squares: list[Square], run: Run) -> Stop:
    return Stop(result=[each.n for each in squares])


def alone(body, **options):
    def only(event: Start, run: Run) -> Stop:
        return Stop(result=body(run))

    return Workflow([only], **options)


def test_a_run_waits_for_its_answer(storage):
    flow = Workflow([write, review], storage=storage)
    state = flow.run({"given": 1})
    assert (state.interrupted, state.request, state) == (True, {"publish?": "hello"}, {"given": 1})
    assert flow.resume(state.workflow_id).request == flow.get(state.workflow_id).request == state.request
    state = Workflow([write, review], storage=storage).resume(state.workflow_id, {"ok": True})
    assert (state.interrupted, state["answer"], state.result) == (False, {"ok": True}, "hello")
    for id, cause in ((state.workflow_id, "has finished"), ("nope", "no run nope")):
        with pytest.raises(WorkflowError, match=cause):
            flow.resume(id, {})


def test_a_resumed_node_starts_from_the_old_state_and_repeats_no_effect(storage):
    sent = []

    def body(run):
        run.state["log"].append("entered")
        receipt = run.once("mail", lambda: sent.append(1) or {"id": len(sent)})
        try:
            return [receipt, run.interrupt("first"), run.interrupt("second")]
        except Exception:
            return "swallowed"

    flow = alone(body, storage=storage)
    first = flow.run({"log": []})
    second = flow.resume(id := first.workflow_id, {})
    assert (first["log"], first.request, second.request) == ([], "first", "second")
    with pytest.raises(WorkflowError, match="does not wait"):
        flow.resume(id, {"again": 1}, interrupt=next(iter(first.requests)))
    state = flow.resume(id, {"b": 2})
    assert (state.result, state["log"], sent) == ([{"id": 1}, {}, {"b": 2}], ["entered"], [1])


@pytest.mark.parametrize("parts", [0, 1, 4])
@pytest.mark.parametrize("kind", ["sync", "async"])
def test_branches_run_at_once_and_join_in_order(storage, kind, parts):
    everyone = threading.Barrier(parts or 1, timeout=10)

    def square(event: Part, run: Run) -> Square:
        run.state["seen"].append(event.n)
        run.state["by"][str(event.n)] = True
        everyone.wait()
        time.sleep(0.01 * (parts - event.n))
        return Square(n=event.n**2)

    class Squaring:
        async def __call__(self, event: Part, run: Run) -> Square:
            return await asyncio.to_thread(square, event, run)

    flow = Workflow([spread, square if kind == "sync" else Squaring, gather], storage=storage)
    state = flow.run({"parts": parts, "seen": [], "by": {}})
    assert state.result == [n**2 for n in range(parts)]
    assert sorted(state["seen"]) == sorted(map(int, state["by"])) == list(range(parts))


def test_an_update_is_never_lost_between_branches():
    everyone = threading.Barrier(2, timeout=10)

    def count(event: Part, run: Run) -> Square:
        run.state["count"] += 1
        everyone.wait()
        return Square(n=0)

    with pytest.raises(WorkflowError, match="two branches changed 'count'"):
        Workflow([spread, count, gather]).run({"parts": 2, "count": 0})


def test_each_branch_gets_its_own_answer(storage):
    entered = []

    async def ask(event: Part, run: Run) -> Square:
        entered.append(event.n)
        return Square(n=run.interrupt(event.n)["n"] if event.n else -1)

    flow = Workflow([spread, ask, gather], storage=storage)
    state = flow.run({"parts": 4})
    id, (one, two, three) = state.workflow_id, state.requests
    with pytest.raises(WorkflowError, match="3 interrupts: say which"):
        flow.resume(id, {"n": 0})
    assert flow.resume(id, {"n": 20}, interrupt=two).requests == {one: 1, three: 3}
    assert flow.resume(id, answers={one: {"n": 10}, three: {"n": 30}}).result == [-1, 10, 20, 30]
    assert sorted(entered) == [0, 1, 1, 2, 2, 3, 3]


def test_stop_ends_the_other_branches():
    async def race(event: Part, run: Run) -> Stop:
        await asyncio.sleep(60 * event.n)
        return Stop(result=event.n)

    assert Workflow([spread, race]).run({"parts": 3}).result == 0


def test_a_loop_has_a_limit_and_its_effects_happen_in_each_round(storage):
    effects = []

    def loop(event: Start | Part, run: Run) -> Part | Stop:
        run.once("effect", lambda: effects.append(1))
        run.state["n"] = run.state.get("n", 0) + 1
        run.state["bulk"] = str(run.state["n"]) * 100_000
        return Part(n=0) if run.state["n"] < 30 else Stop()

    with pytest.raises(WorkflowError, match="limit of 20 steps"):
        Workflow([loop], storage=storage, max_steps=20).run(id="a")
    assert Workflow([loop], storage=storage).resume("a")["n"] == len(effects) == 30


def test_a_failed_run_goes_on_from_its_last_step_with_new_resources(storage):
    calls = []

    def fetch(event: Part, run: Run) -> Square:
        calls.append(event.n)
        return Square(n=6 // (event.n + run.resources["offset"]))

    flow = Workflow([spread, fetch, gather], storage=storage, resources={"offset": 0, "secret": object()})
    with pytest.raises(ZeroDivisionError):
        flow.run({"parts": 2}, id="a")
    assert [run.workflow_id for run in flow.runs("failed")] == ["a"]
    assert (flow.resume("a", resources={"offset": 2}).result, sorted(calls)) == ([3, 6], [0, 0, 1])


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ({"a": [{1}]}, r"state\['x'\]\['a'\]\[0\] is a set"),
        (float("nan"), "is nan"),
        ({1: 2}, "key 1"),
        ((1,), "tuple"),
        (datetime.now(), "datetime"),
    ],
    ids=range(5),
)
def test_state_that_would_not_come_back_is_refused_by_name(value, cause):
    with pytest.raises(InputError, match=cause):
        alone(lambda run: run.state.update(x=value)).run()


def test_any_text_and_number_is_stored(storage):
    odd = {"text": "a\0\ud800é'%", "big": 10**30}
    flow = alone(lambda run: run.interrupt(odd), storage=storage)
    state = flow.resume(flow.run(odd).workflow_id, odd)
    assert state == state.result == odd


def test_bad_wiring_is_found_when_the_workflow_is_built():
    def again(event: Draft, run: Run) -> Stop: ...
    def bare(event, run): ...
    def text(event: Start, run: Run) -> str: ...

    for nodes, cause in [
        ([write], "Draft, which write returns, has no node"),
        ([write, review, again], "two nodes: review and again"),
        ([review], "no node takes Start"),
        ([write, review, gather], "gather can never run"),
        ([bare], "needs annotations"),
        ([text], "not a subclass of Event"),
        ([lambda event: 1], r"must take \(event, run\)"),
    ]:
        with pytest.raises(WorkflowError, match=cause):
            Workflow(nodes)


def test_a_node_is_held_to_its_annotation():
    def liar(event: Start, run: Run) -> Stop:
        return Draft(text="")

    with pytest.raises(WorkflowError, match="liar returned a Draft"):
        Workflow([liar]).run()


def test_events_stream_while_the_node_runs_and_leaving_stops_the_run(storage):
    def chatter(run):
        while run.resources["endless"]:
            run.emit("tick")
            time.sleep(0.001)

    flow = alone(chatter, storage=storage)
    for item in flow.events(id="a", resources={"endless": True}):
        with pytest.raises(BusyError):
            flow.resume("a")
        assert item == "tick"
        break
    assert flow.get("a").status == "stopped"
    assert [type(item) for item in flow.resume_events("a", steps=True, resources={"endless": False})] == [
        events.NodeStarted,
        events.NodeFinished,
        State,
    ]


def test_sync_names_work_inside_a_running_loop_and_inside_a_node():
    inner = alone(lambda run: threading.get_ident())
    outer = alone(lambda run: inner.run().result)

    async def notebook_cell():
        return outer.run().result, (await outer.arun()).status

    assert asyncio.run(notebook_cell()) == (threading.get_ident(), "done")

    async def blocking(event: Start, run: Run) -> Stop:
        inner.run()

    with pytest.raises(RagkitError, match="await"):
        Workflow([blocking]).run()


@pytest.mark.parametrize("error", [KeyboardInterrupt, SystemExit])
def test_ctrl_c_leaves_a_run_that_can_go_on(error):
    def body(run):
        if run.resources:
            raise error

    flow = alone(body)
    with pytest.raises(error):
        flow.run(id="a", resources={"fail": True})
    assert flow.resume("a").status == "done"


def test_middleware_wraps_each_node_and_may_replace_its_event():
    class Shout(Middleware):
        def before(self, node, event, state, resources):
            state["trail"].append(f"{resources['who']} {node.name}")

        async def after(self, node, event, state, resources):
            return Draft(text=event.text.upper()) if isinstance(event, Draft) else None

    state = Workflow([write, review], middleware=[Shout()]).run({"trail": []}, resources={"who": "ana"})
    assert (state.request, state["trail"]) == ({"publish?": "HELLO"}, ["ana write"])


def test_runs_are_listed_and_pruned_by_workflow(storage):
    flow, other = Workflow([write, review], storage=storage), alone(lambda run: 1, storage=storage)
    for id in "ab":
        flow.run(id=id)
    flow.resume("a", {})
    other.run(id="c")
    assert [(run.workflow_id, run.status) for run in flow.runs()] == [("a", "done"), ("b", "interrupted")]
    with pytest.raises(WorkflowError, match="exists already"):
        flow.run(id="b")
    with pytest.raises(WorkflowError, match="workflow named 'write'"):
        other.resume("b", {})
    assert [flow.prune(timedelta(days=1)), flow.prune(), flow.prune(), flow.prune(status="interrupted")] == [
        0,
        1,
        0,
        1,
    ]
    assert (flow.runs(), len(other.runs())) == ([], 1)


def test_mermaid():
    assert Workflow([write, review]).to_mermaid().split("\n    ")[3:] == [
        'n0["write"]',
        'n1["review"]',
        'start -->|"Start"| n0',
        'n0 -->|"Draft"| n1',
        'n1 -->|"Stop"| stop',
    ]


def test_spans_nest_and_hold_no_text(index, memory):
    def body(run):
        index.add(Document("secret name", "secret text"))
        memory.remember("secret fact", user="secret user")
        return index.search("secret")[0].text

    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    stop = instrument(provider)
    with (
        events.listening(events.Event, lambda event: 1 / 0),
        provider.get_tracer("app").start_as_current_span("app"),
    ):
        alone(body).run()
    stop()
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    parents = {span.name: names[span.parent.span_id] for span in spans if span.parent}
    assert (
        parents.items()
        >= {
            "workflow only": "app",
            "node only": "workflow only",
            "Searched": "node only",
            "MemoryChanged": "node only",
        }.items()
    )
    assert "secret" not in "".join(span.to_json() for span in spans)


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_branches_that_stop_at_once_give_one_result(storage, kind):
    everyone = threading.Barrier(4, timeout=10)

    def together(event: Part, run: Run) -> Stop:
        run.state["count"] += 1
        everyone.wait()
        return Stop(result="won")

    async def in_turn(event: Part, run: Run) -> Stop:
        return Stop(result="won")

    flow = Workflow([spread, together if kind == "sync" else in_turn], storage=storage)
    assert {flow.run({"parts": 4, "count": 0}).result for _ in range(5)} == {"won"}
    assert {run.status for run in flow.runs()} == {"done"}


def test_a_subclass_of_stop_keeps_its_fields_and_its_result():
    class Done(Stop):
        n: int

    def finish(event: Start, run: Run) -> Done:
        return Done(n=1, **run.state)

    assert Workflow([finish]).run().result == {"n": 1}
    assert Workflow([finish]).run({"result": "a"}).result == {"n": 1, "result": "a"}


@pytest.mark.parametrize("parts", [1, 3])
def test_a_join_runs_though_every_branch_gives_nothing(parts):
    def skip(event: Part, run: Run) -> Square | None:
        return None

    assert Workflow([spread, skip, gather]).run({"parts": parts}).result == []


@pytest.mark.parametrize("ender", ["fork", "join"])
def test_none_ends_a_loop_outside_its_branches(ender):
    def fork(event: Start | Draft, run: Run) -> list[Part] | None:
        return None if isinstance(event, Draft) else [Part(n=1), Part(n=2)]

    def square(event: Part, run: Run) -> Square:
        return Square(n=event.n)

    def again(squares: list[Square], run: Run) -> Draft | None:
        run.state["joined"] += 1
        return None if ender == "join" else Draft(text="")

    assert Workflow([fork, square, again], max_steps=20).run({"joined": 0}) == {"joined": 1}


def test_a_nodes_own_storage_error_loses_no_progress(storage):
    log = []

    def pay(event: Start, run: Run) -> Part:
        log.append("paid")
        return Part(n=0)

    def look_up(event: Part, run: Run) -> Stop:
        run.once("mail", lambda: log.append("mailed"))
        if run.resources:
            raise StorageError("another database is down")
        return Stop()

    flow = Workflow([pay, look_up], storage=storage)
    with pytest.raises(StorageError):
        flow.run(id="a", resources={"down": True})
    assert (flow.resume("a").status, log) == ("done", ["paid", "mailed"])


def test_the_answer_that_a_step_failed_with_can_be_corrected(storage):
    def ask(event: Part, run: Run) -> Square:
        return Square(n=run.interrupt("?", id=f"q{event.n}")["n"])

    flow = Workflow([spread, ask, gather], storage=storage)
    flow.run({"parts": 2}, id="a")
    with pytest.raises(KeyError):
        flow.resume("a", {"m": 1}, interrupt="q0")
    with pytest.raises(WorkflowError, match="say which"):
        flow.resume("a", {"n": 1})
    assert list(flow.resume("a", {"n": 1}, interrupt="q0").requests) == ["q1"]
    with pytest.raises(KeyError):
        flow.resume("a", {"m": 2})
    assert flow.resume("a", {"n": 2}).result == [1, 2]


def test_an_interrupt_that_could_get_anothers_answer_is_refused():
    def same_id(event: Part, run: Run) -> Square:
        run.interrupt(event.n, id="approve")

    async def in_effect(event: Start, run: Run) -> Stop:
        await run.aonce("ask", lambda: run.interrupt("?"))

    with pytest.raises(WorkflowError, match="two interrupts wait with the id 'approve'"):
        Workflow([spread, same_id, gather]).run({"parts": 2})
    for flow in (Workflow([in_effect]), alone(lambda run: run.once("ask", lambda: run.interrupt("?")))):
        with pytest.raises(InputError, match="a side effect cannot interrupt"):
            flow.run()


def test_a_run_whose_event_has_changed_still_waits(storage):
    class Draft(Event):
        body: str

    def changed(event: Start | Draft, run: Run) -> Stop: ...

    flow = Workflow([write, review], storage=storage)
    flow.run(id="a")
    with pytest.raises(WorkflowError, match=r"Draft, whose fields have changed since: .*body"):
        Workflow([changed], storage=storage, name="write").resume("a", {})
    assert flow.resume("a", {}).result == "hello"


@pytest.mark.parametrize("next_first", [False, True])
def test_a_loop_that_forks_each_round_joins_in_order_and_is_stored_small(tmp_path, next_first):
    def page(event: Start | Part, run: Run) -> list[Part | Square]:
        n = getattr(event, "n", 0)
        return [Square(n=n), *[Part(n=n + 1)] * (n < 2999)][:: -1 if next_first else 1]

    def gather(squares: list[Square], run: Run) -> Stop:
        run.interrupt({})
        return Stop(result=[each.n for each in squares])

    with Workflow([page, gather], storage=tmp_path / "runs.db") as flow:
        id = flow.run().workflow_id
    assert (tmp_path / "runs.db").stat().st_size < 1_500_000
    with Workflow([page, gather], storage=tmp_path / "runs.db") as flow:
        assert flow.resume(id, {}).result == sorted(range(3000), reverse=next_first)


@given(st.lists(st.tuples(st.sampled_from([0, 40]), st.lists(st.integers(0, 2), max_size=4)), min_size=1))
def test_branches_sort_part_and_are_stored_as_their_lists_of_places(ways):
    paths, trunk = [[1] * start + rest for start, rest in ways], Branch()
    tasks = {id: Task(id, "Part", None, trunk.below(path)) for id, path in enumerate(paths)}
    progress = Progress.load(Progress({}, tasks).snapshot(), [])
    assert [task.branch.places(0) for task in progress.tasks.values()] == paths
    ids = [task.id for task in progress.in_order()]
    assert ids == sorted(tasks, key=paths.__getitem__)
    (joined,) = progress.apply(["step", ids, {}, [["Square", None]], None])
    common = takewhile(lambda places: len(set(places)) == 1, zip(*paths, strict=False))
    assert joined.branch.places(0) == [places[0] for places in common]
