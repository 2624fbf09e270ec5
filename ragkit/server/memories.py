"""The caller's own memories."""

from dataclasses import dataclass
from typing import Any

from ragkit.bridge import in_thread
from ragkit.memory import Memory
from ragkit.server.http import Asked, Handler


@dataclass(frozen=True)
class MemoryRoutes:
    memory: Memory

    def handlers(self) -> dict[str, Handler]:
        return {"GET /memories": self.newest_first, "DELETE /memories/{id}": self.forget}

    async def newest_first(self, asked: Asked) -> dict[str, Any]:
        offset, limit = asked.page()
        kept = await in_thread(self.memory.list, user=asked.caller.user, last=offset + limit)
        total = await in_thread(self.memory.count, user=asked.caller.user)
        return {"memories": [item.to_dict() for item in kept[::-1][offset:]], "total": total}

    async def forget(self, asked: Asked) -> dict[str, int]:
        count = await in_thread(self.memory.forget, user=asked.caller.user, id=asked.parameters["id"])
        return {"forgotten": count}
