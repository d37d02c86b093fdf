import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError
from garage_lite.replay_buffer import HER, ReplayBuffer
from tests.replay_buffer.helpers import SCALAR, SPEC, steps_of

GOALS = EnvSpec(spaces.Dict(achieved_goal=SCALAR, desired_goal=SCALAR), spaces.Discrete(2))
MISSED = -1


class Walk:
    """Pays minus the distance to the goal, and never ends."""

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired)[..., 0]


class EndingWalk(Walk):
    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired)[..., 0]


class OneFlagWalk(Walk):
    def compute_terminated(self, achieved, desired, info):
        return bool(np.linalg.norm(achieved - desired) < 0.5)


class OneRewardWalk:
    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired)


def walked(task, **settings):
    """From 0 to 3, where time runs out, and then from 10 to 12 and still going."""
    buffer = ReplayBuffer(GOALS, 100, her=HER(task, check_rewards=False, **settings))
    for places, timeout in (([0, 1, 2, 3], True), ([10, 11, 12], False)):
        places = np.float32(places)[:, None]
        seen, following = (
            {"achieved_goal": each, "desired_goal": np.full_like(each, MISSED)}
            for each in (places[:-1], places[1:])
        )
        n = len(places) - 1
        buffer.add(steps_of(seen, np.zeros(n, int), [-50] * n, following, timeout=timeout))
    return buffer


def places_and_goals(observations):
    return observations["achieved_goal"][:, 0], observations["desired_goal"][:, 0]


@pytest.mark.parametrize(
    ("strategy", "goals"),
    [
        ("future", {0: [1, 2, 3], 1: [2, 3], 2: [3], 10: [11, 12], 11: [12]}),
        ("final", {0: [3], 1: [3], 2: [3], 10: [12], 11: [12]}),
    ],
)
def test_goals_come_evenly_from_later_in_the_same_episode(strategy, goals):
    batch = walked(Walk(), ratio=1, strategy=strategy).sample(5000)
    places, new_goals = places_and_goals(batch.observations)
    for place, expected in goals.items():
        values, counts = np.unique(new_goals[places == place], return_counts=True)
        assert values.tolist() == expected
        assert_allclose(counts / counts.sum(), 1 / len(expected), atol=0.05)
    assert_array_equal(places_and_goals(batch.next_observations), (places + 1, new_goals))


@pytest.mark.parametrize("ratio", [0, 0.8])
def test_a_share_of_the_samples_get_new_goals_and_rewards(ratio):
    batch = walked(Walk(), ratio=ratio).sample(2000, discount=0.5)
    places, goals = places_and_goals(batch.next_observations)
    assert (goals != MISSED).mean() == pytest.approx(ratio, abs=0.03)
    assert_array_equal(batch.rewards, np.where(goals == MISSED, -50, places - goals))
    assert (batch.discounts == 0.5).all()


@pytest.mark.parametrize("task", [EndingWalk, OneFlagWalk])
def test_reaching_the_new_goal_is_terminal_if_the_env_says_so(task):
    batch = walked(task(), ratio=1).sample(200)
    places, goals = places_and_goals(batch.next_observations)
    assert_array_equal(batch.discounts, places != goals)


def test_an_n_step_return_ends_at_the_new_goal():
    batch = walked(EndingWalk(), ratio=1).sample(500, discount=0.5, n_steps=2)
    places, goals = places_and_goals(batch.observations)
    reached, _ = places_and_goals(batch.next_observations)
    rows = np.stack([goals, batch.rewards, batch.discounts, reached], 1)[places == 0]
    assert np.unique(rows, axis=0).tolist() == [[1, 0, 0, 1], [2, -1, 0, 2], [3, -2.5, 0.25, 2]]


def test_stored_data_is_untouched():
    buffer = walked(EndingWalk(), ratio=1)
    buffer.sample(100, n_steps=2)
    assert_equal(buffer.transitions(), walked(EndingWalk(), ratio=0).transitions())
    assert (buffer.transitions().observations["desired_goal"] == MISSED).all()


def test_wrong_parts_are_refused():
    with pytest.raises(ConfigError, match="goal env with compute_reward"):
        HER(object())
    with pytest.raises(ConfigError, match="future"):
        HER(Walk(), strategy="futur")
    with pytest.raises(ConfigError, match="achieved_goal and desired_goal"):
        ReplayBuffer(SPEC, 10, her=HER(Walk()))
    with pytest.raises(ConfigError, match=r"HER\(goal_env\)"):
        ReplayBuffer(GOALS, 10, her=True)
    with pytest.raises(ConfigError, match="take batches"):
        walked(OneRewardWalk(), ratio=1).sample(4)
