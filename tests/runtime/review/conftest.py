import pytest

from tests.kit.proposals import Desk


@pytest.fixture
def desk(project):
    desk = Desk(project)
    yield desk
    desk.store.close()
