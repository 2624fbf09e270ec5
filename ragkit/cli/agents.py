"""`ragkit ask` and `ragkit chat`."""

import sys
import uuid
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ragkit.cli import memory as memory_commands
from ragkit.cli.documents import DEFAULT_STORE, Namespace, StoreOption, open_index, update
from ragkit.cli.hits import place_of
from ragkit.cli.options import Wheres, filter_of
from ragkit.cli.terminal import line, printable, warn
from ragkit.errors import ModelError
from ragkit.filters import Filter, every
from ragkit.index import Index
from ragkit.index.layout import under
from ragkit.index.sources import resolve
from ragkit.memory import Memory

if TYPE_CHECKING:
    from ragkit.agent import Chunk

DEFAULT_STORAGE = ".ragkit-chat/chat.db"
MODEL_HELP = "openai:MODEL, anthropic:MODEL or ollama:MODEL."
Model = Annotated[str, typer.Option(envvar="RAGKIT_MODEL", help=MODEL_HELP)]
Paths = Annotated[list[str] | None, typer.Argument(help="Bring these up to date, and answer only from them.")]
K = Annotated[int, typer.Option("-k", min=1, help="How many passages.")]
MemoryOption = Annotated[
    str, typer.Option(envvar="RAGKIT_MEMORY", help="The memory's store: a folder or a URL.")
]
StorageOption = Annotated[
    str, typer.Option(envvar="RAGKIT_STORAGE", help="For history: a file or a Postgres URL.")
]


def ask(
    question: str,
    model: Model,
    paths: Paths = None,
    where: Wheres = None,
    k: K = 5,
    store: StoreOption = DEFAULT_STORE,
    namespace: Namespace = None,
) -> None:
    """Answer a question from the documents, with citations."""
    from ragkit.agent import Agent, Retrieval
    from ragkit.providers import as_provider

    provider, tree = as_provider(model), within(paths, where)
    with open_index(store, namespace, paths or []) as index:
        if paths:
            update(index, paths)
        _show(
            Agent(provider, knowledge=index, retrieval=Retrieval(k), where=tree).stream(question, user="you")
        )


def chat(
    user: Annotated[str, typer.Option(help="Who you are to the memory.")],
    model: Model,
    paths: Paths = None,
    session: Annotated[str | None, typer.Option(help="Go on with this conversation. Else a new one.")] = None,
    distil: Annotated[bool, typer.Option("--distil", help="Also draw facts from what you say.")] = False,
    where: Wheres = None,
    k: K = 5,
    store: StoreOption = DEFAULT_STORE,
    memory: MemoryOption = memory_commands.DEFAULT_STORE,
    storage: StorageOption = DEFAULT_STORAGE,
    namespace: Namespace = None,
) -> None:
    """Talk to an agent that remembers you, and has the documents if there are any. Ctrl-D ends it."""
    from ragkit.agent import Agent, Retrieval
    from ragkit.providers import as_provider

    provider, tree, session = as_provider(model), within(paths, where), session or uuid.uuid4().hex[:8]
    with ExitStack() as stack:
        index = documents(stack, store, namespace, paths)
        remembered = stack.enter_context(Memory(memory))
        agent = Agent(
            provider,
            knowledge=index,
            retrieval=Retrieval(k),
            where=tree,
            memory=remembered,
            distil=distil,
            storage=storage,
        )
        stack.enter_context(agent)
        warn(f"Session {session}")
        failed = False
        with suppress(EOFError):
            while True:
                if (said := input("> " if sys.stdin.isatty() else "")).strip():
                    try:
                        _show(agent.stream(said, user=user, session=session))
                    except KeyboardInterrupt:
                        warn("stopped")
                    except ModelError as error:
                        warn(f"error: {error}")
                        failed = True
    raise typer.Exit(failed)


def documents(stack: ExitStack, store: str, namespace: str | None, paths: list[str] | None) -> Index | None:
    """The index with `paths` up to date, or None if none was asked for and the default one does not exist."""
    if not paths and store == DEFAULT_STORE and not Path(store).exists():
        return None
    index = stack.enter_context(open_index(store, namespace, paths or []))
    if paths:
        update(index, paths)
    return index


def within(paths: list[str] | None, where: list[str] | None) -> Filter | None:
    return every([filter_of(where), under(map(resolve, paths)) if paths else None])


def _show(chunks: "Generator[Chunk, None, None]") -> None:
    from ragkit.agent import Finished, TextDelta

    state, any_text = None, False
    try:
        with closing(chunks):
            for chunk in chunks:
                if isinstance(chunk, TextDelta):
                    any_text = True
                    typer.echo(printable(chunk.text), nl=False)
                elif isinstance(chunk, Finished):
                    state = chunk.state
    finally:
        typer.echo("\n" * any_text, nl=False)
    if state and state.sources:
        typer.echo("\nSources:" if state.cited else "\nSearched, but not cited:")
        for source in state.cited or state.sources:
            typer.echo(line(f"[{source.number}] {', '.join(place_of(source.source, source.metadata))}"))
