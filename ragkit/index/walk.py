"""List a folder's files, leaving out what nobody means to index."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from ragkit.index.report import Report

_Rules = list[tuple[Path, GitIgnoreSpec]]


def walk(root: Path, excluded: Collection[Path], report: Report) -> Iterator[Path]:
    """The regular files below `root`, a resolved path, less hidden, git-ignored and `excluded` ones.

    Links are not followed: what a link inside the folder leads to is found under its own name.
    """
    pending = [(root, _inherited_rules(root))]
    while pending:
        folder, rules = pending.pop()
        try:
            rules = rules + _own_rules(folder)
            entries = visible_entries(folder, excluded)
        except OSError as error:
            report.note(str(folder), "failed", f"cannot be listed: {error}")
            continue
        folders = []
        for entry in entries:
            path, is_folder = Path(entry), entry.is_dir(follow_symlinks=False)
            if _ignored(path, is_folder, rules):
                continue
            if is_folder:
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
        kept = [entry for entry in entries if not entry.name.startswith(".") and Path(entry) not in excluded]
    return sorted(kept, key=lambda entry: entry.name)


def _own_rules(folder: Path) -> _Rules:
    if not (file := folder / ".gitignore").is_file():
        return []
    lines = file.read_text("utf-8-sig", "surrogateescape").splitlines()
    return [(folder, GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))]


def _is_pattern(line: str) -> bool:
    """git passes over a malformed line, where pathspec raises."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _inherited_rules(root: Path) -> _Rules:
    """The repository's rules from above `root`. None if they exclude it, since it was asked for by name."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    above = [folder for folder in reversed(root.parents) if folder.is_relative_to(top)]
    rules = [rule for folder in above for rule in _own_rules(folder)]
    return [] if _ignored(root, True, rules) else rules


def _ignored(path: Path, is_folder: bool, rules: _Rules) -> bool:
    for folder, spec in reversed(rules):
        verdict = spec.check_file(path.relative_to(folder).as_posix() + "/" * is_folder).include
        if verdict is not None:
            return verdict
    return False
