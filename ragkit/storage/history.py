"""Where a session's messages are kept."""

from collections.abc import Collection, Sequence
from typing import Protocol

from sqlalchemy import bindparam, delete, false, select, text, true, update

from ragkit.errors import StorageError
from ragkit.messages import Message
from ragkit.storage.database import StorageLike, open_storage
from ragkit.storage.schema import messages

_SESSION = messages.c.session == bindparam("of")
_ALL = select(messages.c.message).where(_SESSION).order_by(messages.c.number)
_WINDOW = _ALL.where(messages.c.archived == false())
_KNOWN = select(messages.c.id).where(_SESSION, messages.c.id == bindparam("named"))
_ARCHIVE = update(messages).where(_SESSION, messages.c.id == bindparam("named")).values(archived=true())
_CLEAR = delete(messages).where(_SESSION)
_SAVE = text(
    "INSERT INTO ragkit__messages (session, id, archived, message) VALUES (:of, :id, FALSE, :message)"
    " ON CONFLICT (session, id) DO UPDATE SET message = excluded.message"
)


class MessageStore(Protocol):
    """`session` is an opaque id. A failure must raise, and never look like an empty history."""

    def save(self, session: str, messages: Sequence[Message]) -> None:
        """Append them, all or none. One whose id is there already takes its place."""

    def load(self, session: str, *, archived: bool = False) -> list[Message]:
        """In order. With `archived`, those too."""

    def has(self, session: str, id: str) -> bool:
        """Whether it has that message, archived or not."""

    def archive(self, session: str, ids: Collection[str]) -> None: ...

    def clear(self, session: str) -> None: ...


class SqlMessageStore:
    """In SQLite, Postgres or memory, as `storage` says."""

    def __init__(self, storage: StorageLike = None) -> None:
        self.storage = open_storage(storage)

    def save(self, session: str, messages: Sequence[Message]) -> None:
        rows = [{"of": session, "id": each.id, "message": each.to_json()} for each in messages]
        with self.storage.transaction():
            self.storage.execute(_SAVE, *rows)

    def load(self, session: str, *, archived: bool = False) -> list[Message]:
        stored = self.storage.execute(_ALL if archived else _WINDOW, {"of": session})
        try:
            return [Message.from_stored(text) for (text,) in stored]
        except (ValueError, KeyError, TypeError) as error:
            raise StorageError(f"the history in {self.storage.name} is damaged: {error}") from error

    def has(self, session: str, id: str) -> bool:
        return bool(self.storage.execute(_KNOWN, {"of": session, "named": id}))

    def archive(self, session: str, ids: Collection[str]) -> None:
        with self.storage.transaction():
            self.storage.execute(_ARCHIVE, *({"of": session, "named": id} for id in ids))

    def clear(self, session: str) -> None:
        self.storage.execute(_CLEAR, {"of": session})
