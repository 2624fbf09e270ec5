"""Long-term memory for agents: conversations and facts, recalled by a question."""

from ragkit.memory.items import Recalled, Remembered
from ragkit.memory.memory import Memory

__all__ = ["Memory", "Recalled", "Remembered"]
