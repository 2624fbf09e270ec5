"""HTML, as text with Markdown's headings, lists and code fences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from selectolax.lexbor import LexborHTMLParser, LexborNode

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
    " [role=navigation], [role=menu], [role=menubar], [role=search], [role=contentinfo], body > a[href^='#'],"
    " footer:not(:is(main, article, section, blockquote, figure) *), header :is(form, ul:has(a)),"
    " :is(#nav, #navbar, #navigation, .navbar, .navigation, .breadcrumb, .breadcrumbs)"
    ":not(body, :has(main, article, h1))"
)
# XHTML closes these in one tag. An HTML parser would take the rest of the page for their content.
_SELF_CLOSED = re.compile(r"<(script|style|title|textarea|iframe|noscript)\b[^<>]*/>", re.IGNORECASE)
_HEADINGS = {f"h{level}": "#" * level for level in range(1, 7)}


@dataclass(frozen=True)
class HtmlReader(TextReader):
    """Reads a page's visible text. `drop` is the CSS selector of what to leave out."""

    extensions: tuple[str, ...] = ("html", "htm", "xhtml")
    drop: str = _MACHINERY
    version = 2

    def convert(self, text: str) -> str:
        page = LexborHTMLParser(_SELF_CLOSED.sub("", text))
        # Innermost first, so that no node is touched after its parent is freed.
        for node in reversed(page.css(f":is({self.drop})") if self.drop else []):
            node.decompose()
        title = page.css_first("title")
        parts = list(_parts(page.body)) if page.body else []
        if title and title.text().strip() and not page.css_first("h1"):
            parts.insert(0, (f"# {_one_line(title)}\n\n", False))
        blocks, prose = [], ""
        for part, verbatim in parts:
            if verbatim:
                blocks += [_tidy(prose), part]
                prose = ""
            else:
                prose += part
        return "\n\n".join(filter(None, [*blocks, _tidy(prose)]))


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
