"""The commands that work on any store."""

from typing import Annotated

import typer

from ragkit import copying
from ragkit.cli.options import EmbedderName
from ragkit.cli.progress import progress_bar
from ragkit.cli.terminal import warn


def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A folder or a store's URL.")],
    target: Annotated[str, typer.Argument(metavar="TO", help="It is made if missing.")],
    embedder: EmbedderName = None,
) -> None:
    """Copy an index or a memory to another store; with --embedder, embed it again. It can be resumed."""
    with progress_bar("Copying", "records"):
        copied = copying.copy(source, target, embedder=embedder)
    typer.echo(f"{copied.written:,} copied, {copied.unchanged:,} there already")
    if copied.only_in_target:
        warn(f"{copied.only_in_target:,} only in the target stay: for an exact copy, use a new one")
