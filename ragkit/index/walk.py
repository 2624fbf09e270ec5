"""List a folder's files, leaving out what nobody means to index."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ragkit.index.gitignore import inherited_rules, is_ignored, own_rules
from ragkit.index.report import Report

_HIDDEN = (".", "~$", "__pycache__")  # Office keeps a lock file, ~$name.docx, beside each open document
_DEPENDENCIES = ("node_modules", "site-packages")


def walk(root: Path, excluded: Collection[Path], report: Report) -> Iterator[Path]:
    """The regular files below `root`, a resolved path, less hidden, git-ignored and `excluded` ones.

    Links are not followed: what a link inside the folder leads to is found under its own name.
    """
    pending = [(root, inherited_rules(root))]
    while pending:
        folder, rules = pending.pop()
        try:
            rules = rules + own_rules(folder)
            entries = visible_entries(folder, excluded)
        except OSError as error:
            report.note(str(folder), "failed", f"cannot be listed: {error}")
            continue
        folders = []
        for entry in entries:
            path, is_folder = Path(entry), entry.is_dir(follow_symlinks=False)
            if is_ignored(path, is_folder, rules):
                continue
            if is_folder and (entry.name in _DEPENDENCIES or os.path.isfile(path / "pyvenv.cfg")):  # noqa: PTH113
                report.note(str(path), "skipped", "holds a program's dependencies")
            elif is_folder:
                folders.append((path, rules))
            elif entry.is_file(follow_symlinks=False):
                yield path
            else:
                report.note(
                    str(path), "skipped", "is a link" if entry.is_symlink() else "is not a regular file"
                )
        pending += reversed(folders)


def visible_entries(folder: Path, excluded: Collection[Path]) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        kept = [
            entry for entry in entries if not entry.name.startswith(_HIDDEN) and Path(entry) not in excluded
        ]
    return sorted(kept, key=lambda entry: entry.name)
