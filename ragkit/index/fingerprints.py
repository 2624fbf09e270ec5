"""Tell when a reader or a chunker has changed, so that its sources are indexed again."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from types import FunctionType
from typing import Any


def configuration(part: Any, depth: int = 5) -> str:
    """A reader's or chunker's class, `version` and attributes, the same in every process."""
    if part is None or isinstance(part, (str, bytes, int, float, PurePath, re.Pattern)):
        return repr(part)
    if depth == 0 or hasattr(part, "embed"):  # the store records the embedder
        return ""
    if isinstance(part, partial):
        return configuration([part.func, part.args, part.keywords], depth + 1)
    if isinstance(part, FunctionType):  # two lambdas differ only in their code and what they close over
        code, cells = part.__code__, [cell.cell_contents for cell in part.__closure__ or ()]
        return configuration([code.co_code, *code.co_consts, *code.co_names, *cells], depth)
    if hasattr(part, "__qualname__"):
        return str(part.__qualname__)
    if isinstance(part, (list, tuple)):
        return str([configuration(item, depth - 1) for item in part])
    if isinstance(part, (set, frozenset, Mapping)):
        items = part.items() if isinstance(part, Mapping) else part
        return str(sorted(configuration(item, depth) for item in items))
    names = ["version", *getattr(part, "__dict__", ()), *getattr(part, "__slots__", ())]
    # A password opens a file, but changes nothing in its text.
    attributes = {
        name: configuration(getattr(part, name, None), depth - 1) for name in names if name != "password"
    }
    return f"{type(part).__qualname__}{attributes}"
