from contextlib import closing

import pytest

from shepherd_ls.runtime.layers.store import Shelf
from shepherd_ls.runtime.store import Store


@pytest.fixture
def shelf(project):
    with closing(Store(project)) as store:
        yield Shelf(store)
