"""The paths given to `Index.add`: which files they hold now, and which they have lost."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ragkit.filters import Filter
from ragkit.index.layout import FOLDERS, OWN, SOURCE, source_of
from ragkit.index.readers import Shelf
from ragkit.index.report import Report
from ragkit.index.sources import FileSource
from ragkit.index.walk import visible_entries, walk
from ragkit.metadata import storable, text_problem
from ragkit.reader import file_type
from ragkit.store import Store

_SOURCES_PER_DELETE = 1_000


@dataclass
class Selection:
    paths: list[Path]
    store: Store
    scope: Filter
    report: Report

    def files(self, shelf: Shelf, options: Mapping[str, Any] | None) -> list[FileSource]:
        """Each readable file once. The others are reported."""
        named, is_mount = set(self.paths), cache(os.path.ismount)
        files = []
        for path in dict.fromkeys(self._candidates()):
            if text_problem(str(path)):
                self.report.note(storable(str(path)), "failed", "its name is not valid UTF-8")
            elif file_type(path) not in shelf.readers:
                cause = f"unsupported type: no reader for {path.suffix or 'a file with no extension'}"
                self.report.note(str(path), "failed" if path in named else "skipped", cause)
            else:
                files.append(FileSource(path, shelf, options, is_mount))
        return files

    def _candidates(self) -> Iterator[Path]:
        for path in self.paths:
            if path.is_dir():
                yield from walk(path, self.store.paths, self.report)
            elif path.is_file():
                yield path
            else:
                self.report.note(str(path), "failed", "is not a regular file")

    def remove_deleted(self) -> None:
        # An unmounted drive looks like a folder whose files were all deleted.
        folders = [path for path in dict.fromkeys(self.paths) if path.is_dir()]
        empty = [folder for folder in folders if self._is_empty(folder)]
        for folder in empty:
            if self.store.count(self.scope & FOLDERS.any_of([str(folder)])):
                cause = (
                    "the folder is empty (an unmounted drive?), so its files stay indexed until you remove it"
                )
                self.report.note(str(folder), "failed", cause)
            else:
                self.report.note(str(folder), "skipped", "the folder is empty")
        where = self.scope & FOLDERS.any_of(map(str, folders)) & ~FOLDERS.any_of(map(str, empty))
        # Only what the walk did not meet needs a look, but a filter's list has its limit.
        seen = [*self.report.added, *self.report.updated, *self.report.unchanged]
        unseen = self.store.scan(where & ~SOURCE.any_of(seen[: self.store.max_filter_values]))
        mounts = {source_of(record): record.metadata[OWN]["mount"] for record in unseen}
        unmounted, deleted = _unmounted(set(mounts.values()), set(folders)), []
        for name in sorted(mounts.keys() - {*seen, *self.report.failed, *self.report.skipped}):
            if not _is_gone(Path(name)):
                self.report.note(
                    name, "skipped", "is hidden, ignored or out of reach; its indexed version stays"
                )
            elif mounts[name] in unmounted:
                self.report.note(
                    name, "failed", f"{mounts[name]} is no longer mounted; its indexed version stays"
                )
            else:
                deleted.append(name)
        for start in range(0, len(deleted), _SOURCES_PER_DELETE):
            names = deleted[start : start + _SOURCES_PER_DELETE]
            self.store.delete(self.scope & SOURCE.any_of(names))
            for name in names:
                self.report.note(name, "removed")

    def _is_empty(self, folder: Path) -> bool:
        try:
            return not visible_entries(folder, self.store.paths)
        except OSError:  # the walk has reported it
            return False


def _unmounted(mounts: set[str | None], folders: set[Path]) -> set[str]:
    """The drives that were mounted somewhere inside the folders, and are not there now."""
    inside = (mount for mount in mounts if mount and not folders.isdisjoint(Path(mount).parents))
    return {mount for mount in inside if not os.path.ismount(mount)}


def _is_gone(path: Path) -> bool:
    """Only if that is certain: a file that cannot be reached may still be there."""
    try:
        # Under a folder that has become a link, the file is another source now.
        return not stat.S_ISREG(path.lstat().st_mode) or path.resolve() != path
    except OSError as error:
        return isinstance(error, (FileNotFoundError, NotADirectoryError))
