"""The bookkeeping of a memory's records, as filters name it. This is a stored format.

A turn is one record, or one for each part if it is long. A fact without a key is one record. A fact with a
key is a record that has no audience, which is its history, and a copy in the key's one slot while it is
current. So whoever writes a slot last wins it, on any store and with no lock, and no fact is lost.

A thread also has a counter, with no id or audience, which saves looking for its last position.
"""

from ragkit.filters import F, Filter
from ragkit.index.layout import OWN

ID = F(f"{OWN}.id")
KIND = F(f"{OWN}.kind")
USER, AGENT, GROUP = F(f"{OWN}.user"), F(f"{OWN}.agent"), F(f"{OWN}.group")
AUDIENCE = F(f"{OWN}.audience")
SESSION = F(f"{OWN}.session")
CREATED_AT = F(f"{OWN}.created_at")

MESSAGE_ID = F(f"{OWN}.message_id")
THREAD = F(f"{OWN}.thread")
"""A session as its audience sees it: in a group, several users' turns are neighbours."""
POSITION = F(f"{OWN}.position")
PLACE = F(f"{OWN}.place")
"""The thread and the position as one value, by which neighbours are looked up."""
PART = F(f"{OWN}.part")
"""Absent from the first."""
NAMES = F(f"{OWN}.names")
"""The words of the speaker's name, in lower case."""

KEY = F(f"{OWN}.key")
WORDING = F(f"{OWN}.wording")
EXPIRES_AT = F(f"{OWN}.expires_at")
SOURCES = F(f"{OWN}.sources")
SESSIONS = F(f"{OWN}.sessions")
"""Every session that a fact came from."""

FILTERABLE = ("kind", "role", "speaker", "session", "created_at", "key")
"""Copied beside the user's metadata, where that has no such key."""


def is_or_lacks(field: F, value: str | None) -> Filter:
    return ~field.exists() if value is None else field == value
