"""`ragkit memory`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from ragkit.cli.options import AsJson, Meta, Wheres, WithRerank, filter_of, metadata_of
from ragkit.cli.terminal import line, print_json, warn
from ragkit.errors import InputError
from ragkit.jsonfile import read_json
from ragkit.memory import Memory, Remembered
from ragkit.messages import Message
from ragkit.rerankers import CrossEncoder

app = typer.Typer(help="Keep and recall what users said.")

DEFAULT_STORE = ".ragkit-memory"
Store = Annotated[str, typer.Option(envvar="RAGKIT_MEMORY", help="The memory's store: a folder or a URL.")]
User = Annotated[str, typer.Option(help="Whose memories.")]
Session = Annotated[str | None, typer.Option(help="One conversation.")]
Agent = Annotated[str | None, typer.Option(help="The agent whose memories these are.")]
Group = Annotated[str | None, typer.Option(help="The group that shares them.")]


@app.command()
def add(
    user: User,
    text: Annotated[str | None, typer.Argument(help="What was said, or the fact.")] = None,
    file: Annotated[Path | None, typer.Option(help="Messages, as JSON or JSON Lines.")] = None,
    fact: Annotated[bool, typer.Option("--fact", help="Keep the text as a fact.")] = False,
    key: Annotated[str | None, typer.Option(help="Keep it as a fact that supersedes this key's.")] = None,
    expires: Annotated[str | None, typer.Option(help="Keep it as a fact until this date.")] = None,
    role: Annotated[str | None, typer.Option(help="user, which is the default, or assistant.")] = None,
    name: Annotated[str | None, typer.Option(help="The speaker's.")] = None,
    id: Annotated[str | None, typer.Option(help="The message's.")] = None,
    at: Annotated[str | None, typer.Option(help="When it was said, such as 2026-05-08T13:56.")] = None,
    meta: Meta = None,
    session: Session = None,
    agent: Agent = None,
    group: Group = None,
    store: Store = DEFAULT_STORE,
) -> None:
    """Keep one turn, a file of them, or a fact."""
    scope: dict[str, Any] = {"user": user, "session": session, "agent": agent, "group": group}
    of_turn = _given(role=role, name=name, id=id)
    of_fact = _given(fact=fact or None, key=key, expires=expires)
    if (text is None) == (file is None):
        raise InputError("give either a text or --file")
    if file is not None and (unused := of_turn | of_fact | _given(at=at, meta=meta)):
        raise InputError(f"--{next(iter(unused))} goes with a text, not with --file")
    if of_turn and of_fact:
        raise InputError(f"--{next(iter(of_turn))} is for a turn, and --{next(iter(of_fact))} for a fact")
    details: dict[str, Any] = {"created_at": at, "metadata": metadata_of(meta)}
    if file is not None:
        messages = [message for item in read_json(file) for message in _messages_in(item)]
    elif not of_fact:
        messages = [Message.from_dict({"role": "user", "content": text, **of_turn, **details})]
    with Memory(store) as memory:
        if of_fact:
            typer.echo(
                f"remembered {memory.remember(text or '', key=key, expires=expires, **details, **scope).id}"
            )
        else:
            added = memory.add(messages, **scope)
            rest = f", {len(messages) - added:,} known already or not kept" * (added < len(messages))
            typer.echo(f"{added:,} added{rest}")


@app.command()
def recall(
    query: str,
    user: User,
    k: Annotated[int, typer.Option("-k", min=1, help="How many.")] = 10,
    where: Wheres = None,
    since: Annotated[str | None, typer.Option(help="From this date on.")] = None,
    until: Annotated[str | None, typer.Option(help="Before this date.")] = None,
    prompt: Annotated[bool, typer.Option("--prompt", help="Print a block for a prompt, or nothing.")] = False,
    rerank: WithRerank = False,
    agent: Agent = None,
    group: Group = None,
    store: Store = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Find the turns and facts that answer a question."""
    with Memory(store, reranker=CrossEncoder() if rerank else None, create=False) as memory:
        found = memory.recall(
            query, user=user, k=k, where=filter_of(where), since=since, until=until, agent=agent, group=group
        )
        if prompt:
            for row in memory.render(found).splitlines():
                typer.echo(line(row))
        else:
            _show(found, as_json)


@app.command("list")
def list_memories(
    user: User,
    session: Session = None,
    where: Wheres = None,
    history: Annotated[bool, typer.Option("--history", help="With superseded and expired facts.")] = False,
    agent: Agent = None,
    group: Group = None,
    store: Store = DEFAULT_STORE,
    as_json: AsJson = False,
) -> None:
    """Show a user's memories, oldest first."""
    with Memory(store, create=False) as memory:
        tree = filter_of(where)
        _show(
            memory.list(user=user, session=session, where=tree, history=history, agent=agent, group=group),
            as_json,
        )


@app.command()
def forget(
    user: User,
    id: Annotated[str | None, typer.Option(help="A memory's id, or a message's.")] = None,
    session: Session = None,
    agent: Agent = None,
    group: Group = None,
    store: Store = DEFAULT_STORE,
) -> None:
    """Remove a memory, a session or, with no selector, all of a user's memories."""
    with Memory(store, create=False) as memory:
        count = memory.forget(user=user, **_given(id=id, session=session, agent=agent, group=group))
    typer.echo(f"{count:,} forgotten")


@app.command()
def export(user: User, store: Store = DEFAULT_STORE) -> None:
    """Print everything that is kept of a user, as JSON."""
    with Memory(store, create=False) as memory:
        print_json(memory.export(user=user))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _messages_in(item: Any) -> list[Any]:
    """A chat request, or a line of a fine-tuning file, holds its messages under a key."""
    inner = item.get("messages") if isinstance(item, dict) else None
    return inner if isinstance(inner, list) else [item]


def _show(items: Iterable[Remembered], as_json: bool) -> None:
    listed = list(items)
    if as_json:
        print_json([item.to_dict() for item in listed])
        return
    for item in listed:
        notes = [item.session, item.key and f"key {item.key}", item.superseded and "superseded", item.id]
        details = ", ".join([f"{item.created_at:%Y-%m-%d %H:%M}", *(note for note in notes if note)])
        who = typer.style(line(item.speaker or item.role or "fact"), bold=True)
        typer.echo(f"{who}: {line(item.text)}\n  {typer.style(line(details), dim=True)}")
    if not listed:
        warn("no memories")
