"""The reader for each type of file, with the options that a source was given."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ragkit import metadata
from ragkit.errors import InputError
from ragkit.index.fingerprints import configuration
from ragkit.reader import Reader, Readers, by_extension


class Shelf:
    """An option is a field of a reader that is a dataclass. One with `repr=False` is a secret."""

    def __init__(self, preferred: Readers | None) -> None:
        self.readers = by_extension(preferred)
        self._plain = {extension: (each, configuration(each)) for extension, each in self.readers.items()}

    def check(self, options: Mapping[str, Any]) -> None:
        metadata.encode(options)
        known = {name for reader in self.readers.values() for name in _fields(reader)} - {"extensions"}
        if unknown := options.keys() - known:
            raise InputError(
                f"no reader has the option {min(unknown)!r}; they have {', '.join(sorted(known))}"
            )
        for extension in self.readers:
            self.configured(extension, options)

    def configured(self, extension: str, options: Mapping[str, Any]) -> tuple[Reader, str]:
        """The reader, and its fingerprint."""
        reader: Any = self.readers[extension]
        if not options or not (own := {name: options[name] for name in _fields(reader) if name in options}):
            return self._plain[extension]
        reader = dataclasses.replace(reader, **own)
        return reader, configuration(reader)

    def worth_keeping(self, extension: str, options: Mapping[str, Any]) -> dict[str, Any]:
        shown = _fields(self.readers[extension]) if options else {}
        return {name: value for name, value in options.items() if shown.get(name)}


def _fields(reader: Any) -> dict[str, bool]:
    return (
        {each.name: each.repr for each in dataclasses.fields(reader)}
        if dataclasses.is_dataclass(reader)
        else {}
    )
