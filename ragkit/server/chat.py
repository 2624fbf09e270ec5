"""Chat in each protocol, decisions, stopping, and history."""

import asyncio
from functools import partial
from typing import Any

from starlette.types import Receive, Scope, Send

from ragkit.agent import Agent
from ragkit.agent.agent import Who
from ragkit.agent.window import is_summary
from ragkit.bridge import in_thread
from ragkit.errors import DecisionError, InputError
from ragkit.server.http import Asked, Body, EventStream, Handler
from ragkit.streaming import Adapter, AgUi, Vercel
from ragkit.streaming.adapter import ChatRequest, Describe
from ragkit.streaming.bodies import Id, parsed
from ragkit.streaming.chunks import ToolCall
from ragkit.streaming.sources import Output

PROTOCOLS: dict[str, type[Adapter]] = {"ag-ui": AgUi, "vercel": Vercel}

_STOP_SECONDS = 10  # a sync tool cannot be stopped, and the answer to /stop should not wait for ever


class Stop(Body):
    session: Id


class Approve(Stop):
    decisions: dict[str, Any]


class _Turn(EventStream):
    """It is in `under_way` for as long as it runs."""

    def __init__(self, adapter: Adapter, output: Output, who: Who, under_way: set["_Turn"]) -> None:
        super().__init__(adapter, output)
        self.who, self._under_way = who, under_way
        self.ended = asyncio.get_running_loop().create_future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._under_way.add(self)
        try:
            await super().__call__(scope, receive, send)
        finally:
            self._under_way.remove(self)
            self.ended.set_result(None)


class ChatRoutes:
    def __init__(self, agent: Agent, describe: Describe) -> None:
        self.agent, self.describe = agent, describe
        self._under_way: set[_Turn] = set()

    def handlers(self) -> dict[str, Handler]:
        return {
            **{f"POST /chat/{name}": partial(self.chat, protocol) for name, protocol in PROTOCOLS.items()},
            "POST /approve": self.approve,
            "POST /stop": self.stop,
            "GET /history": self.history,
            "GET /sessions": self.sessions,
        }

    async def chat(self, protocol: type[Adapter], asked: Asked) -> EventStream:
        request = protocol.read(asked.body)
        who = _who(asked, request.session)
        if request.answers:
            raise InputError('a resolved interrupt needs a payload such as {"approved": true}')
        if request.decisions:
            _check_decisions(request, await in_thread(self.agent.pending, **who))
        if request.message is None:
            output = self.agent.aresume_stream(request.decisions, **who)
        else:
            output = self.agent.astream(request.message, where=asked.caller.where, **who)
        return _Turn(protocol(describe=self.describe, **request.settings), output, who, self._under_way)

    async def approve(self, asked: Asked) -> dict[str, Any]:
        given = parsed(Approve, asked.body)
        state = await self.agent.aresume(given.decisions, **_who(asked, given.session))
        return {"text": state.text, "pending": state.pending}

    async def stop(self, asked: Asked) -> dict[str, bool]:
        who = _who(asked, parsed(Stop, asked.body).session)
        if turns := [turn for turn in self._under_way if turn.who == who]:
            for turn in turns:
                turn.adapter.stop()
            await asyncio.wait([turn.ended for turn in turns], timeout=_STOP_SECONDS)
        return {"stopped": bool(turns)}

    async def history(self, asked: Asked) -> dict[str, Any]:
        who, name = _who(asked, asked.parameters.get("session", "")), asked.parameters.get("protocol")
        if name is not None and name not in PROTOCOLS:
            raise InputError(f"protocol is one of {', '.join(PROTOCOLS)}, not {name!r}")
        stored = await in_thread(self.agent.messages, **who)
        said = [message for message in stored if not is_summary(message)]
        # The extras are the provider's, and may hold the model's hidden reasoning.
        own = ({key: value for key, value in each.to_dict().items() if key != "extras"} for each in said)
        messages = list(own) if name is None else PROTOCOLS[name].history(said)
        return {"messages": messages, "pending": await in_thread(self.agent.pending, **who)}

    async def sessions(self, asked: Asked) -> dict[str, Any]:
        offset, limit = asked.page()
        user, group = asked.caller.user, False if asked.caller.group is None else asked.caller.group
        whose: dict[str, Any] = {"agent": self.agent.name, "user": user, "group": group}
        mine = await in_thread(self.agent.sessions.list, limit=limit, offset=offset, **whose)
        keys = ("session", "created_at", "updated_at")
        return {"sessions": [{key: getattr(each, key) for key in keys} for each in mine]}


def _check_decisions(request: ChatRequest, pending: list[ToolCall]) -> None:
    """Before the stream begins, since an error in it would mark every decided call as failed."""
    waiting = {call.id for call in pending}
    if request.message is None and (stale := request.decisions.keys() - waiting):
        raise DecisionError(f"the call {min(stale)!r} does not wait for a decision: load the history again")
    accepted = {id for id, each in request.decisions.items() if each == "approve" or "edit" in each}
    if request.message is not None and accepted & waiting:  # the message would reject them
        raise InputError("send the decisions first, and the new message once they have been answered")


def _who(asked: Asked, session: str) -> Who:
    return {"user": asked.caller.user, "session": session, "group": asked.caller.group}
