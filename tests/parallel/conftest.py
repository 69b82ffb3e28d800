import gc

import pytest

from freetree import TreeExecutor


@pytest.fixture
def executor():
    made = TreeExecutor(2)
    yield made
    made.close(cancel=True)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()
