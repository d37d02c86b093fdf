import copy

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.compat import (
    Environment,
    EnvSpec,
    EnvStep,
    StepType,
    Wrapper,
    _Default,
    log_multitask_performance,
    log_performance,
    make_optimizer,
    obtain_evaluation_episodes,
    rollout,
)
from garage_lite.compat.np.policies import FixedPolicy
from garage_lite.core import tabular
from tests.compat.test_data_types import two_episodes


class Walk(Environment):
    """Adds up its actions, in one array that it hands out each time, and ends at 3."""

    observation_space = action_space = spaces.Box(-9, 9, (1,))
    spec, render_modes = EnvSpec(observation_space, action_space, 4), ()
    is_shown = False

    def reset(self):
        self.place, self.n_steps = np.zeros(1), 0
        return self.place, {"goal": 3}

    def step(self, action):
        self.place += action
        self.n_steps += 1
        kind = StepType.get_step_type(self.n_steps, 4, self.place[0] >= 3)
        return EnvStep(self.spec, action, self.place[0], self.place, {"n": self.n_steps}, kind)

    def render(self, mode):
        self._validate_render_mode(mode)

    def visualize(self):
        self.is_shown = True

    def close(self):
        pass


def walker():
    return FixedPolicy(Walk.spec, [[0.5]] * 4, [{"mean": [1.0]}] * 4)


@pytest.fixture
def row():
    tabular.clear()
    yield tabular.as_dict
    tabular.as_dict.clear()


def test_a_wrapper_changes_only_what_it_overrides():
    class Doubled(Wrapper):
        def step(self, action):
            step = super().step(action)
            step.reward *= 2
            return step

    env = copy.deepcopy(Doubled(Doubled(Walk())))
    assert rollout(env, walker())["rewards"].tolist() == [2, 4, 6, 8]
    assert env.n_steps == 4
    assert type(env.unwrapped) is Walk
    with pytest.raises(ValueError, match="cannot render in the mode 'ascii'"):
        env.render("ascii")


def test_rollout_tells_a_timeout_from_an_end():
    env = Walk()
    sampled = rollout(env, walker(), animated=True)
    assert sampled["observations"].ravel().tolist() == [0, 0.5, 1, 1.5]
    assert not sampled["dones"].any()
    assert env.is_shown
    by_means = rollout(env, walker(), deterministic=True)
    assert by_means["dones"].tolist() == [False, False, True]
    assert (by_means["episode_infos"], by_means["env_infos"]["n"][-1]) == ({"goal": 3}, 3)
    assert len(rollout(env, walker(), max_episode_length=2)["rewards"]) == 2


def test_evaluation_keeps_the_true_last_observations():
    batch = obtain_evaluation_episodes(walker(), Walk(), num_eps=2)
    assert batch.last_observations.tolist() == [[3], [3]]
    assert batch.lengths.tolist() == [3, 3]


@pytest.mark.parametrize("as_core", [False, True])
def test_performance_by_hand(row, as_core):
    batch = two_episodes(env_infos={"success": np.array([0, 0, 0, 1, 0])})
    assert log_performance(6, batch.to_core() if as_core else batch, 0.5) == [3, 12]
    assert {name.removeprefix("Evaluation/"): value for name, value in row.items()} == {
        "Iteration": 6,
        "NumEpisodes": 2,
        "AverageDiscountedReturn": ((1 + 2 / 2) + (3 + 4 / 2 + 5 / 4)) / 2,
        "AverageReturn": 7.5,
        "StdReturn": 4.5,
        "MaxReturn": 12,
        "MinReturn": 3,
        "TerminationRate": 0.5,
        "SuccessRate": 0.5,
    }


@pytest.mark.parametrize(
    ("infos", "name_map", "expected"),
    [
        ({"task_name": [*"aabbb"]}, None, {"a": 3, "b": 12}),
        ({"task_id": [0, 0, 2, 2, 2]}, None, {"Task #0": 3, "Task #2": 12}),
        ({"task_id": [0, 0, 2, 2, 2]}, {0: "a", 1: "b"}, {"a": 3, "b": np.nan}),
        ({}, None, {"__unnamed_task__": 7.5}),
    ],
)
def test_performance_by_task(row, infos, name_map, expected):
    batch = two_episodes(env_infos={key: np.array(value) for key, value in infos.items()})
    assert log_multitask_performance(0, batch, 1.0, name_map) == [3, 12]
    found = {k.split("/")[0]: v for k, v in row.items() if k.endswith("/AverageReturn")}
    assert found == pytest.approx({**expected, "Average": 7.5}, nan_ok=True)


def test_a_pair_outranks_defaults_but_not_arguments():
    assert make_optimizer(dict, lr=_Default(1), eps=2) == {"lr": 1, "eps": 2}
    assert make_optimizer((dict, {"lr": 3}), lr=_Default(1)) == {"lr": 3}
    with pytest.raises(ValueError, match="lr cannot be given as well"):
        make_optimizer((dict, {"lr": 3}), lr=1)


def test_the_env_and_the_names_of_2019_play_too():
    from garage_lite.compat.envs import GarageEnv
    from garage_lite.compat.misc.tensor_utils import discount_cumsum

    env = GarageEnv(env_name="CartPole-v1")
    policy = FixedPolicy(env.spec, [0, 1, 0])
    assert discount_cumsum(rollout(env, policy, max_path_length=3)["rewards"], 1)[0] == 3
    assert obtain_evaluation_episodes(policy, env, 2, num_eps=2).lengths.tolist() == [2, 2]
