import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.envs.wrappers import ClipAction, ClipReward
from garage_lite.spaces import Box, Discrete
from tests.envs.helpers import Counter, Still


def test_the_env_gets_a_clipped_action_and_the_caller_keeps_its_own():
    env = ClipAction(Still(0, Discrete(2), Box([-1, 10], [1, 20])))
    action = np.array([3.0, 0.0])
    env.step(action)
    assert (env.action.tolist(), action.tolist()) == ([1, 10], [3, 0])


def test_discrete_actions_cannot_be_clipped():
    with pytest.raises(ConfigError, match="actions in a Box"):
        ClipAction(Counter())


@pytest.mark.parametrize(
    ("reward", "clipped"), [(7, 1), (0.2, 1), (0, 0), (-3, -1), (np.nan, np.nan), (np.inf, np.inf)]
)
def test_finite_rewards_become_their_sign(reward, clipped):
    np.testing.assert_equal(ClipReward(Still(0, Discrete(2), reward=reward)).step(0)[1], clipped)
