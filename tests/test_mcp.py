import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from ragkit import FilterError, Memory
from ragkit.integrations.mcp import create_server


def test_the_official_client_searches_remembers_recalls_and_forgets(docs):
    with Memory(docs.parent / ".ragkit-memory") as memory:
        bos = memory.remember("Lives in Oslo", user="bo")
    arguments = ["-m", "ragkit", "mcp", "docs", "--user", "ana", "--where", 'type == "md"']
    server = StdioServerParameters(
        command=sys.executable, args=arguments, cwd=docs.parent, env=dict(os.environ)
    )

    async def converse():
        async def call(tool, **given):
            result = await client.call_tool(tool, given)
            return result.content[0].text if result.is_error else result.structured_content

        async with Client(server) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert list(tools) == ["search", "remember", "recall", "forget"]
            assert not any("user" in tool.input_schema["properties"] for tool in tools.values())
            assert (
                tools["search"].annotations.read_only_hint,
                tools["forget"].annotations.destructive_hint,
            ) == (True, True)

            assert "sixteen weeks" in (await call("search", query="time off for a baby"))["hits"][0]["text"]
            assert await call("search", query="deployments", where='type == "txt"') == {
                "hits": [],
                "notes": [],
            }
            assert "did you mean 'type'" in (await call("search", query="a", where="tpye == 1"))["notes"][0]
            assert "syntax error" in await call("search", query="a", where="type ==")

            await call("remember", text="Lives in Porto", key="city")
            fact = await call("remember", text="Lives in Lisbon", key="city")
            assert await call("recall", query="where does she live?", user="bo") == {"memories": [fact]}
            assert "no memory with the id" in await call("forget", id=bos.id)
            assert "not empty" in await call("forget", id="")
            assert await call("forget", id=fact["id"]) == {"forgotten": 1}
            assert "Lisbon" not in str(await call("recall", query="Lisbon"))

    asyncio.run(converse())
    with Memory(docs.parent / ".ragkit-memory") as memory:
        assert memory.list(user="bo") == [bos]


@pytest.mark.parametrize("where", [{}, ""])
def test_an_empty_restriction_is_refused(where):
    with Memory(":memory:") as memory, pytest.raises(FilterError, match="empty"):
        create_server(user="ana", memory=memory, where=where)
