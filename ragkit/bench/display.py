"""Results as tables and as a plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from ragkit.bench.measure import TARGET_RECALL, Result


def tables(results: Sequence[Result]) -> list[Table]:
    builds = _table(["store"], ["build s", "memory MB", "disk MB"])
    for result in results:
        disk = "-" if result.disk_mb is None else f"{result.disk_mb:,.0f}"
        builds.add_row(Text(result.store), f"{result.build_seconds:.1f}", f"{result.memory_mb:,.0f}", disk)
    searches = _table(["filter", "store"], ["p50 ms", "p99 ms", "queries/s", "recall"])
    for shape in results[0].shapes:
        for result in results:
            timing = result.shapes[shape]
            searches.add_row(
                shape if result is results[0] else "",
                Text(result.store if timing.effort is None else f"{result.store} ({timing.effort})"),
                f"{timing.p50_ms:.3f}",
                f"{timing.p99_ms:.3f}",
                f"{timing.queries_per_second:,.0f}",
                f"{timing.recall:.3f}",
            )
    return [builds, searches]


def _table(labels: list[str], figures: list[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD)
    for header in labels:
        table.add_column(header, overflow="fold")
    for header in figures:
        table.add_column(header, justify="right", no_wrap=True)
    return table


def plot(results: Sequence[Result], title: str, path: Path) -> None:
    """Median latency by filter shape. A hollow mark missed the target recall."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    shapes = list(results[0].shapes)
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure(figsize=(8.5, 4.5), layout="constrained")
        axes = figure.subplots()
        for number, result in enumerate(results):
            timings, colour = [result.shapes[shape] for shape in shapes], f"C{number}"
            fills = [colour if timing.recall >= TARGET_RECALL else "white" for timing in timings]
            times, marker = [timing.p50_ms for timing in timings], "oDs^v"[number % 5]
            axes.scatter(
                times, np.arange(len(shapes)), c=fills, edgecolors=colour, marker=marker, label=result.store
            )
        axes.set(xscale="log", title=title, xlabel=f"median ms (hollow: recall below {TARGET_RECALL})")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_locator(LogLocator(subs=(2, 5)))
        axes.xaxis.set_minor_formatter("{x:g}")
        axes.set_yticks(range(len(shapes)), shapes)
        axes.invert_yaxis()
        axes.set_axisbelow(True)
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(path, dpi=130)
