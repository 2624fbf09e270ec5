"""EPUB books."""

import posixpath
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from ragkit import Document
from ragkit_readers.files import decode, encrypted, reading
from ragkit_readers.html import HtmlReader

_ENCRYPTION = "META-INF/encryption.xml"


@dataclass(frozen=True)
class EpubReader:
    """A document for each file in reading order, with its `chapter` and the book's `title` and `author`."""

    max_bytes: int = 500_000_000
    extensions: tuple[str, ...] = ("epub",)
    version = 2

    def read(self, path: str | Path) -> Iterator[Document]:
        path = Path(path).resolve()
        with reading(path, "an EPUB book", self.max_bytes), zipfile.ZipFile(path) as archive:
            root = _xml(archive, "META-INF/container.xml").find(".//{*}rootfile").get("full-path")
            package = _xml(archive, root)
            names = [posixpath.normpath(posixpath.join(root, "..", href)) for href in _spine(package)]
            if _locked(archive).intersection(names):  # fonts alone are often scrambled
                raise encrypted(path)
            about = {"title": package.findtext(".//{*}title"), "author": package.findtext(".//{*}creator")}
            fields = {key: value.strip() for key, value in about.items() if value}
            texts = (_Chapter().convert(decode(archive.read(name), None, path.name)) for name in names)
            for number, text in enumerate(filter(None, texts), 1):
                yield Document(str(path), text, {"chapter": number, **fields})


class _Chapter(HtmlReader):
    def furniture(self, page: Any) -> list[Any]:
        return []  # a book's footers hold its notes


def _spine(package: Any) -> list[str]:
    pages = {
        item.get("id"): unquote(item.get("href"))
        for item in package.iterfind("{*}manifest/{*}item")
        if "html" in item.get("media-type", "html") and "nav" not in item.get("properties", "").split()
    }
    order = dict.fromkeys(item.get("idref") for item in package.iterfind("{*}spine/{*}itemref"))
    return list(dict.fromkeys(pages[id] for id in order if id in pages))


def _locked(archive: zipfile.ZipFile) -> set[str]:
    if _ENCRYPTION not in archive.namelist():
        return set()
    return {unquote(each.get("URI", "")) for each in _xml(archive, _ENCRYPTION).iter("{*}CipherReference")}


def _xml(archive: zipfile.ZipFile, name: str) -> Any:
    from lxml import etree

    return etree.fromstring(archive.read(name), etree.XMLParser(resolve_entities=False))
