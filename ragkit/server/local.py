"""The app of `ragkit serve`: the API and its page, for one person on their own machine."""

from pathlib import Path

from starlette.applications import Starlette
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ragkit.agent import Agent
from ragkit.filters import Where
from ragkit.index import Index
from ragkit.memory import Memory
from ragkit.server.app import create_app
from ragkit.server.caller import Caller
from ragkit.server.http import as_json

_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


def local_app(
    user: str | None, where: Where, index: Index | None, agent: Agent | None, memory: Memory | None
) -> ASGIApp:
    """With no `user` there is only search, which needs nobody's name."""
    caller = Caller(user or "nobody", where)
    has = {
        "user": user,
        "search": index is not None,
        "chat": agent is not None,
        "memories": memory is not None,
    }

    async def identify(request: Request) -> Caller:
        return caller

    async def about(request: Request) -> Response:
        return as_json(has)

    api = create_app(identify, index=index, agent=agent, memory=memory, describe=str)
    page = StaticFiles(directory=Path(__file__).with_name("page"), html=True)
    return _closed_to_other_sites(
        Starlette(routes=[Route("/about", about), Mount("/api", api), Mount("/", page)])
    )


def _closed_to_other_sites(app: ASGIApp) -> ASGIApp:
    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["content-security-policy"] = _POLICY
            await send(message)

        is_allowed = scope["type"] == "lifespan" or _is_own(Headers(scope=scope), scope["path"])
        answer = app if is_allowed else as_json({"error": "ragkit serve answers only its own page"}, 403)
        await answer(scope, receive, send_with_policy)

    return guarded


def _is_own(headers: Headers, path: str) -> bool:
    host = headers.get("host", "")
    return (
        host.partition(":")[0] in ("127.0.0.1", "localhost")  # any site can point its own name at loopback
        and headers.get("origin", f"http://{host}") == f"http://{host}"
        and (path == "/" or headers.get("sec-fetch-site", "none") in ("none", "same-origin"))
    )
