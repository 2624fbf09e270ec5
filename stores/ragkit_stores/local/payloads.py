"""A segment's copy of its records as JSON. Hits come from it in a quarter of the time that SQLite takes."""

from array import array
from typing import Any

import numpy as np
import orjson

from ragkit import Hit, StoreError
from ragkit.metadata import decode
from ragkit_stores.local.cachefile import Arrays
from ragkit_stores.local.ranking import Scored
from ragkit_stores.local.tables import Block


class PayloadsBuilder:
    def __init__(self) -> None:
        self._data, self._bounds = bytearray(), array("q", [0])

    def add(self, block: Block) -> None:
        for id, text, encoded in zip(block.ids, block.texts, block.metadata, strict=True):
            self._data += orjson.dumps((id, text, orjson.Fragment(encoded)))
            self._bounds.append(len(self._data))

    def finish(self) -> Arrays:
        return {
            "payloads": np.frombuffer(self._data, np.uint8),
            "payload_bounds": np.frombuffer(self._bounds, np.int64),
        }


class Payloads:
    def __init__(self, arrays: Arrays) -> None:
        self._data: Any = arrays["payloads"].data
        self._bounds: Any = arrays["payload_bounds"].data

    def hits(self, scored: Scored) -> list[Hit]:
        data, bounds = self._data, self._bounds
        try:
            records = decode(b"[%b]" % b",".join([data[bounds[row] : bounds[row + 1]] for row, _ in scored]))
        except ValueError as error:
            raise StoreError("the store's search cache is damaged: delete its ragkit-cache folder") from error
        return [Hit(id, text, metadata, score) for (id, text, metadata), (_, score) in zip(records, scored)]  # noqa: B905
