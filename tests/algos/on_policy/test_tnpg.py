"""TNPG's loss and step, on hand-worked numbers."""

import numpy as np
import pytest
from scipy import special, stats

from garage_lite.algos import TNPG
from garage_lite.core import ConfigError
from tests.algos.on_policy.helpers import coin, episode, learned, make
from tests.components.helpers import assert_close


@pytest.mark.parametrize("sign", [1, -1])
def test_the_step_is_the_natural_gradient_even_beyond_max_kl(backend, sign):
    algo = make(TNPG, coin(backend), max_kl=0.1, cg_damping=1e-6, discount=0)
    metrics = learned(algo, episode([3 * sign, sign], [0, 1]))
    assert_close(metrics["Loss"], -sign * (3 * np.log(0.25) + np.log(0.75)) / 2)
    # The Fisher information of the log-odds is p (1 - p), so they move by sqrt(2 max_kl / that).
    first = special.expit(np.log(1 / 3) + sign * np.sqrt(0.2 / (0.25 * 0.75)))
    assert_close(algo.policy.get_action([0])[1]["prob"][0], first, 1e-4)
    assert_close(metrics["KL"], stats.entropy([0.25, 0.75], [first, 1 - first]), 1e-4)
    assert (metrics["KL"] > 0.1) == (sign == 1)


def test_without_a_gradient_it_stays(backend):
    algo = make(TNPG, coin(backend))
    before = algo.policy.get_param_values()
    assert learned(algo, episode([0, 0], [0, 1]))["KL"] == 0
    assert_close(algo.policy.get_param_values(), before)


@pytest.mark.parametrize(("name", "value"), [("max_backtracks", 1), ("backtrack_ratio", 0.5)])
def test_the_settings_of_a_line_search_are_refused(backend, name, value):
    with pytest.raises(ConfigError, match=f"no line search: leave {name} out"):
        make(TNPG, coin(backend), **{name: value})
