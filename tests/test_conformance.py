"""Every store passes the suite that ragkit ships."""

import pytest

from ragkit import open_store
from ragkit.testing import StoreConformance


class TestStores(StoreConformance):
    @pytest.fixture
    def store(self, location):
        with open_store(location) as opened:
            yield opened
