"""HTML, as text with Markdown's headings, lists and code fences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from ragkit import InputError
from ragkit_readers.html_furniture import site_furniture
from ragkit_readers.html_tables import is_layout, rows_of
from ragkit_readers.text import TextReader

_BLOCKS = (
    "address article aside blockquote caption center details dialog div dl fieldset figcaption figure "
    "footer form header hr legend main ol p section summary table ul"
)
# What goes before and after an element's content.
_MARKS = {
    **dict.fromkeys(_BLOCKS.split(), ("\n\n", "\n\n")),
    **dict.fromkeys(("br", "dd", "dt", "tr", "option"), ("\n", "")),
    **dict.fromkeys(("button", "label", "td", "th"), (" ", " ")),
    "li": ("\n- ", ""),
}
_MACHINERY = (
    "script, style, noscript, template, svg, nav, a.headerlink, [hidden]:not([hidden=until-found]),"
    " [role=navigation], [role=menu], [role=menubar], [role=search], header form"
)
# XHTML closes these in one tag. An HTML parser would take the rest of the page for their content.
_SELF_CLOSED = re.compile(r"<(script|style|title|textarea|iframe|noscript)\b[^<>]*/>", re.IGNORECASE)
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}


@dataclass(frozen=True)
class HtmlReader(TextReader):
    """Reads a page's text. `drop` is a CSS selector of what to leave out, besides scripts and navigation."""

    extensions: tuple[str, ...] = ("html", "htm", "xhtml")
    drop: str = ""
    version = 4

    def __post_init__(self) -> None:
        try:
            LexborHTMLParser("").css(self.drop or "*")
        except (SelectolaxError, TypeError):
            raise InputError(f"drop must be a CSS selector, not {self.drop!r}") from None

    def furniture(self, page: LexborHTMLParser) -> list[LexborNode]:
        """What surrounds the content, in the page's order."""
        return site_furniture(page)

    def convert(self, text: str) -> str:
        page = LexborHTMLParser(_SELF_CLOSED.sub("", text))
        _remove(page.css(f":is({', '.join(filter(None, [_MACHINERY, self.drop]))})"))
        _remove(self.furniture(page))
        _mark_superscripts(page)
        title, heading = (_one_line(node) if (node := page.css_first(tag)) else "" for tag in ("title", "h1"))
        parts = list(_parts(page.body)) if page.body else []
        if title not in heading:
            parts.insert(0, (f"# {title}\n\n", False))
        blocks, prose = [], ""
        for part, verbatim in parts:
            if verbatim:
                blocks += [_tidy(prose), part]
                prose = ""
            else:
                prose += part
        return "\n\n".join(filter(None, [*blocks, _tidy(prose)]))


def _remove(nodes: list[LexborNode]) -> None:
    for node in reversed(nodes):  # innermost first, so that no node is touched after its parent is freed
        node.decompose()


def _mark_superscripts(page: LexborHTMLParser) -> None:
    """Or a power, or the number of a footnote, would join the word before it."""
    for node in page.css(":is(sup, a[href*='#']:not(:has(sup)))"):
        joined = node.tag == "sup" or (node.prev is not None and node.prev.text()[-1:].strip())
        if joined and re.fullmatch(r"[-−+]?\d[\d.,]*", node.text()):
            node.insert_before("^")


def _parts(body: LexborNode) -> Iterator[tuple[str, bool]]:
    """Pieces of text in order, and whether each keeps its white space. A stack, since pages nest deep."""
    pending: list[LexborNode | str] = [body]
    while pending:
        node = pending.pop()
        if isinstance(node, str):
            yield node, False
        elif node.is_text_node:
            yield re.sub(r"\s+", " ", node.text_content or ""), False
        elif node.tag == "pre":
            yield f"```\n{_text(node).strip(chr(10))}\n```", True
        elif node.tag in _HEADINGS:
            yield f"\n\n{_HEADINGS[node.tag]} {title}\n\n" if (title := _one_line(node)) else "", False
        elif node.tag == "table" and not is_layout(node):
            yield f"\n\n{rows_of(node, _one_line)}\n\n", False
        elif node.is_element_node:
            before, after = _MARKS.get(node.tag or "", ("", ""))
            pending += [after, *reversed(list(node.iter(include_text=True))), before]


def _text(node: LexborNode) -> str:
    """As it stands, but with the line breaks that elements make."""
    for line in node.css("br, div, p, li, dt, dd"):
        if not line.text().endswith("\n"):
            line.insert_after("\n")
    return node.text()


def _one_line(node: LexborNode) -> str:
    return " ".join(_text(node).split())


def _tidy(prose: str) -> str:
    lines = (" ".join(line.split()) for line in prose.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)^-\n+(?![-#|\n])", "- ", "\n".join(lines))).strip()
