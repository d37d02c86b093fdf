import pytest

import garage_lite
from garage_lite.recipes import ALGORITHMS
from tests.recipes.helpers import TINY


@pytest.fixture(autouse=True)
def _registry_as_before():
    before = dict(ALGORITHMS)
    yield
    ALGORITHMS.clear()
    ALGORITHMS.update(before)


@pytest.fixture
def short_run(tmp_path, backend_name):
    """Trains for one or two small epochs."""

    def run(algo, env="CartPole-v1", out="run", backend=backend_name, seed=1, **config):
        options = {"backend": backend, "seed": seed, "out": tmp_path / out, "console": False}
        return garage_lite.train(algo, env, config=TINY | config, **options)

    return run
