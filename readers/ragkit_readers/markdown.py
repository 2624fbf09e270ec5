"""Markdown."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ragkit import Document
from ragkit_readers.tables import table_text
from ragkit_readers.text import TextReader
from ragkit_readers.values import VERSION_FIELD, storable_value

_FRONT_MATTER = re.compile(
    r"\s*+(---|\+\+\+)[ \t]*\n(.{0,100000}?\n)(?:\1|\.\.\.)[ \t]*(?:\n+|\Z)", re.DOTALL
)
_FENCE_OR_TABLE = re.compile(
    r"""^[ \t]*+(?P<fence>`{3,}+|~{3,}+)[^`\n]*+\n(?s:.*?)(?:^[ \t]*+(?P=fence)|\Z)
      | ^(?P<header>[^|\n]*+\|.*+)\n
         (?=[^|\n]*+\|)[ \t]*+\|?(?:[ \t]*+:?-++:?[ \t]*+(?:\||$))++[ \t]*+$
         (?P<rows>(?:\n[^|\n]*+\|.*+)*+)""",
    re.MULTILINE | re.VERBOSE,
)


@dataclass(frozen=True)
class MarkdownReader(TextReader):
    """Keeps the text as it is, except that front matter becomes metadata and rows name their columns."""

    extensions: tuple[str, ...] = ("md", "markdown", "mdx")
    version = 4

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        found = _FRONT_MATTER.match(text)
        if found and isinstance(fields := _parsed(*found.groups()), dict) and fields:
            body = text[found.end() :]
            body = _opening(fields, body) + body if body.strip() else found[2]
            yield Document(str(path), self.convert(body), storable_value(fields))
        else:  # it is text between two rules, or so broken that it is best kept as text
            yield Document(str(path), self.convert(text))

    def convert(self, text: str) -> str:
        return _FENCE_OR_TABLE.sub(lambda found: found[0] if found["fence"] else _table(found), text)


def _opening(fields: dict[Any, Any], body: str) -> str:
    """The fields that are prose, and that a site would show above the text."""
    prose = {
        str(key).lower(): " ".join(value.split()) for key, value in fields.items() if isinstance(value, str)
    }
    marks = {"title": "# ", "subtitle": "", "description": "", "summary": "", "abstract": ""}
    return "".join(f"{mark}{prose[key]}\n\n" for key, mark in marks.items() if prose.get(key, "") not in body)


def _table(found: re.Match[str]) -> str:
    header, *rows = (
        [cell.replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line.strip().removeprefix("|"))]
        for line in (found["header"] + found["rows"]).split("\n")
    )
    return table_text(rows, header)


def _parsed(marker: str, text: str) -> Any:
    import yaml

    try:
        return tomllib.loads(text) if marker == "+++" else yaml.load(text, _loader())
    except (yaml.YAMLError, ValueError, RecursionError):
        return None


@cache
def _loader() -> Any:
    """YAML 1.1 would read 007 as 7, 2024_123 as 2024123, 12:30 as 750 and NO as false."""
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: Any = {}  # noqa: RUF012

        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            for key, value in node.value if isinstance(node, yaml.MappingNode) else ():
                if value.tag.endswith(":float") and VERSION_FIELD.fullmatch(str(key.value)):
                    value.tag = self.DEFAULT_SCALAR_TAG
            return super().construct_mapping(node, deep)

    for tag, pattern in {
        "null": r"~|null|Null|NULL|",
        "bool": r"true|True|TRUE|false|False|FALSE",
        "int": r"-?(0|[1-9][0-9]{0,17})",
        "float": r"-?(0|[1-9][0-9]*)\.[0-9]+",
    }.items():
        resolver: Any = Loader.add_implicit_resolver
        resolver(f"tag:yaml.org,2002:{tag}", re.compile(rf"(?:{pattern})\Z"), None)
    return Loader
