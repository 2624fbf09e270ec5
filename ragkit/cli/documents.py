"""The commands that work on an index."""

import os
from collections import Counter
from typing import Annotated, Any

import typer

from ragkit.cli.hits import print_hits, shortened
from ragkit.cli.options import (
    AsJson,
    Diversity,
    EmbedderName,
    MaxPerSource,
    Meta,
    MinCosine,
    Wheres,
    WithNeighbours,
    WithRerank,
    filter_of,
    metadata_of,
    steps_of,
)
from ragkit.cli.progress import progress_bar
from ragkit.cli.terminal import line, print_json, warn
from ragkit.embedders import describe
from ragkit.errors import InputError
from ragkit.index import Index, Mode, Report
from ragkit.index.index import check_question
from ragkit.index.sources import existing, resolve

StoreOption = Annotated[str, typer.Option(envvar="RAGKIT_STORE", help="The store: a folder or a URL.")]
Namespace = Annotated[str | None, typer.Option(help="Work within this tenant's documents.")]
TextFields = Annotated[
    list[str] | None,
    typer.Option("--text-field", help="Of CSV and JSON records. Their other fields become metadata."),
]
Passwords = Annotated[list[str] | None, typer.Option(help="For encrypted PDFs; or set RAGKIT_PASSWORD.")]
ReaderOptions = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Such as encoding=cp1252 or day_first=true.")
]
DEFAULT_STORE = ".ragkit"
_MAX_CAUSES = 20


def index(
    paths: Annotated[list[str], typer.Argument(help="Files and folders.")],
    store: StoreOption = DEFAULT_STORE,
    meta: Meta = None,
    text_fields: TextFields = None,
    password: Passwords = None,
    reader_option: ReaderOptions = None,
    embedder: EmbedderName = None,
    namespace: Namespace = None,
) -> None:
    """Index files and folders, or bring them up to date."""
    metadata, options = metadata_of(meta), _options(text_fields, password, reader_option)
    with open_index(store, namespace, paths, embedder) as opened:
        report = update(opened, paths, metadata, options)
    typer.echo(report)
    causes = Counter(report.skipped.values())
    for cause, count in (listed := causes.most_common(_MAX_CAUSES)):
        example = next(source for source, its_cause in report.skipped.items() if its_cause == cause)
        warn(f"skipped {shortened(example)}{f' and {count - 1:,} more' * (count > 1)}: {cause}")
    if others := causes.total() - sum(count for _, count in listed):
        warn(f"skipped {others:,} more, for other causes")
    if report.failed:
        raise typer.Exit(1)


def search(
    query: str,
    paths: Annotated[
        list[str] | None, typer.Argument(help="Bring these up to date, and search only them.")
    ] = None,
    where: Wheres = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many hits.")] = 5,
    mode: Mode = "hybrid",
    rerank: WithRerank = False,
    diversity: Diversity = None,
    min_cosine: MinCosine = None,
    per_source: MaxPerSource = None,
    neighbours: WithNeighbours = None,
    text_fields: TextFields = None,
    password: Passwords = None,
    reader_option: ReaderOptions = None,
    embedder: EmbedderName = None,
    store: StoreOption = DEFAULT_STORE,
    namespace: Namespace = None,
    as_json: AsJson = False,
) -> None:
    """Search the store, or the given files and folders."""
    query, tree = check_question(query), filter_of(where)
    steps = steps_of(rerank, diversity, min_cosine, per_source, neighbours)
    options = _options(text_fields, password, reader_option)
    with open_index(store, namespace, paths or [], embedder) as opened:
        report = update(opened, paths, None, options) if paths else Report()
        hits = opened.search(query, k, tree, mode=mode, paths=paths or None, steps=steps)
        if not hits:
            reasons = opened.diagnose(tree) or ([str(report)] if paths and report.skipped else [])
            warn("; ".join(["no hits", *reasons]))
    if as_json:
        print_json([hit.to_dict() for hit in hits])
    else:
        print_hits(hits, query)
    if report.failed and not hits:
        raise typer.Exit(1)


def info(store: StoreOption = DEFAULT_STORE, namespace: Namespace = None, as_json: AsJson = False) -> None:
    """Show the store's model, fields and sources."""
    with open_index(store, namespace, []) as opened:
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
    with open_index(store, namespace, []) as opened:
        files_first = sorted(set(sources), key=lambda source: -len(resolve(source).parts))
        removed = {source: opened.remove(source) for source in files_first}
    typer.echo(f"{sum(removed.values()):,} removed")
    if unknown := [source for source, count in removed.items() if not count]:
        raise InputError(f"not in the index: {', '.join(unknown)}")


def open_index(store: str, namespace: str | None, paths: list[str], embedder: str | None = None) -> Index:
    """A store is made only when there is something to put in it."""
    return Index(
        store, namespace=namespace, embedder=embedder, create=bool([existing(path) for path in paths])
    )


def _options(
    text_fields: list[str] | None, passwords: list[str] | None, pairs: list[str] | None
) -> dict[str, Any] | None:
    named = {"text_fields": text_fields, "password": passwords or os.environ.get("RAGKIT_PASSWORD")}
    return {key: value for key, value in named.items() if value} | (
        metadata_of(pairs, "--reader-option") or {}
    ) or None


def update(
    opened: Index,
    paths: list[str],
    metadata: dict[str, Any] | None = None,
    options: dict[str, Any] | None = None,
) -> Report:
    with progress_bar():
        report = opened.add(paths, metadata=metadata, reader_options=options)
    for source, cause in report.failed.items():
        warn(f"failed {shortened(source)}: {cause}")
    return report
