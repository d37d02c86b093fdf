import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, normalize
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.spaces import Box, Discrete
from tests.envs.helpers import Counter, Still


@pytest.mark.parametrize(("action", "received"), [(-1, 10), (0, 15), (0.5, 17.5), (3, 20)])
def test_actions_are_mapped_onto_the_bounds(action, received):
    env = normalize(Still(0, Discrete(2), Box([10, -np.inf], [20, np.inf])))
    env.step(np.array([action, 7.0]))
    assert env.action.tolist() == [received, 7]
    assert env.action_space == Box([-1, -np.inf], [1, np.inf])


def test_the_spec_shows_the_new_actions():
    env = normalize(GymEnv("Pendulum-v1"), expected_action_scale=3)
    assert env.spec.action_space == Box(-3, 3, (1,))
    assert env.spec.max_episode_length == 200


def test_observations_are_standardised_until_frozen():
    env = normalize(Counter(), normalize_obs=True)
    env.reset()
    observations = [env.step(0)[0] for _ in range(10)]
    assert observations[-1] == pytest.approx([5 / np.arange(11).std()] * 2)
    assert observations[-1] in env.observation_space
    env.update_statistics = False
    assert env.step(0)[0] == pytest.approx([6 / np.arange(11).std()] * 2)


def test_rewards_are_scaled_and_the_score_is_not():
    env = normalize(Counter(), 0.5, normalize_reward=True, discount=0.5)
    env.reset()
    *_, (_, reward, _, _, info) = [env.step(0) for _ in range(3)]
    assert reward == pytest.approx(0.5 * 3 / np.std([1, 2.5, 4.25]))
    assert info[RAW_RETURN] == 6


def test_only_box_observations_can_be_standardised():
    with pytest.raises(ConfigError, match="observations in a Box"):
        normalize(Still(0, Discrete(2)), normalize_obs=True)
