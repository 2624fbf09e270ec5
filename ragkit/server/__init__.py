"""Search, chat and memories over HTTP, as an ASGI app."""

from ragkit.server.app import create_app
from ragkit.server.caller import Caller

__all__ = ["Caller", "create_app"]
