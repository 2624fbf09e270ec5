"""Read a JSON or JSON Lines file."""

import json
import re
from pathlib import Path
from typing import Any

from ragkit.errors import InputError
from ragkit.reader import check_size

MAX_BYTES = 500_000_000
_NOT_SPACE = re.compile(r"\S")


def read_json(path: Path) -> list[Any]:
    check_size(path, MAX_BYTES)
    data = path.read_bytes()
    try:
        return json_values(data.decode(json.detect_encoding(data)))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON or JSON Lines in UTF-8: {error}") from None


def json_values(text: str) -> list[Any]:
    """The items of its array, or else its values, one after another."""
    decoder, values, position = json.JSONDecoder(strict=False), [], 0
    while (start := _NOT_SPACE.search(text, position)) is not None:
        value, position = decoder.raw_decode(text, start.start())
        values += value if isinstance(value, list) else [value]
    return values
