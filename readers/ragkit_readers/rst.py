"""reStructuredText."""

import re
import textwrap
from dataclasses import dataclass
from typing import Any

from ragkit_readers.html import HtmlReader
from ragkit_readers.merges import Cell, laid_out
from ragkit_readers.tables import document_table
from ragkit_readers.text import TextReader

_INDENTED = r"(?:\n++(?P=indent)[ \t]++.*+)*+"
_ROLE = re.compile(r"(?<![\w`]):[a-z][a-z:-]{0,30}:`[~!]?(?P<role>[^`]{1,300}?)(?:\s<[^`<>]++>)?`")
_MARKUP = re.compile(
    rf"""^(?P<indent>[ ]*+)
         (?: (?P<table> \+-[-+]++[ ]*+ (?:\n(?P=indent)[+|].*+)++
               | =++(?:[ ]++=++)++[ ]*+ (?:\n.*+){{1,5000}}? \n(?P=indent)=[= ]++(?=\n\n|\n?\Z)
               | \.\.[ ](?:list|csv)-table::.*+ {_INDENTED})
           | \.\.[ ]raw::[ ]++html[ ]*+ (?P<html>{_INDENTED})
           | (?P<machinery>\.\.[ ]
               (?:_[^:\n]++:[ ]*+$ | (?:index|toctree|contents|highlight|raw)::.*+{_INDENTED}) \n*)
           | (?P<lead>\.\.[ ](?:code|code-block|sourcecode)::.*+ | (?!\.\.[ ]).*+(?<=::))
             (?P<literal>{_INDENTED}))
       | {_ROLE.pattern}""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class RstReader(TextReader):
    """Keeps the text, less roles, labels and indexes. Rows of tables name their columns.

    Only tables go through docutils, which would drop the content of Sphinx's directives.
    """

    extensions: tuple[str, ...] = ("rst", "rest")
    version = 3

    def convert(self, text: str) -> str:
        return _MARKUP.sub(_plain, text)


def _plain(found: re.Match[str]) -> str:
    if found["table"]:
        return _table(found)
    if found["html"]:
        return HtmlReader().convert(found["html"])
    if found["lead"]:
        return found["indent"] + _ROLE.sub(r"\1", found["lead"]) + found["literal"]
    return found["role"] or ""


def _table(found: re.Match[str]) -> str:
    """As it is written, if docutils finds fault with it."""
    from docutils import core, nodes

    source = _ROLE.sub(_in_place_of, textwrap.dedent(found[0]))
    quiet = {"report_level": 5, "halt_level": 5, "_disable_config": True}
    closed = {"file_insertion_enabled": False, "raw_enabled": False}
    tree = core.publish_doctree(source, settings_overrides=quiet | closed)
    table = tree.next_node(nodes.table)
    if table is None or any(message["level"] > 2 for message in tree.findall(nodes.system_message)):
        return _ROLE.sub(r"\1", found[0])
    title = [node.astext() for node in table.children if isinstance(node, nodes.title)]
    named = sum(len(head.children) for head in table.findall(nodes.thead))
    rows, spans = laid_out(map(_cells, table.findall(nodes.row)))
    return "\n\n".join([*title, document_table(rows, spans, named)])


def _in_place_of(role: re.Match[str]) -> str:
    """A role that docutils lacks is an error. Its text takes its place, at the same width."""
    return role[0] if "\n" in role[0] else f"``{role[1]}``".ljust(len(role[0]))


def _cells(row: Any) -> list[Cell]:
    return [Cell(each.astext(), 1 + each.get("morerows", 0), 1 + each.get("morecols", 0)) for each in row]
