"""The local store: SQLite holds the records and vectors, and every search index is a cache beside it."""

from ragkit_stores.local.store import LocalStore

__all__ = ["LocalStore"]
