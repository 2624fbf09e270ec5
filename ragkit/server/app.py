"""The routes, and what is done for each of them: identify the caller, read the body, answer in JSON."""

from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from ragkit.agent import Agent
from ragkit.bridge import call
from ragkit.errors import BusyError, DecisionError, InputError, RagkitError
from ragkit.index import Index
from ragkit.memory import Memory
from ragkit.server.caller import Caller
from ragkit.server.chat import ChatRoutes
from ragkit.server.http import Asked, Handler, as_json, read_body
from ragkit.server.memories import MemoryRoutes
from ragkit.server.search import SearchRoutes
from ragkit.streaming.adapter import HIDDEN, Describe, for_strangers

Identify = Callable[[Request], Caller | Awaitable[Caller | None] | None]


def create_app(
    identify: Identify,
    *,
    index: Index | None = None,
    agent: Agent | None = None,
    memory: Memory | None = None,
    max_body: int = 4_000_000,
    describe: Describe = for_strangers,
) -> Starlette:
    """`identify`, sync or async, gives each request's Caller, or None to refuse it.

    `index` and `memory` are the agent's, unless given. `describe` gives what a client sees of an error.
    """
    if not callable(identify):
        raise InputError(f"identify must be a function from a request to a Caller, not {identify!r}")
    handlers: dict[str, Handler] = {}
    knowledge, remembers = (agent.knowledge, agent.memory) if agent else (None, None)
    if isinstance(searched := index or knowledge, Index):
        where = agent.where if agent and searched is knowledge else None
        handlers |= SearchRoutes(searched, where).handlers()
    if isinstance(remembered := memory or remembers, Memory):
        handlers |= MemoryRoutes(remembered).handlers()
    if agent is not None:
        handlers |= ChatRoutes(agent, describe).handlers()
    if not handlers:
        raise InputError("there is nothing to serve: give an Index, an Agent or a Memory")

    def route(name: str, handler: Handler) -> Route:
        async def endpoint(request: Request) -> Response:
            caller = await _identified(identify, request)
            try:
                body = await read_body(request, max_body) if request.method == "POST" else b""
                answer = await handler(Asked(caller, body, {**request.query_params, **request.path_params}))
            except RagkitError as error:
                return as_json({"error": describe(error)}, _status(error))
            except ClientDisconnect:
                return Response(status_code=400)
            return answer if isinstance(answer, Response) else as_json(answer)

        method, path = name.split()
        return Route(path, endpoint, methods=[method], name=name)

    routes = [*(route(*pair) for pair in handlers.items()), Route("/receiver.js", _receiver)]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refused, Exception: _failed})


async def _identified(identify: Identify, request: Request) -> Caller:
    if (caller := await call(identify, request)) is None:
        raise HTTPException(401, "you are not signed in")
    if not isinstance(caller, Caller):
        raise InputError(f"identify must return a Caller or None, not a {type(caller).__name__}")
    return caller


def _status(error: RagkitError) -> int:
    if isinstance(error, (BusyError, DecisionError)):
        return 409
    return 400 if isinstance(error, InputError) else 500


async def _refused(request: Request, error: Any) -> Response:
    response = as_json({"error": error.detail}, error.status_code)
    response.headers.update(error.headers or {})
    return response


async def _failed(request: Request, error: Exception) -> Response:
    """Starlette then raises the error again, for the server's log."""
    return as_json({"error": HIDDEN}, 500)


def _receiver(request: Request) -> Response:
    return Response((files("ragkit.streaming") / "receiver.js").read_bytes(), media_type="text/javascript")
