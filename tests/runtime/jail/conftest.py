from contextlib import closing

import pytest

from shepherd_ls.runtime.jail.live import Live
from shepherd_ls.runtime.jail.policy import Policy
from shepherd_ls.runtime.jail.prepare import freeze_granted
from shepherd_ls.runtime.jail.probe import Jails
from shepherd_ls.runtime.layers.store import LayerStore
from shepherd_ls.runtime.settings import Settings
from shepherd_ls.runtime.store import Store


@pytest.fixture
def layer_store(project):
    with closing(Store(project)) as store:
        yield LayerStore(store)


@pytest.fixture
def start(layer_store):
    jails = Jails(layer_store)

    def start(backend="clone", snapshot=None):
        jail = jails.open(Policy(), Settings(backend=backend))
        snapshot = snapshot or freeze_granted(layer_store, Policy(), lambda _: None)
        jail.load(snapshot, snapshot, Live())
        return jail

    return start
