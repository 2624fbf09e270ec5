"""A Qdrant client for an address: of a server, or in the client's local mode."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from qdrant_client import QdrantClient

from ragkit import StoreError
from ragkit_stores.server.address import Address

PORT = 6333


@dataclass
class Handle:
    client: QdrantClient
    lock: AbstractContextManager[Any]
    """The local mode is not thread-safe."""
    is_local: bool
    folder: Path | None = None
    users: int = 1

    def use(self, method: str, *arguments: Any, **options: Any) -> Any:
        request: Callable[..., Any] = getattr(self.client, method)
        with self.lock:
            return request(*arguments, **options)

    def release(self) -> None:
        with _opening:
            self.users -= 1
            if not self.users:
                _folders.pop(self.folder, None)
                self.client.close()


# The local mode lets only one client have a folder, so this process's stores share theirs.
_folders: dict[Path | None, Handle] = {}
_opening = threading.Lock()


def connect(address: Address, api_key: str | None, *, create: bool) -> Handle:
    place = address.base.partition("://")[2]
    if place == ":memory:":
        return Handle(QdrantClient(":memory:"), threading.RLock(), is_local=True)
    if place.startswith("/"):
        folder = Path(unquote(place)).resolve()
        if not create and not folder.is_dir():
            raise StoreError(f"there is no store at {address}")
        with _opening:
            if folder in _folders:
                _folders[folder].users += 1
            else:
                client = QdrantClient(path=str(folder), force_disable_check_same_thread=True)
                _folders[folder] = Handle(client, threading.RLock(), is_local=True, folder=folder)
            return _folders[folder]
    host, port = address.endpoint(PORT)
    scheme = "https" if address.uses_tls(PORT, has_key=bool(api_key)) else "http"
    client = QdrantClient(
        url=f"{scheme}://{host}:{port}",
        headers={"api-key": api_key} if api_key else None,
        timeout=address.number("timeout") or 60,
        check_compatibility=False,
        cloud_inference=True,  # or it searches every point for text to embed, which takes longer than sending
    )
    return Handle(client, nullcontext(), is_local=False)
