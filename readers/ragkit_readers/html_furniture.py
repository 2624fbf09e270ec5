"""The menus and footer of a site, where no tag or role says that they are navigation."""

from selectolax.lexbor import LexborHTMLParser, LexborNode

_NAMED = "#nav, #navbar, #navigation, .navbar, .navigation, .breadcrumb, .breadcrumbs"
_SUSPECTS = (
    f":is(:is({_NAMED}):not(body, :has(main, article, h1)), body > a[href^='#'],"
    " :is(footer, [role=contentinfo], header ul):not(:is(main, article, section, blockquote, figure) *))"
)
_MAX_LABEL = 30


def site_furniture(page: LexborHTMLParser) -> list[LexborNode]:
    targets = {(link.attrs.get("href") or "")[1:] for link in page.css("a[href^='#']")}
    suspects = page.css(_SUSPECTS)
    # Each once, since a whole table of contents may lie right under the body.
    parents = {node.parent.mem_id: node.parent for node in suspects if node.tag == "a" and node.parent}
    texts = {id: _letters(parent) for id, parent in parents.items()}
    return [
        node
        for node in suspects
        if (_skips_menus(node, texts) if node.tag == "a" else _is_furniture(node, targets))
    ]


def _skips_menus(link: LexborNode, texts: dict[int, str]) -> bool:
    """Such a link comes before any text."""
    parent = link.parent
    return parent is not None and texts[parent.mem_id].startswith(_letters(link)) and _is_alone(link)


def _is_furniture(node: LexborNode, targets: set[str]) -> bool:
    size = len(_letters(node))
    mostly_links = 2 * sum(len(_letters(link)) for link in node.css("a")) > size
    if node.tag == "footer" or node.attrs.get("role") == "contentinfo":
        has_notes = any(each.id in targets for each in node.css("[id]") if each.mem_id != node.mem_id)
        of_the_page = node.tag != "footer" or (node.parent is not None and node.parent.tag == "body")
        return not has_notes and (of_the_page or mostly_links)
    return mostly_links or (node.tag != "ul" and size <= _MAX_LABEL and not node.css_first("p, h2, h3, h4"))


def _is_alone(link: LexborNode) -> bool:
    return not any((side.text_content or "").strip() for side in (link.prev, link.next) if side is not None)


def _letters(node: LexborNode) -> str:
    return "".join(node.text().split())
