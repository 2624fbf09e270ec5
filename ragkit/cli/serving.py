"""`ragkit serve` and `ragkit mcp`."""

import socket
from contextlib import ExitStack, suppress
from typing import Annotated, Any

import typer

from ragkit.cli import memory as memory_commands
from ragkit.cli.agents import DEFAULT_STORAGE, MODEL_HELP, K, MemoryOption, StorageOption, documents, within
from ragkit.cli.documents import DEFAULT_STORE, Namespace, StoreOption
from ragkit.cli.options import Wheres
from ragkit.cli.terminal import warn
from ragkit.errors import InputError
from ragkit.loading import library, users_own
from ragkit.memory import Memory

Paths = Annotated[list[str] | None, typer.Argument(help="Bring these up to date, and serve only them.")]

_SHUTDOWN_SECONDS = 2


def serve(
    paths: Paths = None,
    user: Annotated[str | None, typer.Option(help="Who you are, for chat and memories.")] = None,
    model: Annotated[str | None, typer.Option(envvar="RAGKIT_MODEL", help=f"For chat: {MODEL_HELP}")] = None,
    tool: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:NAME", help="A tool for the chat.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8765,
    where: Wheres = None,
    k: K = 5,
    store: StoreOption = DEFAULT_STORE,
    memory: MemoryOption = memory_commands.DEFAULT_STORE,
    storage: StorageOption = DEFAULT_STORAGE,
    namespace: Namespace = None,
) -> None:
    """Search, chat and look after your memories in a browser, on this machine only."""
    import uvicorn

    from ragkit.agent import Agent, Retrieval
    from ragkit.providers import as_provider
    from ragkit.server.local import local_app

    if tool and not (model and user):
        raise InputError("--tool is for chat, which needs --model and --user")
    if model and user is None:
        warn("chat is off, since it needs --user too")
    provider = as_provider(model) if model and user else None
    tools, tree = [_tool(name) for name in tool or []], within(paths, where)
    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        # Or each answer waits 40 ms for an ACK.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        index = documents(stack, store, namespace, paths)
        if index is None and not user:
            raise InputError("there is nothing to serve: name files or folders, or run `ragkit index` first")
        remembered, agent = stack.enter_context(Memory(memory)) if user else None, None
        if provider is not None:
            agent = Agent(
                provider,
                knowledge=index,
                retrieval=Retrieval(k),
                memory=remembered,
                tools=tools,
                storage=storage,
            )
            stack.enter_context(agent)
        app = local_app(user, tree, index, agent, remembered)
        config = uvicorn.Config(
            app, ws="none", log_level="warning", timeout_graceful_shutdown=_SHUTDOWN_SECONDS
        )
        typer.echo(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}/ until Ctrl-C")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def mcp(
    user: Annotated[str, typer.Option(help="Whose memories the tools work on.")],
    paths: Paths = None,
    where: Wheres = None,
    store: StoreOption = DEFAULT_STORE,
    memory: MemoryOption = memory_commands.DEFAULT_STORE,
    namespace: Namespace = None,
) -> None:
    """Offer search, remember, recall and forget to an MCP client, on stdin and stdout."""
    library("mcp", InputError, "ragkit mcp")
    from ragkit.integrations.mcp import create_server

    tree = within(paths, where)
    with ExitStack() as stack:
        index, remembered = documents(stack, store, namespace, paths), stack.enter_context(Memory(memory))
        create_server(user=user, memory=remembered, index=index, where=tree).run()


def _tool(name: str) -> Any:
    found = users_own(name, InputError, "tool")
    return found() if isinstance(found, type) else found
