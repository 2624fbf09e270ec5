"""Writing to a terminal. Text from documents and file names never reaches it as control codes or markup."""

import json
import logging
import re
import sys
from typing import Any

# Control codes, overrides of writing direction, and the stand-ins for undecodable bytes in a name.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def line(text: object) -> str:
    """One line that shows as it reads."""
    return _UNPRINTABLE.sub("\ufffd", re.sub(r"\s*[\t\n\r]\s*", " ", str(text)))


def printable(text: str) -> str:
    """Lines that show as they read."""
    return _UNPRINTABLE.sub(
        lambda found: found[0] if found[0] in "\t\n" else "\ufffd", text.replace("\r", "")
    )


def warn(message: str) -> None:
    print(line(message), file=sys.stderr)


class WarningLines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "event"):  # the commands report those themselves
            warn(f"warning: {record.getMessage()}")


def print_json(value: Any) -> None:
    text = json.dumps(
        value, ensure_ascii=False, separators=(",", ":"), default=lambda moment: moment.isoformat()
    )
    text = _UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")
