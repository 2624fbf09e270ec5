"""Benchmarks that users run on their own data."""

from ragkit.bench.corpus import Corpus
from ragkit.bench.measure import Contender, Result, Timing, measure
from ragkit.bench.stores import StoreContender, compare_stores
from ragkit.bench.workload import Query, Workload

__all__ = [
    "Contender",
    "Corpus",
    "Query",
    "Result",
    "StoreContender",
    "Timing",
    "Workload",
    "compare_stores",
    "measure",
]
