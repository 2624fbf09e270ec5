"""The adapters, judged by each protocol's own client."""

import asyncio
import json
import threading
from collections import Counter

import httpx
import numpy as np
import pytest
from starlette.applications import Starlette
from starlette.responses import StreamingResponse
from starlette.routing import Route

from ragkit import InputError
from ragkit.server import Caller, create_app
from ragkit.streaming import Activity, AgUi, Vercel
from ragkit.workflow import Event, Run, Start, Stop, Workflow
from servers import serving
from shop import paid, shop


@pytest.fixture
def url(embedder):
    with serving(create_app(lambda request: Caller("ana"), agent=shop(embedder))) as address:
        yield address


def history(url, protocol):
    return httpx.get(f"{url}/history", params={"session": "mon", "protocol": protocol}).json()["messages"]


def answer(id, **payload):
    return {"interruptId": id, "status": "resolved", "payload": payload}


def test_ag_ui_carries_text_tools_and_approval(node, url):
    resume = [
        answer("c200", approved=True),
        answer("c300", approved=False, reason="too much"),
        answer("c400", approved=True, editedArgs={"amount": 150}),
        {"interruptId": "c500", "status": "cancelled"},
    ]
    turns = [{"say": "refund 5 200 300 400 500"}, {"resume": resume}, {"say": "fail"}, {"say": "thanks"}]
    ((asked, decided, failed, last),) = node("ag-ui.js", [{"url": f"{url}/chat/ag-ui", "turns": turns}])
    assert not any("refused" in run for run in (asked, decided, last))
    kinds = {event["type"] for event in asked["events"]}
    assert kinds >= {"STEP_STARTED", "STEP_FINISHED", "ACTIVITY_SNAPSHOT", "CUSTOM", "TOOL_CALL_RESULT"}
    interrupts = asked["events"][-1]["outcome"]["interrupts"]
    assert [each["toolCallId"] for each in interrupts] == ["c200", "c300", "c400", "c500"]
    assert sorted(amount for _, amount in paid) == [5, 150, 200]
    assert decided["messages"][-1]["content"] == "All done."
    assert "too much" in str(decided["messages"])
    assert failed["events"][-1] == {"type": "RUN_ERROR", "message": "Something went wrong on the server."}

    stored = history(url, "ag-ui")
    assert {each["id"] for each in stored} == {
        each["id"] for each in last["messages"] if each["role"] != "activity"
    }
    ((reloaded,),) = node(
        "ag-ui.js", [{"url": f"{url}/chat/ag-ui", "turns": [{"say": "hi"}], "history": stored}]
    )
    assert (reloaded["messages"][-1]["content"], "refused" in reloaded) == ("You said hi [1]", False)


def test_vercel_carries_text_tools_and_approval(node, url):
    answers = [{"id": "c200", "approved": True}, {"id": "c300", "approved": False, "reason": "too much"}]
    turns = [{"say": "refund 5 200 300"}, {"answers": answers}, {"say": "fail"}]
    ((asked, decided, failed),) = node("vercel.js", [{"url": f"{url}/chat/vercel", "turns": turns}])

    def states(message):
        return [
            part.get("state", part["type"]) for part in message["parts"] if part["type"] != "source-document"
        ]

    assert states(asked["messages"][-1])[2:] == [
        "output-available",
        "approval-requested",
        "approval-requested",
    ]
    ends = ["output-available", "output-available", "output-denied", "step-start"]
    assert states(decided["messages"][-1]) == ["step-start", "done", *ends, "done"]
    assert states(history(url, "vercel")[1]) == ["step-start", "text", *ends, "text"]
    assert (len(decided["messages"]), paid) == (2, [("ana", 5), ("ana", 200)])
    assert {part["type"] for part in asked["data"]} == {
        "data-receipt",
        "data-progress",
        "data-sources",
        "data-step",
    }
    assert "data-" not in str(decided["messages"]) + str(history(url, "vercel"))
    assert "acme-policy" in [part.get("title") for part in asked["messages"][-1]["parts"]]
    assert ("error" in decided, failed["error"]) == (False, "Something went wrong on the server.")


def test_a_vercel_page_that_is_loaded_again_can_still_approve(node, url):
    node("vercel.js", [{"url": f"{url}/chat/vercel", "turns": [{"say": "refund 200"}]}])
    turns = [{"answers": [{"id": "c200", "approved": True}]}]
    ((run,),) = node(
        "vercel.js", [{"url": f"{url}/chat/vercel", "turns": turns, "history": history(url, "vercel")}]
    )
    assert (run["messages"][-1]["parts"][-1]["text"], paid) == ("All done.", [("ana", 200)])


@pytest.mark.parametrize("protocol", [AgUi, Vercel])
def test_after_an_error_or_a_stop_at_any_point_all_is_closed_once(node, embedder, protocol):
    recorded = list(shop(embedder).stream("refund 5 6", user="ana"))

    def cut_short(at, fails):
        async def chunks():
            for chunk in recorded[:at]:
                yield chunk
            if fails:
                raise InputError("broken")
            adapter.stop()
            await asyncio.sleep(1000)

        return (adapter := protocol()).asse(chunks())

    async def respond(request):
        return StreamingResponse(cut_short(**request.path_params), headers=protocol.headers)

    cases = [(at, fails) for at in range(len(recorded)) for fails in (0, 1)]
    with serving(Starlette(routes=[Route("/{at:int}/{fails:int}", respond, methods=["POST"])])) as url:
        conversations = [{"url": f"{url}/{at}/{fails}", "turns": [{"say": "hi"}]} for at, fails in cases]
        results = node("ag-ui.js" if protocol is AgUi else "vercel.js", conversations)
        with httpx.Client() as client:
            bodies = [client.post(each["url"]).text for each in conversations]
    assert len(cases) > 30
    for (_, fails), (run,), body in zip(cases, results, bodies, strict=True):
        events = [json.loads(line[6:]) for line in body.splitlines() if line.startswith("data: {")]
        count = Counter(event["type"] for event in events)
        if protocol is AgUi:
            assert ("refused" not in run, len(run["events"])) == (True, len(events))
            assert (
                count["RUN_ERROR" if fails else "RUN_FINISHED"]
                == count["RUN_ERROR"] + count["RUN_FINISHED"]
                == 1
            )
            assert count["STEP_STARTED"] == count["STEP_FINISHED"]
            assert count["TEXT_MESSAGE_START"] == count["TEXT_MESSAGE_END"]
            assert fails or events[-1]["outcome"] == {"type": "cancelled"}
        else:
            assert run.get("error") == ("broken" if fails else None)
            assert events[-1]["type"] == ("error" if fails else "abort")
            assert count["error"] + count["abort"] + count["finish"] == 1
            assert count["start-step"] == count["finish-step"]
            states = {part.get("state") for message in run["messages"] for part in message["parts"]}
            assert states <= {None, "done", "output-available", "output-error"}


class Drafted(Event):
    words: int


def write(event: Start, run: Run) -> Drafted:
    for item in ("Dear ", "", "Ana", Activity("draft", {"share": np.float32(0.5), "eta": float("nan")})):
        run.emit(item)
    run.emit(Drafted(words=2))
    return Drafted(words=2)


def review(event: Drafted, run: Run) -> Stop:
    return Stop(result=run.interrupt({"publish?": event.words}))


def test_a_workflow_streams_too():
    flow = Workflow([write, review])
    events = list(AgUi().events(flow.events(steps=True, id="w")))
    assert [event["delta"] for event in events if "delta" in event] == ["Dear ", "Ana"]
    assert [event["content"] for event in events if "content" in event] == [{"share": 0.5, "eta": None}]
    assert {"type": "CUSTOM", "name": "Drafted", "value": {"words": 2}} in events
    (interrupt,) = events[-1]["outcome"]["interrupts"]
    assert interrupt["metadata"] == {"workflowId": "w", "request": {"publish?": 2}}
    *_, result, end = Vercel().events(flow.aresume_events("w", {"ok": True}))
    assert (result["data"], end["type"]) == ({"ok": True}, "finish")


def test_what_is_not_json_ends_the_run_with_its_name():
    assert "a lock was emitted" in list(AgUi().events([threading.Lock()]))[-1]["message"]


def test_a_hidden_error_is_logged_and_kept(embedder, caplog):
    adapter = AgUi()
    assert "hunter2" not in "".join(adapter.sse(shop(embedder).stream("fail", user="ana")))
    assert "hunter2" in caplog.text
    assert "hunter2" in str(adapter.error)
    with pytest.raises(InputError, match="one run"):
        list(adapter.events([]))


@pytest.mark.parametrize("method", ["stream", "astream"])
def test_stopping_reaches_a_model_that_is_silent(embedder, method):
    agent, adapter, deltas = shop(embedder), AgUi(), 0
    for event in adapter.events(getattr(agent, method)("ramble", user="ana")):
        if (deltas := deltas + ("delta" in event)) == 4:
            adapter.stop()
    assert (event["outcome"], agent.messages(user="ana")[-1].status) == ({"type": "cancelled"}, "stopped")


def test_a_quiet_stream_sends_comments(monkeypatch):
    async def slow():
        await asyncio.sleep(0.2)
        yield "late"

    monkeypatch.setattr("ragkit.streaming.adapter._QUIET_SECONDS", 0.01)
    assert ": waiting\n\n" in list(Vercel().sse(slow()))


class Line(Event):
    letter: str


async def test_parallel_branches_keep_their_texts_apart():
    def fork(event: Start, run: Run) -> list[Line]:
        return [Line(letter="a"), Line(letter="b")]

    async def speak(event: Line, run: Run) -> None:
        for _ in range(3):
            run.emit(event.letter)
            await asyncio.sleep(0.01)

    texts = Counter()
    async for event in AgUi().aevents(Workflow([fork, speak]).aevents(steps=True)):
        texts[event.get("messageId"), event.get("delta")] += "delta" in event
    assert sorted((letter, count) for (_, letter), count in (+texts).items()) == [("a", 3), ("b", 3)]


def test_a_workflows_interrupt_is_answered_with_any_payload():
    body = {"threadId": "w", "resume": [answer("0.0", ok=True)]}
    assert AgUi.read(json.dumps(body)).answers == {"0.0": {"ok": True}}


def test_an_approval_is_never_lost_to_a_message_or_spoilt_by_a_stale_page(node, url):
    approval = [{"id": "c200", "approved": True}]
    turns = [{"say": "refund 200"}, {"answers": approval, "say": "and hurry"}]
    ((_, both),) = node("vercel.js", [{"url": f"{url}/chat/vercel", "turns": turns}])
    assert ("decisions first" in both["error"], paid) == (True, [])
    stale = {"url": f"{url}/chat/vercel", "turns": [{"answers": approval}], "history": history(url, "vercel")}
    httpx.post(f"{url}/approve", json={"session": "mon", "decisions": {"c200": "approve"}})
    ((run,),) = node("vercel.js", [stale])
    assert ("load the history" in run["error"], "output-error" in str(run), paid) == (
        True,
        False,
        [("ana", 200)],
    )
