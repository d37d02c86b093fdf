import time

import gymnasium
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from garage_lite import StepType, rollout
from garage_lite.core import ConfigError, EnvError, set_seed
from garage_lite.envs import GarageEnv, GridWorld, GymEnv, PointEnv, make_vec_env
from garage_lite.np.policies import CategoricalGRUPolicy, FixedPolicy, GaussianMLPPolicy
from tests.sampler.helpers import Counter, Nested

PENDULUM = GymEnv("Pendulum-v1").spec


class Zero:
    def get_action(self, observation):
        return 0, {"seen": 1}


def test_it_gives_the_whole_episode():
    env = PointEnv(goal=(0.3, 0.0))
    episode = rollout(env, FixedPolicy(env.spec, [[0.1, 0.0]] * 2))
    assert_allclose(episode.observations[:, 0], [0, 0.1])
    assert_allclose(episode.last_observations[:, 0], [0.2])
    assert_allclose(episode.rewards, [-0.2, -0.1], atol=1e-6)
    assert_array_equal(episode.step_types, [StepType.FIRST, StepType.TERMINAL])
    assert_array_equal(episode.env_infos["success"], [False, True])
    assert_allclose(episode.episode_infos["goal"], [[0.3, 0]])


@pytest.mark.parametrize("wrap", [lambda env: env, GymEnv, GarageEnv])
def test_the_env_itself_is_left_open_as_the_episode_ended(wrap):
    env = Counter(3)
    assert_array_equal(rollout(wrap(env), Zero()).agent_infos["seen"], [1, 1, 1])
    assert (env.t, env.is_closed) == (3, False)


def test_an_env_that_it_makes_is_closed():
    env = Counter()
    rollout(lambda: env, Zero())
    assert env.is_closed


@pytest.mark.parametrize(
    ("own", "limit", "length", "end"),
    [(None, 2, 2, "TIMEOUT"), (None, 5, 5, "TERMINAL"), (3, 4, 3, "TIMEOUT"), (4, 1, 1, "TIMEOUT")],
)
def test_the_first_limit_ends_it(own, limit, length, end):
    episode = rollout(GymEnv(Counter(5), False, own), Zero(), max_episode_length=limit)
    assert (episode.lengths, episode.step_types[-1]) == ([length], StepType[end])
    assert episode.valids.shape == (1, length)


def test_nested_observations():
    episode = rollout(Nested(), Zero(), max_episode_length=2)
    assert episode.observations.keys() == Nested.observation_space.keys()


def test_deterministic_actions_are_the_policys_mode():
    policy = GaussianMLPPolicy(PENDULUM)
    fixed, sampled = (
        rollout("Pendulum-v1", policy, max_episode_length=4, deterministic=flag)
        for flag in (True, False)
    )
    assert_array_equal(fixed.actions, fixed.agent_infos["mean"])
    assert (sampled.actions != sampled.agent_infos["mean"]).all()


def test_a_memory_starts_empty():
    policy = CategoricalGRUPolicy(GymEnv("CartPole-v1").spec)
    first = rollout("CartPole-v1", policy, seed=1)
    policy.get_action(np.ones(4))
    assert_equal(rollout("CartPole-v1", policy, seed=1).agent_infos, first.agent_infos)


def test_seeds():
    policy = GaussianMLPPolicy(PENDULUM)

    def play(env="Pendulum-v1", **options):
        return rollout(env, policy, max_episode_length=3, **options).observations.tolist()

    assert play(seed=1) == play(seed=1) != play(seed=2)
    set_seed(3)
    first, second = play(), play()
    set_seed(3)
    play(seed=1)
    assert play() == first != second
    env, twin = gymnasium.make("Pendulum-v1"), gymnasium.make("Pendulum-v1")
    assert play(env, seed=5)[0] == twin.reset(seed=5)[0].tolist()
    assert play(env)[0] == twin.reset()[0].tolist()


def test_every_state_is_shown_once(monkeypatch):
    env, shown = GymEnv(GridWorld(["S.G"], render_mode="ansi")), []
    monkeypatch.setattr(time, "sleep", shown.append)
    rollout(env, FixedPolicy(env.spec, [2, 2]), on_frame=shown.append, pause=0.5)
    assert shown == ["@.G\n", 0.5, "S@G\n", 0.5, "S.@\n", 0.5]


def test_an_env_that_gives_no_frames_is_refused():
    with pytest.raises(EnvError, match="render_mode='rgb_array'"):
        rollout(GridWorld(render_mode="human"), Zero(), on_frame=print)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": Zero(), "policy": Counter()}, "env first"),
        ({"env": make_vec_env("CartPole-v1", 2)}, "not a vector env"),
        ({"env": [Counter()]}, "needs an env"),
        ({"policy": object()}, "get_action"),
        ({"policy": GaussianMLPPolicy(PENDULUM)}, "was built for"),
        ({"max_episode_length": 0}, "max_episode_length must"),
        ({"deterministic": "no"}, "deterministic must"),
        ({"seed": -1}, "seed must"),
        ({"pause": -1}, "pause must"),
        ({"on_frame": True}, "on_frame must"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ConfigError, match=message):
        rollout(**{"env": Counter(), "policy": Zero(), **arguments})
