"""What Word's and PowerPoint's XML have in common."""

import re
from typing import Any

from ragkit_readers.tables import row_text

_MARKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "noBreakHyphen": "-"}
_TAGS = [f"{{*}}{name}" for name in ("t", *_MARKS, "docPr")]


def without_leftovers(root: Any) -> Any:
    """Less tracked deletions, and the second copy of a drawing that is kept for older programs."""
    from lxml import etree

    etree.strip_elements(root, "{*}del", "{*}moveFrom", "{*}Fallback", with_tail=False)
    return root


def parse(part: Any) -> Any:
    from lxml import etree

    return without_leftovers(etree.fromstring(part.blob, etree.XMLParser(resolve_entities=False)))


def text_of(element: Any) -> str:
    """All the text below, in text boxes, fields, links and equations too, with pictures' descriptions."""
    pieces = []
    for node in element.iter(*_TAGS):
        if (name := local_name(node)) == "t":
            pieces.append(node.text or "")
        elif name in _MARKS:
            pieces.append(_MARKS[name])
        elif description := node.get("descr"):
            pieces.append(f" {description} ")
    return re.sub(r"\s*\n\s*", "\n", "".join(pieces)).strip()


def local_name(node: Any) -> str:
    return str(node.tag).rpartition("}")[2]


def related(part: Any, kind: str) -> list[Any]:
    links = part.rels.values()
    return [link.target_part for link in links if link.reltype.endswith(f"/{kind}") and not link.is_external]


def drawings_text(part: Any) -> list[str]:
    """Of the part's charts and SmartArt diagrams, which are stored apart from it."""
    charts = [_chart_text(parse(chart)) for chart in related(part, "chart")]
    return charts + [text_of(parse(diagram)) for diagram in related(part, "diagramData")]


def _chart_text(chart: Any) -> str:
    lines = [text_of(chart)]
    for series in chart.iter("{*}ser"):
        labels = {point.get("idx"): point.findtext("{*}v") for point in series.iterfind("{*}cat//{*}pt")}
        points = series.iterfind("{*}val//{*}pt")
        values = [(labels.get(point.get("idx")) or "", point.findtext("{*}v") or "") for point in points]
        lines.append(row_text([("", series.findtext("{*}tx//{*}v") or ""), *values]))
    return "\n".join(filter(None, lines))
