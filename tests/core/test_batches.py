import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal

from garage_lite import EnvSpec, EpisodeBatch, StepBatch, StepType


def episodes(**changes):
    """Observations 0, 1, 2 ending in a terminal state, then 10, 11, 12, 13 cut off."""
    first, mid, terminal, timeout = StepType
    arguments = {
        "env_spec": EnvSpec.from_sizes(1, 1),
        "observations": {"x": np.array([0, 1, 10, 11, 12])},
        "last_observations": {"x": np.array([2, 13])},
        "actions": np.arange(5),
        "rewards": np.array([1.0, 2, 3, 4, 5]),
        "step_types": np.array([first, terminal, first, mid, timeout]),
        "lengths": np.array([2, 3]),
        "env_infos": {"speed": np.arange(5)},
        "agent_infos": {},
    }
    return EpisodeBatch(**{**arguments, **changes})


def test_nothing_crosses_from_one_episode_to_the_next():
    batch = episodes()
    assert_array_equal(batch.next_observations["x"], [1, 2, 11, 12, 13])
    assert_array_equal(batch.timesteps, [0, 1, 0, 1, 2])
    assert_array_equal(batch.undiscounted_returns, [3, 12])
    steps = batch.to_steps()
    assert_array_equal(steps.terminals[:, 0], [0, 1, 0, 0, 0])
    assert_array_equal(steps.timeouts[:, 0], [0, 0, 0, 0, 1])


def test_each_episode_becomes_a_path():
    _, second = episodes().to_list()
    assert_array_equal(second["rewards"], [3, 4, 5])
    assert_array_equal(second["next_observations"]["x"], [11, 12, 13])
    assert_array_equal(second["env_infos"]["speed"], [2, 3, 4])


def test_splitting_and_pickling_lose_nothing():
    batch = episodes()
    parts = pickle.loads(pickle.dumps(batch.split()))
    assert_equal(EpisodeBatch.concatenate(*parts).arguments(), batch.arguments())


def test_joining_leaves_out_infos_that_some_lack():
    richer = episodes(env_infos={"speed": np.arange(5), "lives": np.ones(5)})
    for pair in [(richer, episodes()), (episodes(), richer)]:
        assert list(EpisodeBatch.concatenate(*pair).env_infos) == ["speed"]
    assert list(richer.env_infos) == ["speed", "lives"]


@pytest.mark.parametrize("field", ["rewards", "last_observations"])
def test_a_wrong_length_is_named(field):
    with pytest.raises(ValueError, match=f"{field} has 4 rows"):
        episodes(**{field: np.zeros(4)})


def fragment(next_observations, terminals, timeouts):
    zeros = np.zeros((3, 1))
    observations = np.array(next_observations)[:, None] - 1
    return StepBatch.from_transitions(
        observations=observations,
        next_observations=observations + 1,
        terminals=np.array(terminals, bool)[:, None],
        timeouts=np.array(timeouts, bool)[:, None],
        actions=zeros,
        rewards=zeros,
        timesteps=zeros,
    )


def test_envs_side_by_side_keep_their_true_next_observations():
    batch = StepBatch.side_by_side(
        [
            fragment([1, 2, 101], [0, 0, 0], [0, 1, 0]),
            fragment([21, 31, 32], [1, 0, 1], [1, 0, 0]),
            fragment([41, 42, 43], [0, 0, 0], [0, 0, 0]),
        ]
    )
    assert (len(batch), batch.n_envs) == (9, 3)
    assert_array_equal(batch.next_observations.T, [[1, 2, 101], [21, 31, 32], [41, 42, 43]])
    assert not (batch.terminals & batch.timeouts).any()
