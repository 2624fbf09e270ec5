"""Token counts for models whose tokenizer is not at hand."""

import re

_TOKEN = re.compile(r"[a-z]{1,4}|[A-Z][a-z]{1,3}|[A-Z]{1,2}|\n|\S")


def estimate_tokens(text: str) -> int:
    """On the high side: four letters a token, and at least one for any other character."""
    wide = 0 if text.isascii() else (len(text.encode(errors="replace")) - len(text)) // 2
    return len(_TOKEN.findall(text)) + wide + 2
