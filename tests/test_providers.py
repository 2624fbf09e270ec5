import asyncio
import sys
from typing import NamedTuple

import anthropic
import openai
import pytest
from pydantic import BaseModel

from ragkit import Agent, InputError, Message, ModelError, tool
from ragkit.agent import Summarise, TextDelta, Window
from ragkit.providers import Anthropic, OpenAI, Usage, as_provider


class City(BaseModel):
    name: str
    people: int


@tool
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@pytest.fixture(params=["openai:m", "anthropic:m"])
def model(request, model_server):
    return request.param


def test_a_response_carries_its_message_usage_body_and_headers(model, model_server):
    model_server.replies = [["Hello there"]] * 2
    provider = as_provider(model)
    *pieces, streamed = provider.stream([Message.system("Be brief"), Message.user("Hi")])
    for response in (provider.chat("Hi"), streamed):
        assert (response.text, response.usage, response.headers["x-request-id"]) == (
            "Hello there",
            Usage(11, 5),
            "req_1",
        )
        assert response.raw
    assert pieces == ["Hello", " there"]
    assert f"{model.partition(':')[0]}-key" in str(model_server.headers[0])


@pytest.mark.parametrize("kind", [OpenAI, Anthropic])
def test_config_is_overridden_for_one_call_and_the_callers_client_is_used(kind, model_server):
    model_server.replies = [["a"], ["b"]]
    client = (openai if kind is OpenAI else anthropic).DefaultAsyncHttpxClient(headers={"x-mine": "yes"})
    provider = kind("m", config={"temperature": 0.5, "max_tokens": 9}, http_client=client)
    provider.chat("Hi", temperature=0, extra={"seed": 1})
    provider.chat("Hi")
    sent = [(each["temperature"], each["max_tokens"], each.get("seed")) for each in model_server.requests]
    assert (sent, model_server.headers[1]["x-mine"]) == ([(0, 9, 1), (0.5, 9, None)], "yes")
    with pytest.raises(InputError, match="temprature"):
        provider.chat("Hi", temprature=1)


def test_one_provider_serves_one_event_loop_after_another(model, model_server):
    model_server.replies, provider = [["a"], ["b"], ["c"]], as_provider(model)
    assert [asyncio.run(provider.achat("Hi")).text for _ in "ab"] + [provider.chat("Hi").text] == [
        "a",
        "b",
        "c",
    ]


def test_structured_output_is_retried_with_its_error(model, model_server):
    model_server.replies = [
        ['{"name": "Oslo"}'],
        ['```json\n{"name": "Oslo", "people": 7}\n```'],
        *[["no"]] * 3,
    ]
    assert as_provider(model).structured(City, "Name one") == City(name="Oslo", people=7)
    assert "json_schema" in str(model_server.requests[0])
    assert "people: Field required" in str(model_server.requests[1]["messages"][-1])
    with pytest.raises(ModelError, match="no valid City"):
        as_provider(model).structured(City, "Name one")


def test_failures_are_retried_or_named(model, model_server):
    model_server.failures, model_server.replies = [429, 500], [["ok"], ["so far cut"]]
    assert as_provider(model).chat("Hi").text == "ok"
    with pytest.raises(ModelError, match="ended before its answer"):
        list(as_provider(model).stream("Hi"))
    model_server.failures = [401]
    with pytest.raises(ModelError, match=r"401.*says no"):
        as_provider(model).chat("Hi")


@pytest.mark.parametrize("streams", [False, True])
def test_tool_calls_make_the_round_trip(model, model_server, streams):
    model_server.replies = [
        ["Adding.", ("c1", "add", {"a": 1, "b": 2}), ("c2", "add", {"a": "x"})],
        ["Three"],
        ["Yes"],
    ]
    agent = Agent(
        model, tools=[add], instructions="Be brief", config={"extra": {"thinking": {"type": "adaptive"}}}
    )
    state = (
        list(agent.stream("1 + 2?", user="ana"))[-1].state if streams else agent.chat("1 + 2?", user="ana")
    )
    results = {each.call_id: each for each in state.messages if each.role == "tool_result"}
    assert (state.text, state.usage, results["c1"].content, results["c2"].is_error) == (
        "Three",
        Usage(22, 10),
        "3",
        True,
    )
    assert agent.chat("Sure?", user="ana").text == "Yes"
    if model.startswith("anthropic"):
        signed = {"type": "thinking", "thinking": "hmm", "signature": "signed"}
        assert model_server.requests[1]["messages"][1]["content"][0] == signed


@pytest.mark.parametrize("arguments", ['{"a": 1', "[1]", '{"a": NaN}', '{"a": "\\ud800"}'])
def test_arguments_that_are_no_json_object_go_back_to_the_model(model_server, arguments):
    model_server.replies = [[("c1", "add", arguments)], ["Sorry"]]
    assert Agent("openai:m", tools=[add]).chat("Add", user="ana").text == "Sorry"
    assert "not a JSON object" in model_server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize("how", ["break", "cancel"])
def test_stopping_closes_the_connection_and_keeps_the_text_so_far(model, model_server, how):
    model_server.replies, agent = [["Once endless"], ["Fine"]], Agent(model)

    async def cancelled():
        async def read():
            async for chunk in agent.astream("Tell a story", user="ana"):
                if isinstance(chunk, TextDelta):
                    reading.cancel()

        await asyncio.wait([reading := asyncio.create_task(read())])

    if how == "cancel":
        asyncio.run(cancelled())
    else:
        for chunk in agent.stream("Tell a story", user="ana"):
            if isinstance(chunk, TextDelta):
                break
    assert model_server.hung_up.wait(5)
    stopped = agent.messages(user="ana")[-1]
    assert (stopped.content[:4], stopped.status, agent.sessions.usage()[0]["calls"]) == ("Once", "stopped", 1)
    assert agent.chat("Enough", user="ana").text == "Fine"


def test_extra_fields_are_overridden_one_by_one(model_server):
    model_server.replies = [["ok"]]
    provider = OpenAI("m", config={"extra": {"store": False, "seed": 0}})
    Agent(provider, config={"extra": {"user": "u"}}).chat("Hi", user="ana", config={"extra": {"seed": 1}})
    assert model_server.requests[0].items() >= {"store": False, "seed": 1, "user": "u"}.items()


def test_a_long_answer_may_be_asked_for(model, model_server):
    model_server.replies = [["Hello there"]]
    response = as_provider(model).chat("Hi", max_tokens=32_000)
    assert (response.text, response.usage, response.raw["model"]) == ("Hello there", Usage(11, 5), "m")


def test_names_and_ids_that_a_vendor_would_refuse_are_not_sent_back(model, model_server):
    ids = ["x" * 70 + "1", "x" * 70 + "2", "a.b", "a_b"]
    model_server.replies = [[(id, "multi_tool_use.parallel", {}) for id in ids], ["Sorry"]]
    state = Agent(model, tools=[add]).chat("Add", user="ana")
    assert (state.text, [each.call_id for each in state.messages[1:5]]) == ("Sorry", ids)


def test_a_tuples_schema_has_items(model, model_server):
    class Point(NamedTuple):
        x: int
        y: int

    class Route(BaseModel):
        stops: list[tuple[str, Point]]

    def plot(at: tuple[int, int], to: Point): ...

    model_server.replies = [['{"stops": []}']]
    assert Agent(model, tools=[plot]).structured(Route, "Plan", user="ana") == Route(stops=[])


def test_an_answer_that_was_cut_and_given_again_is_not_sent(model, model_server):
    model_server.replies = [["Let me cut"], [("c1", "add", {"a": 1, "b": 2})], ["Three"]]
    agent = Agent(model, tools=[add], config={"extra": {"thinking": {"type": "adaptive"}}})
    with pytest.raises(ModelError):
        list(agent.stream("1 + 2?", user="ana"))
    assert agent.resume(user="ana").text == "Three"
    assert "Let me" not in str(model_server.requests[-1])


def test_whatever_a_window_keeps_the_user_speaks_first(model, model_server):
    class LastThree(Window):
        def shrink(self, messages, provider):
            return messages[-3:]

    model_server.replies, agent = [["ok"]] * 3, Agent(model, window=LastThree(1))
    for said in "abc":
        agent.chat(said, user="ana")
    assert [each["role"] for each in model_server.requests[-1]["messages"]] == ["user", "assistant", "user"]


def test_a_summarys_model_may_be_a_string(model, model_server):
    model_server.replies, agent = [["ok"], ["gist"], ["ok"]], Agent(model, window=Summarise(1, model))
    for said in "ab":
        agent.chat(said, user="ana")
    assert "gist" in str(model_server.requests[-1])


@pytest.mark.parametrize(("model", "sdk"), [("ollama:x", "openai"), ("anthropic:x", "anthropic")])
def test_a_missing_sdk_is_named_before_any_work(monkeypatch, model, sdk):
    monkeypatch.setitem(sys.modules, sdk, None)
    with pytest.raises(ModelError, match=f"pip install {sdk}"):
        as_provider(model)
