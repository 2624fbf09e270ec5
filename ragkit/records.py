"""What stores hold and return."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ragkit.metadata import Metadata

Vectors = NDArray[np.float32]


@dataclass(slots=True)
class Record:
    id: str
    text: str = ""
    metadata: Metadata = field(default_factory=dict)
    vector: Vectors | None = field(default=None, compare=False, repr=False)
    """Filled in by `scan` and `get` on request. Writes take their vectors as an array of their own."""


@dataclass(slots=True)
class Hit:
    id: str
    text: str
    metadata: Metadata
    score: float
