"""`ragkit bench`."""

import tempfile
from contextlib import nullcontext
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from ragkit.cli.documents import AsJson
from ragkit.cli.progress import progress_bar
from ragkit.cli.terminal import line, print_json, warn
from ragkit.errors import InputError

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
