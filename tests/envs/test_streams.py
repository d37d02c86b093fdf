"""Copies of an env draw different random numbers, and the same ones in every run."""

import functools
import random

import gymnasium
import numpy as np
import pytest

from garage_lite.envs import GymEnv
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from garage_lite.sampler.evaluation import evaluate
from garage_lite.spaces import Box, Discrete


class Dice(gymnasium.Env):
    """Shows a draw from each of its own generators, and pays the first."""

    observation_space, action_space = Box(0, 1, (4,), np.float64), Discrete(2)

    def __init__(self):
        self.new, self.parts = np.random.default_rng(0), {"old": [np.random.RandomState(0)]}
        self.draw = random.Random(0).uniform
        self.noise = gymnasium.spaces.Box(0, 1, (), np.float64, seed=0)

    def observe(self):
        own = self.new.random(), self.parts["old"][0].rand(), self.draw(0, 1)
        return np.array([*own, self.noise.sample()])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        seen = self.observe()
        return seen, seen[0], True, False, {}


class Shaking(gymnasium.ObservationWrapper):
    def __init__(self, env, draw):
        super().__init__(env)
        self.generator, self.draw = draw()

    def observation(self, observation):
        return np.full(4, self.draw(self.generator))


def first_observations(sampler):
    with sampler:
        return sampler.obtain_steps(CategoricalMLPPolicy(sampler.spec), 1).observations[0]


def assert_all_differ(observations):
    assert all(len(set(column)) == len(observations) for column in observations.T)


def test_copies_differ_and_the_users_own_env_keeps_its_streams():
    first, again, other = (
        first_observations(LocalSampler(Dice(), n_envs=3, seed=seed)) for seed in (1, 1, 2)
    )
    assert_all_differ(first)
    np.testing.assert_equal(first[0], Dice().observe())
    np.testing.assert_equal(first, again)
    assert (first[1:] != other[1:]).all()


def test_workers_copies_differ_and_the_first_worker_gives_the_local_run():
    in_workers = first_observations(MultiprocessingSampler(Dice(), n_envs=4, n_workers=2, seed=1))
    assert_all_differ(in_workers)
    np.testing.assert_equal(
        in_workers[:2], first_observations(LocalSampler(Dice(), n_envs=2, seed=1))
    )


def test_a_wrappers_generator_differs_too():
    env = Shaking(gymnasium.make("CartPole-v1"), lambda: (random.Random(0), random.Random.random))
    assert_all_differ(first_observations(LocalSampler(env, n_envs=3)))


@pytest.mark.torch
def test_a_torch_generator_differs():
    import torch

    def draw():
        return torch.Generator().manual_seed(0), lambda g: torch.rand(1, generator=g).item()

    assert_all_differ(first_observations(LocalSampler(Shaking(Dice(), draw), n_envs=3)))


def test_evaluation_does_not_replay_the_training_stream_or_move_it():
    env = GymEnv(Dice())
    policy = CategoricalMLPPolicy(env.spec)
    returns = evaluate(policy, env, 3)
    assert set(returns).isdisjoint(np.random.default_rng(0).random(20))
    assert env.reset()[0][0] == np.random.default_rng(0).random()
    np.testing.assert_equal(evaluate(policy, env, 3), returns)


def test_evaluation_does_not_seed_a_generator_that_it_shares_with_the_original():
    generator = np.random.default_rng(5)
    env = gymnasium.wrappers.TransformReward(Dice(), lambda _: generator.random())
    evaluate(CategoricalMLPPolicy(GymEnv(env).spec), env, 2)
    assert generator.random() == np.random.default_rng(5).random(3)[2]


@pytest.mark.parametrize(
    "kind", [LocalSampler, functools.partial(MultiprocessingSampler, n_workers=2)]
)
def test_a_function_that_seeds_every_env_alike_is_warned_of(kind):
    with pytest.warns(UserWarning, match=r"same random numbers from .*Dice\.new"):
        first_observations(kind(Dice, n_envs=2))


@pytest.mark.filterwarnings("error:Several envs")
def test_a_generator_that_reset_seeds_or_that_only_builds_the_env_is_not_warned_of():
    class Maze(Dice):
        def observe(self):
            return self.new.random(4)

        def reset(self, *, seed=None, options=None):
            self.new = self.new if seed is None else np.random.default_rng(seed)
            return super().reset(seed=seed)

    assert_all_differ(first_observations(LocalSampler(Maze, n_envs=2)))


def test_evaluation_leaves_the_generators_of_a_class_alone():
    class OnClass(Dice):
        dice = np.random.default_rng(0)

        def observe(self):
            return self.dice.random(4)

    policy = CategoricalMLPPolicy(GymEnv(OnClass).spec)
    np.testing.assert_equal(evaluate(policy, OnClass, 2), evaluate(policy, OnClass, 2))
    assert OnClass.dice.random() == np.random.default_rng(0).random()
