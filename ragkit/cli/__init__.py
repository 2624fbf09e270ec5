"""The `ragkit` command."""

import io
import sys
from collections.abc import Callable, Sequence
from typing import Annotated

import typer

from ragkit.cli import agents, bench, documents, memory, serving, stores
from ragkit.cli.terminal import WarningLines, warn
from ragkit.errors import RagkitError
from ragkit.events import logger

app = typer.Typer(
    help="Index documents, search them with filters, and give agents memory.", add_completion=False
)
_COMMANDS: list[Callable[..., None]] = [
    documents.index,
    documents.search,
    documents.info,
    documents.remove,
    stores.copy,
    agents.ask,
    agents.chat,
    serving.serve,
    serving.mcp,
]
for command in _COMMANDS:
    app.command()(command)
app.add_typer(memory.app, name="memory")
app.add_typer(bench.app, name="bench")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"ragkit {version('ragkit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Whatever a user can get wrong ends as one line on stderr."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # documents hold characters that some terminals lack
    logger.addHandler(warnings := WarningLines())
    try:
        status = app(
            (sys.argv[1:] if arguments is None else arguments) or ["--help"], "ragkit", standalone_mode=False
        )
    except typer.TyperException as error:
        warn(f"error: {error.format_message()}")
        return error.exit_code
    except (RagkitError, OSError) as error:
        warn(f"error: {error}")
        return 1
    finally:
        logger.removeHandler(warnings)
    return status or 0
