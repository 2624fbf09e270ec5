"""An agent for the tests of front ends. What it does depends on what it is told."""

import asyncio
import itertools

from ragkit import Agent, Document, Index, Message, tool
from ragkit.agent import ToolContext
from ragkit.providers import Response
from ragkit.testing import ScriptedProvider

paid = []


@tool(requires_approval=lambda amount: amount > 100)
def refund(amount: int, context: ToolContext) -> str:
    """Refund the customer."""
    context.emit("receipt", {"amount": amount})
    context.report("progress", {"done": 1})
    paid.append((context.user, amount))
    return f"refunded {amount}"


class Clerk(ScriptedProvider):
    def __init__(self):
        super().__init__()
        self.endless = 0

    async def respond(self, request):
        self.requests.append(request)
        last = request.messages[-1]
        match last.content.splitlines()[-1].split():
            case _ if last.role == "tool_result":
                return Response(Message.assistant("All done."))
            case ["refund", *amounts]:
                calls = [Message.tool_call("refund", {"amount": int(n)}, call_id=f"c{n}") for n in amounts]
                return Response(Message.assistant("One moment."), calls)
            case ["fail"]:
                raise RuntimeError("the password is hunter2")
            case words:
                return Response(Message.assistant(f"You said {' '.join(words)} [1]"))

    async def respond_streaming(self, request):
        if request.messages[-1].content.endswith("ramble"):
            self.endless += 1
            try:
                for count in itertools.count():
                    yield "and so on "
                    await asyncio.sleep(0.01 if count < 3 else 1000)
            finally:
                self.endless -= 1
        async for item in super().respond_streaming(request):
            yield item


def shop(embedder, **settings):
    paid.clear()
    index = Index(":memory:", embedder=embedder)
    index.add(
        Document(
            f"{tenant}-policy", f"Refunds at {tenant} take five days.", {"tenant": tenant, f"of_{tenant}": 1}
        )
        for tenant in ("acme", "zeta")
    )
    return Agent(Clerk(), tools=[refund], knowledge=index, **settings)
