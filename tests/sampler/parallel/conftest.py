import psutil
import pytest


@pytest.fixture(autouse=True)
def new_children():
    """Lists the processes that the test has started and not reaped. It must leave none."""
    before = set(psutil.Process().children())

    def find():
        return sorted(set(psutil.Process().children()) - before, key=lambda child: child.pid)

    yield find
    assert not find()
