"""Benchmarks that users run on their own data."""

from ragkit.bench.conversations import Conversation, read_conversations
from ragkit.bench.corpus import Corpus
from ragkit.bench.measure import Contender, Result, Timing, measure
from ragkit.bench.memory import MemoryResult, measure_memory
from ragkit.bench.stores import StoreContender, compare_stores
from ragkit.bench.workload import Query, Workload

__all__ = [
    "Contender",
    "Conversation",
    "Corpus",
    "MemoryResult",
    "Query",
    "Result",
    "StoreContender",
    "Timing",
    "Workload",
    "compare_stores",
    "measure",
    "measure_memory",
    "read_conversations",
]
