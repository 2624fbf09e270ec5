"""The commands that work on an index."""

import json
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any

import orjson
import typer

from ragkit.cli.hits import print_hits, shortened
from ragkit.cli.progress import progress_bar
from ragkit.cli.terminal import line, print_json, warn
from ragkit.embedders import describe
from ragkit.errors import InputError
from ragkit.filters import Filter, every, parse
from ragkit.index import Index, Mode, Report
from ragkit.index.index import check_question
from ragkit.index.layout import check_metadata
from ragkit.index.sources import existing, resolve
from ragkit.metadata import scalar_problem

StoreOption = Annotated[str, typer.Option(envvar="RAGKIT_STORE", help="The store: a folder or a URL.")]
Namespace = Annotated[str | None, typer.Option(help="Work within this tenant's documents.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DEFAULT_STORE = ".ragkit"


def index(
    paths: Annotated[list[str], typer.Argument(help="Files and folders.")],
    store: StoreOption = DEFAULT_STORE,
    meta: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Metadata; replaces what was given before.")
    ] = None,
    namespace: Namespace = None,
) -> None:
    """Index files and folders, or bring them up to date."""
    metadata = _metadata(meta) if meta else None
    with _open(store, namespace, paths) as opened:
        report = _add(opened, paths, metadata)
    typer.echo(report)
    for cause, count in Counter(report.skipped.values()).most_common():
        example = next(source for source, its_cause in report.skipped.items() if its_cause == cause)
        warn(f"skipped {shortened(example)}{f' and {count - 1:,} more' * (count > 1)}: {cause}")
    if report.failed:
        raise typer.Exit(1)


def search(
    query: str,
    paths: Annotated[
        list[str] | None, typer.Argument(help="Bring these up to date, and search only them.")
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(help="A filter, such as: page <= 20 and type == 'pdf'. All given must match."),
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many hits.")] = 5,
    mode: Mode = "hybrid",
    store: StoreOption = DEFAULT_STORE,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Search the store, or the given files and folders."""
    query, tree = check_question(query), every(map(_filter, where or []))
    with _open(store, namespace, paths or []) as opened:
        report = _add(opened, paths, None) if paths else Report()
        hits = opened.search(query, k, tree, mode=mode, paths=paths or None)
        if not hits:
            reasons = opened.diagnose(tree) or ([str(report)] if paths and report.skipped else [])
            warn("; ".join(["no hits", *reasons]))
    if as_json:
        keys = ("id", "text", "score", "source", "metadata")
        print_json([{key: getattr(hit, key) for key in keys} for hit in hits])
    else:
        print_hits(hits, query)
    if report.failed and not hits:
        raise typer.Exit(1)


def info(store: StoreOption = DEFAULT_STORE, namespace: Namespace = None, as_json: AsJson = False) -> None:
    """Show the store's model, fields and sources."""
    with _open(store, namespace, []) as opened:
        summary, settings = opened.summary(), opened.store.settings
    if as_json:
        print_json({**vars(settings), **vars(summary)})
        return
    typer.echo(line(f"Model: {describe(settings.embedder)}"))
    typer.echo("\nFields:")
    width = max(map(len, summary.fields), default=0)
    for name, types in summary.fields.items():
        typer.echo(line(f"  {name:{width}}  {', '.join(types)}"))
    typer.echo(f"\nSources: {len(summary.sources):,}, with {sum(summary.sources.values()):,} chunks")
    for source, chunks in summary.sources.items():
        typer.echo(line(f"  {chunks:6,}  {shortened(source)}"))


def remove(
    sources: Annotated[list[str], typer.Argument(help="Files, folders, or the sources of Documents.")],
    store: StoreOption = DEFAULT_STORE,
    namespace: Namespace = None,
) -> None:
    """Remove sources from the store. The files themselves stay."""
    with _open(store, namespace, []) as opened:
        files_first = sorted(set(sources), key=lambda source: -len(resolve(source).parts))
        removed = {source: opened.remove(source) for source in files_first}
    typer.echo(f"{sum(removed.values()):,} removed")
    if unknown := [source for source, count in removed.items() if not count]:
        raise InputError(f"not in the index: {', '.join(unknown)}")


def _open(store: str, namespace: str | None, paths: list[str]) -> Index:
    """A store is made only when there is something to put in it."""
    return Index(store, namespace=namespace, create=bool([existing(path) for path in paths]))


def _add(opened: Index, paths: list[str], metadata: dict[str, Any] | None) -> Report:
    with progress_bar():
        report = opened.add(paths, metadata=metadata)
    for source, cause in report.failed.items():
        warn(f"failed {shortened(source)}: {cause}")
    return report


def _filter(text: str) -> Filter:
    """The text spelling, or the dict spelling as JSON."""
    try:
        where = parse(orjson.loads(text) if text.lstrip().startswith("{") else text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"--where starts with '{{' but is not JSON: {error}") from None
    if where is None:  # most often an unset shell variable, which must not widen the search
        raise InputError("--where is empty")
    return where


def _metadata(pairs: list[str]) -> dict[str, Any]:
    """A key that is given several times gets the list of its values."""
    values: dict[str, list[Any]] = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not key or not equals:
            raise InputError(f"--meta takes key=value, not {pair!r}")
        values.setdefault(key, []).append(_typed(text))
    metadata = {key: listed[0] if len(listed) == 1 else listed for key, listed in values.items()}
    check_metadata(metadata)
    return metadata


def _typed(text: str) -> Any:
    """JSON, unless reading it so would lose something: 007, 1.10 and a 20-digit id stay strings."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if isinstance(value, (str, list, dict)) or (json.dumps(value) == text and not scalar_problem(value)):
            return value
    return text
