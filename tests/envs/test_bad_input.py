"""What envs and wrappers say to arguments and states that they cannot use."""

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv

import garage_lite
from garage_lite.core import ConfigError, EnvError, StateError, StorageError
from garage_lite.envs import (
    GymEnv,
    MultiTaskEnv,
    RandomDirection,
    RandomParameters,
    TeamEnv,
    VecStandardizeObservation,
    VecStandardizeReward,
)
from garage_lite.envs.wrappers import StackFrames
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Box, Dict
from tests.envs.helpers import Counter, Old, Still, Walk, make, require, started
from tests.experiment.helpers import train
from tests.sampler.helpers import Constant


def step_once(env):
    env.reset(seed=0)
    return env.step(0)


def with_task_id():
    return Still({"task_id": np.zeros(1)}, Dict(task_id=Box(0, 1, (1,))))


def share_statistics_of_rewards():
    rewards = VecStandardizeReward(SyncVectorEnv([Walk]))
    VecStandardizeObservation(SyncVectorEnv([Walk]), statistics=rewards.statistics)


def sample_from_one_env_twice():
    env = Walk()
    LocalSampler(SyncVectorEnv([lambda: env] * 2)).obtain_steps(Constant(), 2)


MISTAKES = {
    "TeamEnv takes a PettingZoo parallel env": lambda: TeamEnv(Walk()),
    "RandomParameters needs a MuJoCo env": lambda: RandomParameters(Walk()),
    "RandomDirection needs x_velocity": lambda: step_once(RandomDirection(Walk())),
    "dict of factors": lambda: RandomParameters(make("Hopper-v5")).set_task(2.0),
    "have a 'task_id' already": lambda: MultiTaskEnv([with_task_id] * 2, one_hot=True),
    "one to three axes": lambda: StackFrames(Counter((2, 2, 2, 2)), 2),
    r"wrapper of the same kind, of shape \(1,\)": share_statistics_of_rewards,
    "holds the same env twice": sample_from_one_env_twice,
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_in_the_arguments_is_named(cause):
    with pytest.raises(ConfigError, match=cause):
        MISTAKES[cause]()


def test_an_id_whose_package_is_missing_names_the_package(monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec("Absent-v0", "absent_package:Env")
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(ConfigError, match=r"Absent-v0 needs a package .*absent_package"):
        GymEnv("Absent-v0")


@pytest.mark.parametrize("adapt", [lambda env: env, Old])
def test_a_ragged_observation_is_named(adapt):
    env = Still(([[1.0], [1.0, 2.0]], [3.0]), Box(0, 9, (2, 2)))
    with pytest.raises(EnvError, match=r"shape \(ragged\), but its space declares \(2, 2\)"):
        step_once(GymEnv(adapt(env)))


@pytest.mark.torch
def test_an_observation_that_numpy_cannot_read_is_named():
    import torch

    with pytest.raises(EnvError, match=r"NumPy cannot read .* array of float32"):
        step_once(GymEnv(Still(torch.zeros(2).to_sparse(), Box(0, 1, (2,)))))


def test_a_state_that_was_cut_short_is_refused():
    state = started(Walk).get_state()
    state["env"]["pickle"] = state["env"]["pickle"][:-9]
    with pytest.raises(StateError, match="cannot be read"):
        GymEnv(Walk).set_state(state)


def test_a_state_of_another_atari_game_is_refused():
    state = started(require("ALE/Breakout-v5")).get_state()
    with pytest.raises(StateError, match="another Atari game"):
        GymEnv("ALE/Pong-v5").set_state(state)


def test_a_film_that_cannot_be_written_is_named(tmp_path):
    pytest.importorskip("pygame")
    train(tmp_path)
    (tmp_path / "films").touch()
    with pytest.raises(StorageError, match=r"Cannot write .*film\.gif"):
        garage_lite.play(tmp_path, tmp_path / "films" / "film.gif")


@pytest.fixture
def shifts():
    pytest.importorskip("pettingzoo")
    from tests.teams.helpers import Shifts

    return Shifts()


@pytest.mark.parametrize(
    ("attributes", "error", "cause"),
    [
        ({"possible_agents": [1, "1"]}, ConfigError, "names that differ as text"),
        ({"state": lambda: {"time": 0}}, ConfigError, "declare its Dict as state_space"),
        ({"agents": [], "reset": lambda **_: ({}, {})}, EnvError, "no agents after its reset"),
    ],
)
def test_a_fault_of_a_teams_env_is_named(shifts, attributes, error, cause):
    vars(shifts).update(attributes)
    with pytest.raises(error, match=cause):
        TeamEnv(shifts).reset(seed=0)


@pytest.mark.parametrize("action", [0, {"whole": 0}])
def test_a_team_needs_an_action_for_each_agent_that_is_present(shifts, action):
    env = TeamEnv(shifts)
    env.reset(seed=0)
    with pytest.raises(EnvError, match=r"an entry for each of \['early', 'whole'\]"):
        env.step(action)
