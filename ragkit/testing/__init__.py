"""Help with testing. `StoreConformance` needs pytest and Hypothesis."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from ragkit.testing.embedder import WordEmbedder
from ragkit.testing.provider import ScriptedProvider

if TYPE_CHECKING:
    from ragkit.testing.conformance import StoreConformance

__all__ = ["ScriptedProvider", "StoreConformance", "WordEmbedder"]


def __getattr__(name: str) -> Any:
    if name != "StoreConformance":
        raise AttributeError(name)
    if not (find_spec("pytest") and find_spec("hypothesis")):
        raise ImportError("StoreConformance needs: pip install pytest hypothesis")
    import pytest

    pytest.register_assert_rewrite("ragkit.testing.conformance")
    from ragkit.testing.conformance import StoreConformance

    return StoreConformance
