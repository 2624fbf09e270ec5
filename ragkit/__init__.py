"""Index documents, search them with filters, and give agents memory."""

from ragkit.chunking import Chunker, TextChunker
from ragkit.copying import copy
from ragkit.documents import Chunk, Document
from ragkit.embedders import Embedder, FunctionEmbedder, MiniLM, OpenAIEmbedder, SentenceTransformer
from ragkit.errors import (
    BusyError,
    EmbedderError,
    FilterError,
    FilterSyntaxError,
    InputError,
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

__all__ = [
    "MMR",
    "AdaptiveThreshold",
    "BusyError",
    "Chunk",
    "Chunker",
    "CrossEncoder",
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
    "Settings",
    "StorageError",
    "Store",
    "StoreError",
    "TextChunker",
    "Threshold",
    "WorkflowError",
    "copy",
    "open_store",
]
