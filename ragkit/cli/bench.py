"""`ragkit bench`."""

import tempfile
from contextlib import ExitStack, nullcontext
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ragkit.cli.options import AsJson, Diversity, EmbedderName, MaxPerSource, MinCosine, WithRerank, steps_of
from ragkit.cli.progress import progress_bar
from ragkit.cli.terminal import line, print_json, warn
from ragkit.copying import copy
from ragkit.errors import InputError
from ragkit.index import Index
from ragkit.memory import Memory
from ragkit.rerankers import CrossEncoder
from ragkit.store import store_class, without_secrets

app = typer.Typer(help="Measure on your own data.")


@app.command()
def stores(
    locations: Annotated[list[str], typer.Argument(help="Stores to compare. Their data is never touched.")],
    data: Annotated[
        str | None,
        typer.Option(
            help="Documents, a .npy file, or a folder with vectors.npy and records.jsonl. Else generated."
        ),
    ] = None,
    size: Annotated[
        int, typer.Option(min=100, max=10_000_000, help="How many vectors to generate.")
    ] = 20_000,
    dimension: Annotated[int, typer.Option(min=1, help="Of the generated vectors.")] = 384,
    k: Annotated[int, typer.Option("-k", min=1)] = 10,
    queries: Annotated[
        int, typer.Option(min=1, help="For each filter shape; at most a tenth of the data.")
    ] = 300,
    threads: Annotated[int, typer.Option(min=1, max=256, help="For the throughput figure.")] = 4,
    plot: Annotated[
        Path | None, typer.Option(help="Also draw the latencies to this .png, .svg or .pdf file.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare stores: build time, latency, throughput, recall, memory and disk, by filter shape."""
    from rich.console import Console

    from ragkit.bench import Corpus, Workload, compare_stores, display

    if plot and not find_spec("matplotlib"):
        raise InputError("--plot needs matplotlib: pip install matplotlib")
    if plot and (plot.suffix.lower() not in (".png", ".svg", ".pdf") or not plot.parent.is_dir()):
        raise InputError(f"--plot takes a .png, .svg or .pdf file in a folder that exists, not {plot}")
    with tempfile.TemporaryDirectory() as folder:
        with progress_bar() if data else nullcontext():
            workload = Workload.prepare(
                Corpus.load(data) if data else Corpus.generated(size, dimension), Path(folder), k, queries
            )
        title = line(
            f"{workload.size:,} vectors of dimension {workload.dimension} ({workload.description}), top {k}"
        )
        warn(f"Measuring on {title}")
        results = list(compare_stores(locations, workload, threads))
    if as_json:
        described = {"data": workload.description, "size": workload.size, "dimension": workload.dimension}
        print_json(
            {**described, "k": k, "threads": threads, "results": [asdict(result) for result in results]}
        )
    else:
        Console().print(*display.tables(results))
    if plot:
        display.plot(results, title, plot)


@app.command()
def memory(
    file: Annotated[Path, typer.Argument(help="Conversations and questions in LoCoMo's JSON format.")],
    store: Annotated[
        str | None, typer.Option(help="Measure beside this store, whose data is never touched.")
    ] = None,
    k: Annotated[int, typer.Option("-k", min=1)] = 10,
    one_at_a_time: Annotated[
        bool, typer.Option("--one-at-a-time", help="Add turns singly, not by session.")
    ] = False,
    rerank: WithRerank = False,
    as_json: AsJson = False,
) -> None:
    """Score memory: how much of each question's evidence is recalled, and how fast."""
    from ragkit.bench import measure_memory, read_conversations

    conversations, reranker = read_conversations(file), CrossEncoder() if rerank else None
    if reranker:
        reranker.score("load", ["now, rather than fail after all the turns are added"])
    store = store or tempfile.gettempdir()
    with store_class(store).scratch(store) as location, Memory(location, reranker=reranker) as opened:
        result = measure_memory(opened, conversations, k, one_at_a_time=one_at_a_time)
    if as_json:
        print_json(asdict(result))
        return
    shares = {
        f"evidence recall@{k}": result.recall,
        **{f"  category {name}": share for name, share in result.by_category.items()},
        **{f"  conversation {number}": share for number, share in enumerate(result.by_conversation, 1)},
        "recall, if rendered for a prompt": result.rendered_recall,
        "nothing rendered for general questions": result.silent_on_general,
        "nothing rendered for another conversation's": result.silent_on_others,
    }
    typer.echo(
        f"{result.turns:,} turns, {result.questions:,} questions ({result.skipped:,} more have no evidence)"
    )
    for label, share in shares.items():
        if share is not None:
            typer.echo(f"{line(label):45}{share:6.3f}")
    for label, milliseconds in (
        (f"add a {'turn' if one_at_a_time else 'session'}", result.add_ms),
        ("recall", result.recall_ms),
    ):
        typer.echo(f"{label + ', median':45}{milliseconds:6.1f} ms")


@app.command()
def retrieval(
    folder: Annotated[Path, typer.Argument(help="With corpus.jsonl, queries.jsonl and qrels/test.tsv.")],
    store: Annotated[
        list[str] | None, typer.Option(help="Also measure beside this store, whose data is never touched.")
    ] = None,
    embedder: EmbedderName = None,
    k: Annotated[int, typer.Option("-k", min=1)] = 10,
    rerank: WithRerank = False,
    diversity: Diversity = None,
    min_cosine: MinCosine = None,
    per_source: MaxPerSource = None,
    split: Annotated[str, typer.Option(help="Which file of qrels/.")] = "test",
    as_json: AsJson = False,
) -> None:
    """Score hybrid, vector and keyword search on labelled questions: nDCG, recall and latency."""
    from ragkit.bench.retrieval import Labelled, measure_retrieval

    steps = steps_of(rerank, diversity, min_cosine, per_source, None)
    labelled, rows = Labelled.load(folder, split), []
    with ExitStack() as stack:
        scratches = {
            without_secrets(place): stack.enter_context(store_class(place).scratch(place))
            for place in store or []
        }
        local = stack.enter_context(Index(":memory:", embedder=embedder, steps=steps))
        with progress_bar():
            labelled.add_to(local)
        indexes = {"local": local}
        for name, location in scratches.items():
            indexes[name] = stack.enter_context(Index(location, embedder=local.embedder, steps=steps))
            copy(local.store, indexes[name].store)
        for name, index in indexes.items():
            rows += [{"store": name, **asdict(result)} for result in measure_retrieval(index, labelled, k)]
    if as_json:
        print_json(rows)
        return
    typer.echo(f"{len(labelled.documents):,} documents, {len(labelled.gains):,} questions")
    typer.echo(f"{'mode':8}{f'nDCG@{k}':>10}{f'recall@{k}':>11}{'p50 ms':>8}  store")
    for row in rows:
        typer.echo(line("{mode:8}{ndcg:10.3f}{recall:11.3f}{p50_ms:8.1f}  {store}".format_map(row)))
