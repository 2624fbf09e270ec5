"""reStructuredText."""

import re
import textwrap
from dataclasses import dataclass
from typing import Any

from ragkit_readers.tables import table_text
from ragkit_readers.text import TextReader

_INDENTED = r"(?:\n++(?P=indent)[ \t]++.*+)*+"
_TABLE = re.compile(
    rf"""^(?P<indent>[ ]*+)
         (?: \+-[-+]++[ ]*+ (?:\n(?P=indent)[+|].*+)++
           | =++(?:[ ]++=++)++[ ]*+ (?:\n.*+){{1,5000}}? \n(?P=indent)=[= ]++(?=\n\n|\n?\Z)
           | \.\.[ ](?:list|csv)-table::.*+ {_INDENTED})""",
    re.MULTILINE | re.VERBOSE,
)
_MACHINERY = re.compile(
    r"^(?P<indent>[ ]*+)\.\. "
    rf"(?:_[^:\n]++:[ ]*+$|(?:index|toctree|contents|highlight|raw)::.*+{_INDENTED})\n*",
    re.MULTILINE,
)
_ROLE = re.compile(r"(?<![\w`]):[a-z][a-z:-]{0,30}:`[~!]?([^`]{1,300}?)(?:\s<[^`<>]++>)?`")


@dataclass(frozen=True)
class RstReader(TextReader):
    """Keeps the text, less roles, labels and indexes. Rows of tables name their columns.

    Only tables go through docutils, which would drop the content of Sphinx's directives.
    """

    extensions: tuple[str, ...] = ("rst", "rest")

    def convert(self, text: str) -> str:
        return _ROLE.sub(r"\1", _MACHINERY.sub("", _TABLE.sub(_table, text)))


def _table(found: re.Match[str]) -> str:
    """As it is written, if docutils finds fault with it."""
    from docutils import core, nodes

    source = _ROLE.sub(_in_place_of, textwrap.dedent(found[0]))
    quiet = {"report_level": 5, "halt_level": 5, "_disable_config": True}
    closed = {"file_insertion_enabled": False, "raw_enabled": False}
    tree = core.publish_doctree(source, settings_overrides=quiet | closed)
    table = tree.next_node(nodes.table)
    if table is None or any(message["level"] > 2 for message in tree.findall(nodes.system_message)):
        return found[0]
    title = [node.astext() for node in table.children if isinstance(node, nodes.title)]
    return "\n\n".join([*title, table_text(map(_cells, table.findall(nodes.row)))])


def _in_place_of(role: re.Match[str]) -> str:
    """A role that docutils lacks is an error. Its text takes its place, at the same width."""
    return role[0] if "\n" in role[0] else f"``{role[1]}``".ljust(len(role[0]))


def _cells(row: Any) -> list[str]:
    return [text for entry in row.children for text in [entry.astext(), *[""] * entry.get("morecols", 0)]]
