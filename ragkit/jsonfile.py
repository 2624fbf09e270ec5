"""Read a JSON or JSON Lines file."""

import json
import re
from pathlib import Path
from typing import Any

from ragkit.errors import InputError
from ragkit.reader import check_size

MAX_BYTES = 500_000_000
_SPACE = re.compile(r"\s*")


def read_json(path: Path) -> list[Any]:
    """The items of its array, or else its values, one after another."""
    check_size(path, MAX_BYTES)
    data, decoder, values = path.read_bytes(), json.JSONDecoder(), []
    try:
        text, position = data.decode(json.detect_encoding(data)).strip(), 0
        while position < len(text):
            value, position = decoder.raw_decode(text, position)
            values += value if isinstance(value, list) else [value]
            position = _SPACE.match(text, position).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON or JSON Lines in UTF-8: {error}") from None
    return values
