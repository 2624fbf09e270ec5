"""The tool with which a model searches the agent's knowledge itself."""

from ragkit.agent.knowledge import Knowledge, search
from ragkit.agent.tools import Tool, ToolContext
from ragkit.filters import every, parse


class SearchTool(Tool):
    name = "search"
    description = (
        "Search the documents. What it finds is added to the retrieved documents in the user's message. "
        "`filter` may narrow it by metadata, as in: year >= 2020 and type == 'pdf'"
    )

    def __init__(self, knowledge: Knowledge, k: int) -> None:
        self.knowledge, self.k = knowledge, k

    async def run(self, query: str, context: ToolContext, filter: str | None = None) -> str:
        found = await search(self.knowledge, query, self.k, every([context.where, parse(filter or None)]))
        context.turn_state["passages"].extend(found)  # not in the result, which the history keeps
        return f"Found {len(found)} passages, which are among the retrieved documents now."
