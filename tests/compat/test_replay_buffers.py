"""garage's replay buffers, as a user's own algorithm calls them."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from garage_lite.compat import EnvSpec, EpisodeBatch, StepType
from garage_lite.compat.replay_buffer import HERReplayBuffer, PathBuffer, ReplayBuffer
from garage_lite.spaces import Box, Dict, Discrete, Image

LINE = Box(-100, 100, (1,))
GOALS = EnvSpec(Dict(achieved_goal=LINE, desired_goal=LINE), LINE, 50)


def column(*values):
    return np.array(values)[:, None]


def episode(spec, observations, actions, last_type):
    """It has one more observation than actions, and the rewards 1, 2, and so on."""
    step_types = [StepType.MID] * (len(actions) - 1) + [last_type]
    path = {"observations": observations, "actions": actions, "step_types": step_types}
    return EpisodeBatch.from_list(spec, [{**path, "rewards": np.arange(len(actions)) + 1.0}])


def walk(places, last_type):
    """Towards the goal 99."""
    seen = [{"achieved_goal": np.float32([x]), "desired_goal": np.float32([99])} for x in places]
    return episode(GOALS, seen, np.ones((len(places) - 1, 1), np.float32), last_type)


def all_rows(buffer, *keys):
    rows = buffer.sample_transitions(2000)
    return set(map(tuple, np.hstack([rows[key] for key in keys]).tolist()))


def test_it_keeps_the_newest_rows_of_any_keys_and_only_whole_paths():
    buffer = PathBuffer(5)
    for values in [(1, 2), (3, 4), (5,), (6, 7)]:
        buffer.add_path({"x": column(*values), "odd": column(*values) % 2 == 1})
    assert buffer.n_transitions_stored == 5
    assert all_rows(buffer, "x", "odd") == {(x, x % 2) for x in range(3, 8)}
    assert buffer.sample_transitions(1)["odd"].dtype == bool
    buffer.add_path({"x": column(8), "odd": column(False)})
    assert {tuple(buffer.sample_path()["x"].flat) for _ in range(99)} == {(5,), (6, 7), (8,)}


@pytest.mark.parametrize(
    ("path", "problem"),
    [
        ({"y": column(1)}, "same keys"),
        ({"x": np.ones((1, 2))}, "lengths"),
        ({"x": np.ones(1)}, "flat row"),
        ({"x": np.ones((4, 1))}, "capacity_in_transitions=3"),
        ({"x": np.ones((0, 1))}, "at least one step"),
        ({"x": column(1), "y": column(1, 2)}, "equally many"),
    ],
)
def test_a_refused_path_changes_nothing(path, problem):
    buffer = PathBuffer(3)
    buffer.add_path({"x": column(7)})
    with pytest.raises(ValueError, match=problem):
        buffer.add_path(path)
    assert all_rows(buffer, "x") == {(7,)}


def test_after_clear_it_takes_other_keys():
    buffer = PathBuffer(1e3)
    buffer.add_path({"x": column(7)})
    buffer.clear()
    with pytest.raises(ValueError, match="empty"):
        buffer.sample_transitions(1)
    buffer.add_path({"y": column(1, 2)})
    assert (buffer.n_transitions_stored, list(buffer.sample_path())) == (2, ["y"])


@pytest.mark.parametrize("last_type", [StepType.TERMINAL, StepType.TIMEOUT])
def test_episodes_become_flat_rows_in_which_a_timeout_is_not_terminal(last_type):
    buffer = PathBuffer(10)
    spec = EnvSpec(LINE, Discrete(3))
    buffer.add_episode_batch(episode(spec, column(10, 20, 30), np.array([2, 0]), last_type))
    is_terminal = last_type == StepType.TERMINAL
    keys = "observations", "actions", "rewards", "next_observations", "terminals"
    assert all_rows(buffer, *keys) == {(10, 0, 0, 1, 1, 20, 0), (20, 1, 0, 0, 2, 30, is_terminal)}
    steps = buffer.sample_timesteps(20)
    assert_array_equal(steps.terminals, (steps.rewards == 2) & is_terminal)


def test_stacked_frames_are_stored_once_and_come_back_whole():
    spec = EnvSpec(Image((4, 20, 20), image_format="NCHW", stacked_frames=4), Discrete(2))
    frames = np.random.default_rng(0).integers(0, 256, (105, 20, 20), np.uint8)
    stacks = np.stack([frames[t : t + 4] for t in range(101)])
    buffer = PathBuffer(150)
    for _ in range(2):
        buffer.add_episode_batch(episode(spec, stacks, np.zeros(100, int), StepType.TIMEOUT))
    stored = pickle.dumps(buffer)
    assert len(stored) < 2 * 150 * frames[0].nbytes
    rows = pickle.loads(stored).sample_transitions(300)
    times = rows["rewards"].ravel().astype(int)
    assert_array_equal(rows["observations"], stacks[times - 1].reshape(300, -1))
    assert_array_equal(rows["next_observations"], stacks[times].reshape(300, -1))


def test_a_subclass_sees_each_path_and_is_copied_whole():
    class Counting(PathBuffer):
        lengths = ()

        def add_path(self, path):
            self.lengths += (len(path["rewards"]),)
            super().add_path(path)

    buffer = Counting(10)
    parts = walk([0, 1, 2], StepType.TERMINAL), walk([0, 1], StepType.MID)
    buffer.add_episode_batch(EpisodeBatch.concatenate(*parts))
    twin = copy.deepcopy(buffer)
    buffer.clear()
    assert (twin.lengths, twin.n_transitions_stored) == ((2, 1), 3)


def signed_distance(achieved, goal, info):
    assert info is None
    return float(achieved[0] - goal[0])


def test_her_adds_copies_whose_goals_were_reached_later():
    buffer = HERReplayBuffer(20, signed_distance, 1000, GOALS)
    buffer.add_episode_batch(walk([0, 1, 3, 7], StepType.TERMINAL))
    assert buffer.n_transitions_stored == 3 + 2 * 20
    # Place, goal, next place, the same goal, reward, terminal.
    real = {(0, 99, 1, 99, 1, 0), (1, 99, 3, 99, 2, 0), (3, 99, 7, 99, 3, 1)}
    copies = {(0, 1, 1, 1, 0, 0), (0, 3, 1, 3, -2, 0), (1, 3, 3, 3, 0, 0)}
    keys = "observations", "next_observations", "rewards", "terminals"
    assert all_rows(buffer, *keys) == real | copies


def test_her_joins_the_fragments_of_each_env():
    buffer = HERReplayBuffer(30, signed_distance, 1000, GOALS)
    first = [walk(places, StepType.MID) for places in ([0, 1], [1, 2], [50, 51], [70, 71])]
    buffer.add_episode_batch(EpisodeBatch.concatenate(*first))
    assert buffer.n_transitions_stored == 0
    rest = [walk(places, StepType.TIMEOUT) for places in ([51, 52], [2, 3])]
    buffer.add_episode_batch(EpisodeBatch.concatenate(*rest))
    real = {(place, 99) for place in (0, 1, 2, 50, 51, 70)}
    assert all_rows(buffer, "observations") == real | {(0, 1), (0, 2), (1, 2), (50, 51)}


def test_her_takes_paths_of_dicts_and_leaves_them_as_they_are():
    (path,) = walk([0, 1, 2], StepType.TIMEOUT).to_list()
    path = {key: path[key] for key in ("observations", "next_observations", "actions")}
    buffer = HERReplayBuffer(2, signed_distance, 1000, GOALS)
    buffer.add_path({**path, "rewards": column(0, 0), "terminals": column(False, False)})
    assert all_rows(buffer, "observations") == {(0, 99), (1, 99), (0, 1)}
    assert path["observations"][0]["desired_goal"] == 99


def test_her_refuses_what_it_cannot_relabel():
    with pytest.raises(ValueError, match="replay_k"):
        HERReplayBuffer(0.5, signed_distance, 10, GOALS)
    with pytest.raises(ValueError, match="achieved_goal"):
        HERReplayBuffer(4, signed_distance, 10, EnvSpec(gymnasium.spaces.Discrete(2), LINE))


def test_the_old_base_keeps_the_newest_episodes_of_its_horizon():
    class Everything(ReplayBuffer):
        def sample(self, batch_size):
            return self._buffer["observation"][: self._current_size].tolist()

    buffer = Everything(GOALS, size_in_transitions=6, time_horizon=2)
    buffer.add_transition(observation=1)
    assert buffer.n_transitions_stored == 0
    buffer.add_transition(observation=2)
    assert (buffer.sample(1), buffer.n_transitions_stored, buffer.full) == ([[1, 2]], 2, False)
    for rows in ([3, 5, 7], [4, 6, 8]):
        buffer.add_transitions(observation=rows)
    assert (buffer.sample(1), buffer.full) == ([[7, 8], [3, 4], [5, 6]], True)
