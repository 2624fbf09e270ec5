"""Where a session's messages are kept."""

from collections.abc import Collection, Sequence
from typing import Protocol

from sqlalchemy import bindparam, delete, false, select, text, update

from ragkit.errors import InputError, StorageError
from ragkit.messages import Message
from ragkit.storage.database import StorageLike, open_storage
from ragkit.storage.schema import messages

_SESSION = messages.c.session == bindparam("of")
_ALL = select(messages.c.message).where(_SESSION).order_by(messages.c.number)
_WINDOW = _ALL.where(messages.c.archived == false())
_KNOWN = select(messages.c.id).where(_SESSION, messages.c.id == bindparam("named"))
_ARCHIVE = update(messages).where(_SESSION, messages.c.id == bindparam("named")).values(archived=True)
_SAVE = text(
    "INSERT INTO ragkit_messages (session, id, archived, message) VALUES (:of, :id, FALSE, :message)"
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
        if rows := [{"of": session, "id": each.id, "message": each.to_json()} for each in messages]:
            with self.storage.transaction() as connection:
                connection.execute(_SAVE, rows)

    def load(self, session: str, *, archived: bool = False) -> list[Message]:
        with self.storage.connection() as connection:
            stored = connection.scalars(_ALL if archived else _WINDOW, {"of": session}).all()
        try:
            return list(map(Message.from_json, stored))
        except InputError as error:
            raise StorageError(f"the history in {self.storage.name} is damaged: {error}") from error

    def has(self, session: str, id: str) -> bool:
        with self.storage.connection() as connection:
            return connection.scalar(_KNOWN, {"of": session, "named": id}) is not None

    def archive(self, session: str, ids: Collection[str]) -> None:
        if ids:
            with self.storage.transaction() as connection:
                connection.execute(_ARCHIVE, [{"of": session, "named": id} for id in ids])

    def clear(self, session: str) -> None:
        with self.storage.connection() as connection:
            connection.execute(delete(messages).where(_SESSION), {"of": session})
