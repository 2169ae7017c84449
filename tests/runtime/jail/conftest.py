from contextlib import closing

import pytest

from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.store import Store


@pytest.fixture
def layer_store(project):
    with closing(Store(project)) as store:
        yield LayerStore(store)
