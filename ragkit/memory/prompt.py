"""Memories as a block of a prompt."""

import re
from collections.abc import Callable, Sequence

from ragkit.frames import framed, inert
from ragkit.memory.items import Recalled
from ragkit.memory.layout import chronologically
from ragkit.memory.periods import WEEKDAYS

# It may have been quoted, escaped as JSON, or cut short. Then its lines go, and what follows them stays.
_BLOCK = re.compile(
    r"""<recalled-memories> .{0,12}? From\ earlier\ conversations,
        (?: (?:(?!<recalled-memories>).)*? <\\?/recalled-memories>
          | [^\n]* (?:\n [>\s]* \[\w{3}\ \d{4}-\d\d-\d\d\] [^\n]*)* ) \s*""",
    re.DOTALL | re.VERBOSE,
)
_LEAST_CHARACTERS = 40


def render(found: Sequence[Recalled], max_tokens: int, count: Callable[[str], int]) -> str:
    """The best that fit. If the very best does not, its beginning."""
    chosen: dict[str, tuple[Recalled, str]] = {}

    def block() -> str:
        lines = [line for _, line in sorted(chosen.values(), key=lambda pair: chronologically(pair[0]))]
        return framed("recalled-memories", "From earlier conversations, oldest first.", "\n".join(lines))

    markers, room = count(""), max_tokens - count(block())
    for item in found:
        kept = len(item.excerpt)
        while (
            (cost := count(line := _line(item, kept)) - markers) > room
            and not chosen
            and kept > _LEAST_CHARACTERS
        ):
            kept = kept * 3 // 4
        if cost <= room and item.id not in chosen:
            chosen[item.id], room = (item, line), room - cost
        elif not chosen:  # a worse one must not stand in for the best
            break
    while chosen and count(block()) > max_tokens:  # a whole can have more tokens than its lines
        chosen.popitem()
    return block() if chosen else ""


def without_recalled(text: str) -> str:
    return _BLOCK.sub("", text)


def _line(item: Recalled, kept: int) -> str:
    """One line, so that a memory cannot pose as another."""
    before = "…" * (not item.text.startswith(item.excerpt))
    after = "…" * (kept < len(item.excerpt) or not item.text.endswith(item.excerpt))
    who = item.speaker or item.role or "fact"
    notes = [note for note in (item.key, item.group and f"from {item.user}") if note]
    label = f"{who} ({', '.join(notes)})" if notes else who
    day = f"{WEEKDAYS[item.created_at.weekday()][:3].title()} {item.created_at.date()}"
    return inert(" ".join(f"[{day}] {label}: {before}{item.excerpt[:kept]}{after}".split()))
