"""The rules of .gitignore files, as git applies them to one entry of a folder."""

import re
from itertools import accumulate, takewhile
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX
_is_literal = re.compile(r"[^][*?\\]+").fullmatch


class _Rule(NamedTuple):
    line: int
    pattern: "glob.WcMatcher[str]"
    folders_only: bool
    ignores: bool


class Rules:
    """Those of one file. Each is filed under a clue that all its matches have, so few are tried on a path."""

    def __init__(self, file: Path) -> None:
        self._prefix_length = len(file.parent.as_posix().rstrip("/")) + 1
        self._by_clue: dict[str, list[_Rule]] = {}
        for number, raw in enumerate(file.read_text("utf-8-sig", "surrogateescape").split("\n")):
            line = re.sub(r"(?<!\\) +$", "", raw)
            pattern = line.removeprefix("!").removesuffix("/")
            if pattern and not line.startswith("#"):
                anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
                inside = anchored + "/*" * anchored.endswith("/**")  # what a folder holds, not the folder
                rule = _Rule(number, glob.compile(inside, flags=_FLAGS), line.endswith("/"), line[0] != "!")
                self._by_clue.setdefault(_clue(inside), []).append(rule)

    def verdict(self, path: Path, is_folder: bool) -> bool | None:
        """Whether the last rule that matches ignores it."""
        name = path.as_posix()[self._prefix_length :]
        candidates = [rule for clue in _clues(name) for rule in self._by_clue.get(clue, ())]
        for rule in sorted(candidates, reverse=True):
            if (is_folder or not rule.folders_only) and rule.pattern.match(name):
                return rule.ignores
        return None


def own_rules(folder: Path) -> list[Rules]:
    return [Rules(file)] if (file := folder / ".gitignore").is_file() else []


def inherited_rules(root: Path) -> list[Rules]:
    """The repository's rules from above `root`. None if they exclude it, since it was asked for by name."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules: list[Rules] = []
    for folder in (*reversed(root.parents), root):
        if is_ignored(folder, True, rules):
            return []
        if folder != root and folder.is_relative_to(top):
            rules += own_rules(folder)
    return rules


def is_ignored(path: Path, is_folder: bool, rules: list[Rules]) -> bool:
    """The innermost file that has a verdict decides."""
    verdicts = (each.verdict(path, is_folder) for each in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _clue(pattern: str) -> str:
    """The path that it starts with, or else its name, or else its extension, or nothing."""
    parts = pattern.split("/")
    start = "".join(f"{part}/" for part in takewhile(_is_literal, parts))
    return start or next(filter(_is_literal, (parts[-1], _extension(parts[-1]))), "")


def _clues(name: str) -> set[str]:
    parts = name.split("/")
    return {*accumulate(f"{part}/" for part in parts), parts[-1], _extension(parts[-1]), ""}


def _extension(name: str) -> str:
    return name.rpartition(".")[2]
