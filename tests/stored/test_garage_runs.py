import json

import numpy as np
import pytest

from tests.stored.garage_runs import RUNS, weights_after_resuming

WEIGHTS = json.loads((RUNS / "weights.json").read_text())


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=getattr(pytest.mark, name.split("_")[0])) for name in WEIGHTS]
)
def test_it_goes_on_to_the_weights_that_it_reached_when_it_was_written(tmp_path, name):
    np.testing.assert_allclose(weights_after_resuming(name, tmp_path), WEIGHTS[name], atol=1e-4)
