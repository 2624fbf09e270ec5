"""Memory attached to other frameworks' agents. Each `ask` returns what the model saw, and what was kept."""

import asyncio
from dataclasses import dataclass

import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openai import AsyncOpenAI
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

import agents
from ragkit import InputError, Memory
from ragkit.integrations import langgraph as langgraph_hooks
from ragkit.integrations.langgraph import MemoryMiddleware
from ragkit.integrations.openai_agents import with_memory
from ragkit.integrations.pydantic_ai import MemoryCapability


@dataclass
class Context:
    name: str | None


def name_of(context):
    return context.name


def clock() -> str:
    """The time."""
    return "noon"


def langgraph(memory, user, session, text, server, is_async=False, by_hand=False):
    seen = []

    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

        def _generate(self, messages, *rest, **options):
            seen.append(str(messages))
            return super()._generate(messages, *rest, **options)

    replies = iter([AIMessage("", tool_calls=[{"name": "clock", "args": {}, "id": "1"}]), AIMessage("Noted")])
    middleware = [MemoryMiddleware(memory, user=name_of)]
    agent = create_agent(
        Model(messages=replies), [clock], middleware=middleware, checkpointer=InMemorySaver()
    )
    if by_hand:
        model = langgraph_hooks.with_memory(Model(messages=replies), memory, user=name_of)
        graph = StateGraph(MessagesState).add_node("tools", ToolNode([clock])).add_edge("tools", "think")
        graph.add_node("think", lambda state: {"messages": model.invoke(state["messages"])})
        agent = (
            graph.add_conditional_edges("think", tools_condition)
            .set_entry_point("think")
            .compile(InMemorySaver())
        )
    given = {"messages": [{"role": "user", "content": text}]}, {"configurable": {"thread_id": session}}
    if is_async:
        return seen, asyncio.run(agent.ainvoke(*given, context=Context(user)))
    return seen, agent.invoke(*given, context=Context(user))


def langgraph_async(*arguments):
    return langgraph(*arguments, is_async=True)


def langgraph_by_hand(*arguments):
    return langgraph(*arguments, by_hand=True)


def pydantic(memory, user, session, text, server):
    seen = []

    def reply(messages, info):
        seen.append(str(messages))
        return ModelResponse([ToolCallPart("clock") if len(seen) == 1 else TextPart("Noted")])

    agent = pydantic_ai.Agent(
        FunctionModel(reply), tools=[clock], capabilities=[MemoryCapability(memory, user=name_of)]
    )
    return seen, asyncio.run(agent.run(text, deps=Context(user), conversation_id=session)).all_messages()


def agents_sdk(memory, user, session, text, server, streams=False):
    agents.set_tracing_disabled(True)
    server.requests.clear()
    server.replies += [[("c1", "clock", {})], ["Noted"]]

    async def run():
        async with AsyncOpenAI() as client:
            model = agents.OpenAIChatCompletionsModel("m", client)
            agent, history = (
                agents.Agent("a", model=model, tools=[agents.function_tool(clock)]),
                agents.SQLiteSession("s"),
            )
            options = {
                "context": Context(user),
                "session": history,
                **with_memory(memory, user=name_of, session=session),
            }
            if streams:
                async for _ in agents.Runner.run_streamed(agent, text, **options).stream_events():
                    pass
            else:
                await agents.Runner.run(agent, text, **options)
            return await history.get_items()

    kept = asyncio.run(run())
    return list(map(str, server.requests)), kept


def agents_sdk_streaming(*arguments):
    return agents_sdk(*arguments, streams=True)


@pytest.mark.parametrize(
    "ask", [langgraph, langgraph_async, langgraph_by_hand, pydantic, agents_sdk, agents_sdk_streaming]
)
def test_what_was_said_on_monday_is_recalled_on_tuesday(ask, model_server):
    memory = Memory(":memory:")
    ask(memory, "ana", "mon", "I moved to Lisbon", model_server)
    assert [(each.role, each.text, each.session) for each in memory.list(user="ana")] == [
        ("user", "I moved to Lisbon", "mon"),
        ("assistant", "Noted", "mon"),
    ]
    seen, kept = ask(memory, "ana", "tue", "Which city did I move to?", model_server)
    assert [prompt.count("Lisbon") for prompt in seen] == [1, 1]
    assert ("Lisbon" in str(kept), "Which city" in str(kept)) == (False, True)
    assert [each.text for each in memory.list(user="ana", session="tue")] == [
        "Which city did I move to?",
        "Noted",
    ]
    assert "Lisbon" not in str(ask(memory, "bo", "tue", "Which city did I move to?", model_server))
    with pytest.raises(InputError, match="user"):
        ask(memory, None, "tue", "Which city did I move to?", model_server)


def test_a_summary_is_not_stored_as_the_users_words(memory):
    summaries = GenericFakeChatModel(messages=iter(["A summary"]))
    middleware = [
        SummarizationMiddleware(summaries, trigger=("messages", 3), keep=("messages", 2)),
        MemoryMiddleware(memory, user="ana"),
    ]
    agent = create_agent(GenericFakeChatModel(messages=iter(["Noted"])), middleware=middleware)
    said = [("user", "Hello"), ("assistant", "Hi"), ("user", "I have a cat"), ("user", "She is grey")]
    assert "A summary" in str(agent.invoke({"messages": said}))
    assert [each.text for each in memory.list(user="ana")] == ["I have a cat", "She is grey", "Noted"]


async def test_an_answer_that_a_guardrail_blocks_is_not_stored(memory, model_server):
    agents.set_tracing_disabled(True)
    model_server.replies.append(["A secret"])
    block = agents.OutputGuardrail(lambda *_: agents.GuardrailFunctionOutput(None, tripwire_triggered=True))
    async with AsyncOpenAI() as client:
        agent = agents.Agent(
            "a", model=agents.OpenAIChatCompletionsModel("m", client), output_guardrails=[block]
        )
        with pytest.raises(agents.OutputGuardrailTripwireTriggered):
            await agents.Runner.run(agent, "Tell me", **with_memory(memory, user="ana"))
    assert [each.text for each in memory.list(user="ana")] == ["Tell me"]
