"""Code that is loaded on demand: an optional library, or what the user names."""

import importlib
import os
import pkgutil
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ragkit.errors import RagkitError


def library(name: str, error: type[RagkitError], needed_by: str = "this model") -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as cause:
        raise error(f"{needed_by} needs: pip install {name.partition('.')[0].replace('_', '-')}") from cause


def require(name: str, error: type[RagkitError]) -> None:
    """Fail as `library` would, without the time that an import takes."""
    if not (sys.modules.get(name) or find_spec(name)):
        library(name, error)


def users_own(name: str, error: type[RagkitError], kind: str) -> Any:
    """`MODULE:NAME`, also from the current folder, where an installed command would not look."""
    sys.path.append(folder := f"{Path.cwd()}{os.sep}")  # the separator tells it from an entry that is there
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as cause:
        raise error(f"cannot load the {kind} {name}: {cause}") from cause
    finally:
        sys.path.remove(folder)
