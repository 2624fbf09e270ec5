"""The rules of .gitignore files, as git applies them to one entry of a folder."""

import re
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

_FLAGS = glob.GLOBSTAR | glob.DOTGLOB | glob.FORCEUNIX


class Rule(NamedTuple):
    prefix_length: int
    pattern: "glob.WcMatcher[str]"
    folders_only: bool
    ignores: bool


def own_rules(folder: Path) -> list[Rule]:
    if not (file := folder / ".gitignore").is_file():
        return []
    rules, prefix_length = [], len(folder.as_posix().rstrip("/")) + 1
    for raw in file.read_text("utf-8-sig", "surrogateescape").split("\n"):
        line = re.sub(r"(?<!\\) +$", "", raw)
        pattern = line.removeprefix("!").removesuffix("/")
        if pattern and not line.startswith("#"):
            anchored = pattern.removeprefix("/") if "/" in pattern else f"**/{pattern}"
            inside = anchored + "/*" * anchored.endswith("/**")  # what a folder holds, not the folder
            rules.append(
                Rule(prefix_length, glob.compile(inside, flags=_FLAGS), line.endswith("/"), line[0] != "!")
            )
    return rules


def inherited_rules(root: Path) -> list[Rule]:
    """The repository's rules from above `root`. None if they exclude it, since it was asked for by name."""
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    rules: list[Rule] = []
    for folder in (*reversed(root.parents), root):
        if is_ignored(folder, True, rules):
            return []
        if folder != root and folder.is_relative_to(top):
            rules += own_rules(folder)
    return rules


def is_ignored(path: Path, is_folder: bool, rules: list[Rule]) -> bool:
    """The last rule that matches decides."""
    name = path.as_posix()
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.pattern.match(name[rule.prefix_length :]):
            return rule.ignores
    return False
