"""Index documents, keep them up to date, and search them."""

from ragkit.index.index import Index, Mode
from ragkit.index.layout import Passage
from ragkit.index.report import Report
from ragkit.index.summary import Summary

__all__ = ["Index", "Mode", "Passage", "Report", "Summary"]
