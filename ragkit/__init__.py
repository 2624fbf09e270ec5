"""Index documents, search them with filters, and give agents memory."""

from typing import TYPE_CHECKING, Any

from ragkit.chunking import Chunker, TextChunker
from ragkit.copying import copy
from ragkit.documents import Chunk, Document
from ragkit.embedders import Embedder, FunctionEmbedder, MiniLM, OpenAIEmbedder, SentenceTransformer
from ragkit.errors import (
    ApprovalRequired,
    BusyError,
    ChannelError,
    DecisionError,
    EmbedderError,
    FilterError,
    FilterSyntaxError,
    InputError,
    ModelError,
    RagkitError,
    ReadError,
    StorageError,
    StoreError,
    WorkflowError,
)
from ragkit.filters import F, Filter
from ragkit.index import Index, Passage, Report
from ragkit.index.steps import MMR, AdaptiveThreshold, Neighbours, PerSource, Rerank, Threshold
from ragkit.memory import Memory, Recalled, Remembered
from ragkit.messages import Message
from ragkit.reader import Reader
from ragkit.records import Hit, Record
from ragkit.rerankers import CrossEncoder, Reranker
from ragkit.store import Settings, Store, open_store

if TYPE_CHECKING:
    from ragkit.agent import Agent, Sessions, Tool, tool

__all__ = [
    "MMR",
    "AdaptiveThreshold",
    "Agent",
    "ApprovalRequired",
    "BusyError",
    "ChannelError",
    "Chunk",
    "Chunker",
    "CrossEncoder",
    "DecisionError",
    "Document",
    "Embedder",
    "EmbedderError",
    "F",
    "Filter",
    "FilterError",
    "FilterSyntaxError",
    "FunctionEmbedder",
    "Hit",
    "Index",
    "InputError",
    "Memory",
    "Message",
    "MiniLM",
    "ModelError",
    "Neighbours",
    "OpenAIEmbedder",
    "Passage",
    "PerSource",
    "RagkitError",
    "ReadError",
    "Reader",
    "Recalled",
    "Record",
    "Remembered",
    "Report",
    "Rerank",
    "Reranker",
    "SentenceTransformer",
    "Sessions",
    "Settings",
    "StorageError",
    "Store",
    "StoreError",
    "TextChunker",
    "Threshold",
    "Tool",
    "WorkflowError",
    "copy",
    "open_store",
    "tool",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Agents load pydantic and SQLAlchemy, which a program that only searches should not wait for."""
    if name not in __all__:
        raise AttributeError(f"module 'ragkit' has no attribute {name!r}")
    from ragkit import agent

    return getattr(agent, name)
