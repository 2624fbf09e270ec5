"""Source code."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ragkit import Document
from ragkit.reader import file_type
from ragkit_readers.text import TextReader

_EXTENSIONS = {
    "c": "c h",
    "c#": "cs",
    "c++": "cc cpp cxx hh hpp cu",
    "clojure": "clj",
    "css": "css scss",
    "dart": "dart",
    "elixir": "ex exs",
    "erlang": "erl",
    "go": "go",
    "graphql": "graphql",
    "haskell": "hs",
    "java": "java",
    "javascript": "js jsx mjs cjs",
    "julia": "jl",
    "kotlin": "kt kts",
    "lua": "lua",
    "ocaml": "ml",
    "perl": "pl pm",
    "php": "php",
    "powershell": "ps1",
    "protobuf": "proto",
    "python": "py pyi",
    "r": "r",
    "ruby": "rb",
    "rust": "rs",
    "scala": "scala",
    "shell": "sh bash zsh",
    "sql": "sql",
    "svelte": "svelte",
    "swift": "swift",
    "terraform": "tf",
    "tex": "tex",
    "toml": "toml",
    "typescript": "ts tsx",
    "vue": "vue",
    "yaml": "yaml yml",
    "zig": "zig",
}
_LANGUAGES = {each: language for language, listed in _EXTENSIONS.items() for each in listed.split()}


@dataclass(frozen=True)
class CodeReader(TextReader):
    """The code as it is written, with its `language`. The chunker cuts between top-level blocks first."""

    max_bytes: int = 10_000_000
    extensions: tuple[str, ...] = tuple(_LANGUAGES)

    def documents(self, path: Path, text: str) -> Iterator[Document]:
        language = _LANGUAGES.get(file_type(path), file_type(path))
        yield Document(str(path), text, {"language": language}, headings=False)
