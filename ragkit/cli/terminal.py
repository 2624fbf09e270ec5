"""Writing to a terminal. Text from documents and file names never reaches it as control codes or markup."""

import re
import sys
from typing import Any

import orjson

# Control codes, overrides of writing direction, and the stand-ins for undecodable bytes in a name.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def line(text: object) -> str:
    """One line that shows as it reads."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"\s*[\t\n\r]\s*", " ", str(text)))


def warn(message: str) -> None:
    print(line(message), file=sys.stderr)


def print_json(value: Any) -> None:
    # orjson escapes only the first 32 control codes.
    text = re.sub(r"[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", orjson.dumps(value).decode())
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")
