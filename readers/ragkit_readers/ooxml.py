"""What Word's and PowerPoint's XML have in common."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote
from zipfile import ZipFile

from ragkit_readers.tables import row_text

WORD = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
_STRICT_WORD = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
_MARKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "ptab": " ", "noBreakHyphen": "-"}
_TAGS = [f"{{*}}{name}" for name in ("t", *_MARKS, "docPr")]


@dataclass(frozen=True)
class Part:
    """A file in the archive. Only those with text are opened, so a broken link to a picture does no harm."""

    archive: ZipFile
    name: str = ""

    def parse(self) -> Any:
        """Less tracked deletions, and the second copy of a drawing that is kept for older programs."""
        from lxml import etree

        data = self.archive.read(self.name).replace(_STRICT_WORD, WORD.encode())
        root = etree.fromstring(data, etree.XMLParser(resolve_entities=False))
        etree.strip_elements(root, "{*}del", "{*}moveFrom", "{*}Fallback", with_tail=False)
        return root

    def related(self, kind: str) -> dict[str, "Part"]:
        """By the id of each link."""
        folder, name = posixpath.split(self.name)
        if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) not in self.archive.NameToInfo:
            return {}
        return {
            link.get("Id"): Part(self.archive, _resolved(folder, link.get("Target")))
            for link in Part(self.archive, listing).parse().iter("{*}Relationship")
            if link.get("Type").endswith(f"/{kind}") and link.get("TargetMode") != "External"
        }

    def parse_related(self, kind: str) -> list[Any]:
        return [part.parse() for part in self.related(kind).values()]


def main_part(archive: ZipFile, tag: str) -> tuple[Part, Any]:
    for part in Part(archive).related("officeDocument").values():
        if local_name(root := part.parse()) == tag:
            return part, root
    raise ValueError(f"it holds no {tag}")


def _resolved(folder: str, target: str) -> str:
    return posixpath.normpath(posixpath.join("/", folder, unquote(target))).lstrip("/")


def text_of(element: Any) -> str:
    """All the text below, in text boxes, fields, links and equations too, with pictures' descriptions."""
    from lxml import etree

    pieces, raised = [], False
    for event, node in etree.iterwalk(element, ("start", "end"), tag=_TAGS):
        if (name := local_name(node)) in _MARKS:
            pieces.append(_MARKS[name] if event == "start" or name == "p" else "")
        elif event == "end":
            continue
        elif name == "t":
            was_raised, raised = raised, _is_raised_number(node)
            pieces.append("^" * (raised and not was_raised) + (node.text or ""))
        elif description := node.get("descr"):
            pieces.append(f" {description} ")
    return "\n".join(filter(None, map(str.strip, "".join(pieces).split("\n"))))


def _is_raised_number(text: Any) -> bool:
    """A power or a footnote's mark, which would join the word before it."""
    if (
        not re.fullmatch(r"[-−+\d.,]+ ?", text.text or "")
        or (style := text.getparent().find("{*}rPr")) is None
    ):
        return False
    in_word = any("superscript" in align.values() for align in style.iterfind("{*}vertAlign"))
    return in_word or not style.get("baseline", "0").startswith(("0", "-"))


def local_name(node: Any) -> str:
    return str(node.tag).rpartition("}")[2]


def drawings_text(part: Part) -> list[str]:
    """Of the part's charts and SmartArt diagrams, which are stored apart from it."""
    return [*map(_chart_text, part.parse_related("chart")), *map(text_of, part.parse_related("diagramData"))]


def _chart_text(chart: Any) -> str:
    lines = [text_of(chart)]
    for series in chart.iter("{*}ser"):
        labels = {point.get("idx"): point.findtext("{*}v") for point in series.iterfind("{*}cat//{*}pt")}
        points = series.iterfind("{*}val//{*}pt")
        values = [(labels.get(point.get("idx")) or "", point.findtext("{*}v") or "") for point in points]
        lines.append(row_text([("", series.findtext("{*}tx//{*}v") or ""), *values]))
    return "\n".join(filter(None, lines))
