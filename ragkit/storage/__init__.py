"""The SQL database of runs, history and usage."""

from ragkit.storage.database import Storage, StorageLike, open_storage

__all__ = ["Storage", "StorageLike", "open_storage"]
