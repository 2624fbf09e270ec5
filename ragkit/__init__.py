"""Index documents and search them with filters."""

from ragkit.chunking import Chunker, TextChunker
from ragkit.documents import Chunk, Document
from ragkit.embedders import Embedder, MiniLM
from ragkit.errors import (
    EmbedderError,
    FilterError,
    FilterSyntaxError,
    InputError,
    RagkitError,
    ReadError,
    StoreError,
)
from ragkit.filters import F, Filter
from ragkit.index import Index, Passage, Report
from ragkit.reader import Reader
from ragkit.records import Hit, Record
from ragkit.store import Settings, Store, open_store

__all__ = [
    "Chunk",
    "Chunker",
    "Document",
    "Embedder",
    "EmbedderError",
    "F",
    "Filter",
    "FilterError",
    "FilterSyntaxError",
    "Hit",
    "Index",
    "InputError",
    "MiniLM",
    "Passage",
    "RagkitError",
    "ReadError",
    "Reader",
    "Record",
    "Report",
    "Settings",
    "Store",
    "StoreError",
    "TextChunker",
    "open_store",
]
