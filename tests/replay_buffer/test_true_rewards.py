"""Hindsight replays the env's own reward, and a buffer keeps the infos that are asked for."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import garage_lite
from garage_lite import spaces, train
from garage_lite.agents import DQNAgent, EnvRunner
from garage_lite.algos import DQN
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, normalize
from garage_lite.replay_buffer import HER, ReplayBuffer
from garage_lite.sampler import LocalSampler
from tests.replay_buffer.helpers import SCALAR, SPEC, episode
from tests.sampler.helpers import Constant

SMALL = {"hidden_sizes": (4,), "min_buffer_size": 8, "minibatch_size": 8, "gradient_steps": 1}
RUN = {**SMALL, "n_envs": 2, "batch_size": 14, "train_every": 6, "eval_episodes": 0}
PICTURE = np.zeros(300)


class Line(gymnasium.Env):
    """Walks right in float64, whatever the action. A step costs the place that it reaches."""

    observation_space = spaces.Dict(achieved_goal=SCALAR, desired_goal=SCALAR)
    action_space = spaces.Discrete(2)

    def __init__(self, stride=1.0, goal=50.0, length=4):
        self.stride, self.goal, self.length = stride, goal, length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        seen = self.observe()
        info = {"cost": 1.0 * self.time, "parts": {"toll": 2.0 * self.time}, "picture": PICTURE}
        reward = self.compute_reward(seen["achieved_goal"], seen["desired_goal"], info)
        return seen, float(reward), False, self.time == self.length, info

    def observe(self):
        place = np.array([self.time * self.stride])
        return {"achieved_goal": place, "desired_goal": np.array([self.goal])}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired)[..., 0]


class Costly(Line):
    def compute_reward(self, achieved, desired, info):
        return super().compute_reward(achieved, desired, info) - info["cost"]


class CostlyByRow(Line):
    """As it would be written for Stable-Baselines3."""

    def compute_reward(self, achieved, desired, info):
        cost = info["cost"] if isinstance(info, dict) else [each["cost"] for each in info]
        return super().compute_reward(achieved, desired, info) - cost


class Toll(Line):
    def compute_reward(self, achieved, desired, info):
        tolls = [each.get("parts", {}).get("toll", 0) for each in np.atleast_1d(info)]
        return super().compute_reward(achieved, desired, info) - np.squeeze(tolls)


class Sparse(Line):
    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired)[..., 0] < 0.1) * 1.0


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class DoubledForHindsight(Doubled):
    def compute_reward(self, achieved, desired, info):
        return 2 * self.env.unwrapped.compute_reward(achieved, desired, info)

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired)[..., 0]


def filled(env, n_steps=12, **settings):
    env = GymEnv(env)
    buffer = ReplayBuffer(env.spec, 2000, her=HER(env, **settings))
    with LocalSampler(env) as sampler:
        for _ in range(n_steps // 4):
            buffer.add(sampler.obtain_steps(Constant(), 4, infos=buffer.her.needed_infos))
    return buffer


def places_and_distances(batch):
    places, goals = (batch.next_observations[k][..., 0] for k in ("achieved_goal", "desired_goal"))
    assert (goals < 50).any()
    return places, np.abs(places - goals)


def test_the_outermost_wrapper_with_the_methods_decides():
    batch = filled(gymnasium.Wrapper(DoubledForHindsight(Line()))).sample(200)
    _, distances = places_and_distances(batch)
    assert_array_equal(batch.rewards, -2 * distances)
    assert_array_equal(batch.discounts, distances > 0)


@pytest.mark.parametrize("env", [Costly, CostlyByRow])
def test_a_relabelled_step_is_paid_with_its_own_info(env):
    buffer = filled(env)
    buffer.buffer_size = 7
    for each in (buffer, pickle.loads(pickle.dumps(buffer))):
        batch = each.sample(200)
        places, distances = places_and_distances(batch)
        assert_array_equal(batch.rewards, -distances - places)
    assert buffer.nbytes < 7 * 100  # The picture is left out.


def test_each_step_of_a_longer_return_has_its_own_info():
    batch = filled(Costly, ratio=1, strategy="final").sample(200, n_steps=2)
    starts = batch.observations["achieved_goal"][:, 0]
    assert_array_equal(batch.rewards, np.where(starts == 3, -4, -8))


def test_a_nested_entry_must_be_named():
    with pytest.raises(ConfigError, match="her_info_keys"):
        filled(Toll)
    batch = filled(Toll, info_keys=["parts.toll"]).sample(200)
    places, distances = places_and_distances(batch)
    assert_array_equal(batch.rewards, -distances - 2 * places)


def test_infos_are_not_collected_for_a_reward_that_ignores_them():
    assert HER(Line()).needed_infos is False
    assert HER(Costly()).needed_infos is True


@pytest.mark.parametrize("wrap", [Doubled, lambda env: normalize(env, scale_reward=2.0)])
def test_a_wrapper_that_changes_rewards_unknown_to_hindsight_is_refused(wrap):
    with pytest.raises(ConfigError, match=r"reward of -98, .*Line.compute_reward gives -49"):
        filled(wrap(Line()))
    filled(wrap(Line()), ratio=0)
    filled(wrap(Line()), check_rewards=False)
    with pytest.warns(UserWarning, match="reward_scale"):
        filled(wrap(Line()), ratio=1)


@pytest.mark.torch
def test_the_check_can_be_turned_off_by_name(tmp_path):
    def run(name, **settings):
        config = {"env_wrappers": [Doubled], "batch_size": 20, "eval_episodes": 0, **settings}
        options = {"steps": 20, "out": tmp_path / name, "config": config, "console": False}
        return train("dqn", "garage_lite/BitFlipping-v0", **options)

    with pytest.raises(ConfigError, match="her_check_rewards=false"):
        run("checked")
    assert run("unchecked", her_check_rewards=False).epoch == 1


def test_a_sparse_reward_is_checked_when_it_first_comes():
    filled(Doubled(Sparse(goal=1101, length=2000)), 1100)
    with pytest.raises(ConfigError, match="reward of 2, "):
        filled(Doubled(Sparse(goal=1101, length=2000)), 1104)


@pytest.mark.parametrize("env", [Line(1000.0001, 1000.0), Sparse(0.1, 0.3), Sparse(0.1, 0.2)])
def test_rounding_to_float32_is_no_difference(env):
    assert len(filled(env)) == 12


def test_a_run_replays_infos_under_reward_scale_and_resumes(backend_name, tmp_path):
    config = {**RUN, "compile": False, "reward_scale": 3.0}
    options = {"backend": backend_name, "seed": 1, "console": False, "config": config}
    whole = garage_lite.train("dqn", Costly, steps=28, out=tmp_path / "whole", **options)
    garage_lite.train("dqn", Costly, steps=14, out=tmp_path / "half", **options)
    buffer = garage_lite.resume(tmp_path / "half", steps=28, console=False).algo.buffer
    assert_equal(buffer.get_state()["infos"], whole.algo.buffer.get_state()["infos"])
    places, distances = places_and_distances(batch := buffer.sample(200))
    assert_array_equal(batch.rewards, -distances - places)


@pytest.mark.torch
def test_an_agent_takes_the_info_from_its_runner_or_from_the_user():
    env = GymEnv(Costly)
    agent = DQNAgent(env.spec, backend="torch", her=HER(env), compile=False, **SMALL)
    without = copy.deepcopy(agent)
    EnvRunner(env, agent, console=False).run(max_episodes=3)
    seen, step = env.reset()[0], env.step(0)
    agent.step(seen, 0, step.reward, step.observation, False, info=step.env_info)
    places, distances = places_and_distances(batch := agent.buffer.sample(200))
    assert_array_equal(batch.rewards, -distances - places)
    with pytest.raises(KeyError, match="info=info"):
        without.step(seen, 0, step.reward, step.observation, False)


class SeesCosts(DQN):
    info_keys = ("cost", "parts.toll")

    def gradient_step(self, batch):
        loss, infos = super().gradient_step(batch), batch.env_infos
        places = batch.next_observations["achieved_goal"][:, 0]
        for name, key in (("Cost", "cost"), ("Toll", "parts.toll")):
            loss.metrics[name] = self.backend.mean(infos[key] / places)
        return loss


def test_a_subclass_gets_its_info_keys_in_compiled_minibatches(backend_name, tmp_path):
    options = {"backend": backend_name, "steps": 28, "console": False, "config": RUN}
    garage_lite.train(SeesCosts, Line, out=tmp_path, **options)
    log = np.genfromtxt(tmp_path / "progress.csv", delimiter=",", names=True)
    assert_allclose([log["Cost"][-1], log["Toll"][-1]], [1, 2])


def with_costs(costs, first):
    steps = episode([0] * len(costs), first=first)
    steps.env_infos = {"cost": np.array(costs)[:, None]}
    return steps


def test_an_entry_that_begins_as_an_integer_keeps_its_fractions():
    buffer = ReplayBuffer(SPEC, 3)
    buffer.add(with_costs([0, 1], 0), info_keys=["cost"])
    buffer.add(with_costs([2.5, 3.5], 2.5), info_keys=["cost"])
    batch = buffer.sample(50, info_keys=["cost"])
    assert_array_equal(batch.env_infos["cost"], batch.observations[:, 0])


def test_steps_without_a_wanted_entry_are_refused():
    buffer = ReplayBuffer(SPEC, 3)
    with pytest.raises(ConfigError, match=r"no env_infos\['cost'\]"):
        buffer.add(episode([0]), info_keys=["cost"])
    buffer.add(episode([0]))
    buffer.add(with_costs([1], 1), info_keys=["cost"])
    with pytest.raises(ConfigError, match="from the first step on"):
        buffer.sample(50, info_keys=["cost"])
