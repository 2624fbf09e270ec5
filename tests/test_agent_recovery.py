"""What is kept, and what is erased, when a turn does not simply finish."""

import asyncio
import multiprocessing
import os
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest

from helpers import restore_storage
from ragkit import Agent, BusyError, F, InputError, Message, ModelError, Sessions, tool
from ragkit.agent import Retrieval, Session, SqlMessageStore, ToolContext
from ragkit.storage.runs import Lease
from ragkit.testing import ScriptedProvider

calling = Message.tool_call


class Notes:
    def __init__(self):
        self.said = {}

    def recall(self, query, **_):
        return []

    def add(self, messages, **_):
        self.said |= {message.id: message.content for message in messages}

    def forget(self, user):
        self.said.clear()


class Shelf:
    def search(self, query, k, where):
        return [] if query == "Hi" else [f"about {query}"]


def die(*_, **__):
    os._exit(0)


def in_another_process(work):
    (worker := multiprocessing.get_context("fork").Process(target=work)).start()
    worker.join()


def said(agent, **who):
    return [message.content for message in agent.messages(user="ana", **who)]


@pytest.mark.parametrize("reply", [calling("pay"), ModelError("down")], ids=["waits", "fails"])
def test_erase_waits_until_an_unfinished_turn_has_written_its_memory(storage, reply):
    class Slow(Notes):
        def add(self, messages, **_):
            erasing.start()
            erasing.join(0.3)
            super().add(messages)

    pay = tool(name="pay", requires_approval=True)(lambda: None)
    agent = Agent(ScriptedProvider([reply]), tools=[pay], memory=Slow(), storage=storage)
    erasing = threading.Thread(target=agent.sessions.erase, kwargs={"user": "ana"})
    with suppress(ModelError):
        agent.chat("My secret", user="ana")
    erasing.join()
    assert (agent.memory.said, said(agent), agent.workflow.runs()) == ({}, [], [])


def test_erase_waits_for_a_first_turn_that_has_stored_nothing_yet(storage):
    class Slow(Notes):
        def recall(self, query, **_):
            erasing.start()
            erasing.join(0.3)
            return []

    agent = Agent(ScriptedProvider(["Noted"]), memory=Slow(), storage=storage)
    erasing = threading.Thread(target=agent.sessions.erase, kwargs={"user": "ana"})
    assert agent.chat("My secret", user="ana").text == "Noted"
    erasing.join()
    assert (agent.memory.said, said(agent), agent.sessions.count()) == ({}, [], 0)


def test_a_history_never_outlives_the_list_of_its_sessions(durable):
    agent = Agent(ScriptedProvider(["ok"]), history=SqlMessageStore(durable))
    agent.chat("My secret", user="ana")
    assert (Sessions(durable).erase(user="ana"), said(agent)) == (1, [])
    own = SimpleNamespace(
        **{name: getattr(agent.history, name) for name in ("save", "load", "has", "archive", "clear")}
    )
    with pytest.raises(InputError, match="needs storage="):
        Agent(ScriptedProvider(), history=own)
    agent = Agent(ScriptedProvider(["ok"]), history=own, storage=durable)
    agent.chat("My secret", user="ana")
    assert (len(said(agent)), agent.sessions.erase(user="ana"), said(agent)) == (2, 1, [])


@pytest.mark.parametrize("where", ["model", "sibling"])
def test_a_kill_loses_nothing_that_a_search_has_found(durable, where):
    async def crash():
        while "Found" not in str(await asyncio.to_thread(said, agent())):
            await asyncio.sleep(0.01)
        die()

    def agent(*replies):
        searching = {"knowledge": Shelf(), "retrieval": Retrieval(tool=True)}
        return Agent(ScriptedProvider(replies), tools=[crash], storage=durable, **searching)

    calls = [calling("search", {"query": "owls"}), *[calling("crash")] * (where == "sibling")]
    in_another_process(lambda: agent(calls, die).chat("Hi", user="ana"))
    assert [source.text for source in agent("Done").resume(user="ana").sources] == ["about owls"]


@pytest.mark.parametrize(("reply", "kept"), [(die, []), ("Noted", ["Noted"])], ids=["model", "memory"])
def test_a_killed_turn_reaches_the_memory_with_the_next(durable, reply, kept):
    def agent(reply, memory):
        return Agent(ScriptedProvider([reply]), memory=memory, storage=durable)

    dying = SimpleNamespace(recall=Notes().recall, add=die)
    in_another_process(lambda: agent(reply, dying).chat("I moved to Lisbon", user="ana"))
    agent("Yes", notes := Notes()).chat("Are you there?", user="ana")
    assert list(notes.said.values()) == ["I moved to Lisbon", *kept, "Are you there?", "Yes"]


def test_a_message_with_the_last_ones_id_is_a_retry_only_if_it_says_the_same(storage):
    memory = Notes()
    agent = Agent(ScriptedProvider([ModelError("down")] * 2 + ["ok"]), memory=memory, storage=storage)
    for _ in range(2):
        with pytest.raises(ModelError):
            agent.chat(Message.user("Refund 300", id="m1"), user="ana")
    memory.recall = None
    with pytest.raises(TypeError):
        agent.chat(Message.user("Refund 30", id="m1"), user="ana")
    del memory.recall
    assert agent.resume(user="ana").messages[0].content == "Refund 30"
    assert said(agent) == ["Refund 300", "Refund 30", "ok"]


def test_state_that_is_set_during_a_turn_is_kept_beside_a_tools(storage):
    def note(context: ToolContext):
        agent.sessions.set_state(context.session, {"plan": "pro", "old": 1, "n": 0})
        context.state["n"] = 1
        del context.state["old"]

    agent = Agent(ScriptedProvider([calling("note"), "ok"]), tools=[note], storage=storage)
    agent.sessions.set_state(session := Session("agent", "ana", "default"), {"plan": "free", "old": 1})
    agent.chat("Go", user="ana")
    assert agent.sessions.state(session) == {"plan": "pro", "n": 1}


def test_a_tool_does_not_wait_for_its_own_turn():
    def meddle():
        for act in (agent.sessions.erase, agent.sessions.clear, lambda user: agent.chat("Hi", user=user)):
            with pytest.raises(BusyError):
                act(user="ana")
        return "refused"

    agent = Agent(ScriptedProvider(["ok", calling("meddle"), "ok"]), tools=[meddle])
    agent.chat("Earlier", user="ana", session="mon")
    assert agent.chat("Forget me", user="ana").messages[2].content == "refused"
    assert said(agent, session="mon") == ["Earlier", "ok"]


def test_a_cancellation_within_a_tool_does_not_stop_the_turn():
    async def fetch():
        (download := asyncio.create_task(asyncio.sleep(60))).cancel()
        await download

    state = Agent(ScriptedProvider([calling("fetch"), "Sorry"]), tools=[fetch]).chat("Go", user="ana")
    assert (state.text, state.messages[2].status) == ("Sorry", "unknown")


def test_a_turn_with_one_call_stores_its_steps_in_three_transactions(tmp_path, monkeypatch):
    appended, append = [], Lease.append
    monkeypatch.setattr(Lease, "append", lambda *given: appended.append(append(*given)))
    provider, tools = ScriptedProvider([calling("now"), "Noon"]), [tool(name="now")(lambda: 12)]
    Agent(provider, tools=tools, storage=tmp_path / "a.db").chat("When?", user="ana")
    assert len(appended) == 3


def test_a_session_stored_with_the_second_schema_opens_whole_and_resumes(tmp_path):
    paid = []

    @tool(requires_approval=lambda amount: amount > 100)
    def refund(amount: float, context: ToolContext):
        paid.append((amount, context.where, context.state))

    restore_storage(tmp_path / "old.db", 2)
    agent = Agent(ScriptedProvider(["Done"]), tools=[refund], storage=tmp_path / "old.db")
    (session,) = agent.sessions.list(user="ana")
    assert [(each.content, each.status) for each in agent.sessions.messages(session)] == [
        ("Hi", None),
        ("Hello", None),
        ("Refund both", None),
        ("", "done"),
        ("", "pending"),
        ("refunded 5.0", "done"),
    ]
    assert len(agent.sessions.messages(session, archived=False)) == 4
    assert agent.sessions.usage() == [{"calls": 2, "input_tokens": 3, "output_tokens": 1}]
    (call,) = agent.pending(user="ana", session="tue")
    assert agent.resume({call.id: "approve"}, user="ana", session="tue").text == "Done"
    assert paid == [(300, F("tenant") == "acme", {"refunded": 5})]
