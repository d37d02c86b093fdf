import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, MultiTaskEnv, PointNavigationEnv, RL2Env, copy_env, normalize
from garage_lite.spaces import Box, Dict, Discrete
from garage_lite.testing import NoiseEnv
from tests.algos.meta.helpers import POINT, Target


def play(env, choose, seed=0):
    observation, steps = env.reset(seed=seed)[0], []
    while not (steps and steps[-1].last):
        steps.append(env.step(choose(observation)))
        observation = steps[-1].observation
    return steps


def test_point_navigation_has_its_known_returns():
    env, blind, knowing = GymEnv(POINT), [], []
    env.reset(seed=0)
    for task in env.sample_tasks(1000):
        env.set_task(task)
        for returns, goal in ((blind, np.zeros(2)), (knowing, task["goal"])):
            steps = play(env, lambda position, goal=goal: 10 * (goal - position), seed=None)
            returns.append(sum(step.reward for step in steps))
    assert (len(steps), steps[-1].timeout) == (20, True)
    assert np.mean(blind) == pytest.approx(-7.65, abs=0.25)
    assert np.mean(knowing) == pytest.approx(-0.51, abs=0.04)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("env", [PointNavigationEnv(), MultiTaskEnv([POINT] * 2, one_hot=True)])
def test_they_are_gymnasium_envs(env):
    check_env(env, skip_render_check=True)


@pytest.mark.parametrize("task", [[0, 1], {"goal": [1]}, {"goal": [0, np.nan]}, {"aim": [0, 0]}])
def test_a_malformed_task_is_refused(task):
    with pytest.raises(ConfigError, match="'goal' is finite numbers of shape"):
        GymEnv(POINT).set_task(task)


def walker(name, **task):
    pytest.importorskip("mujoco")
    env = GymEnv(f"garage_lite/{name}-v0")
    env.set_task(task)
    return env


def test_the_cheetahs_rewards():
    def first_step(name, **task):
        env = walker(f"HalfCheetahRandom{name}", **task)
        env.reset(seed=0)
        return env.step(np.full(6, 0.5))

    forward = first_step("Direction", direction=1)
    velocity, cost = forward.env_info["x_velocity"], 0.05 * 6 * 0.25
    assert forward.reward == pytest.approx(velocity - cost)
    assert first_step("Direction", direction=-1).reward == pytest.approx(-velocity - cost)
    assert first_step("Velocity", velocity=2).reward == pytest.approx(-abs(velocity - 2) - cost)
    env = walker("HalfCheetahRandomDirection", direction=1)
    assert {task["direction"] for task in env.sample_tasks(40)} == {-1, 1}
    assert len(play(env, lambda _: np.zeros(6))) == env.spec.max_episode_length == 200


@pytest.mark.parametrize("name", ["Hopper", "Walker2d"])
def test_physical_parameters_scale_the_original_model_in_copies_too(name):
    env = walker(f"{name}RandomParameters")
    names = ("body_mass", "body_inertia", "dof_damping", "geom_friction", "body_subtreemass")
    originals = [getattr(env.unwrapped.model, name).copy() for name in names]

    def end_of(env):
        return play(env, lambda _: np.full(env.action_space.shape, 0.3))[-1].observation

    plain, (task, other) = end_of(env), env.sample_tasks(2)
    assert 1.5**-3 <= task["mass"].min() < task["mass"].max() <= 1.5**3
    env.set_task(task)
    scaled = end_of(env)
    assert not np.allclose(plain, scaled)
    for twin in (copy_env(env), pickle.loads(pickle.dumps(env))):
        assert_array_equal(end_of(twin), scaled)
        twin.set_task(other)
        twin.set_task({"mass": 2, "inertia": 3, "damping": 4, "friction": 5})
        for name, original, factor in zip(names, originals, (2, 3, 4, 5, 2), strict=True):
            assert_allclose(getattr(twin.unwrapped.model, name), factor * original)
    for task, message in (({"mas": 2}, "Did you mean 'mass'"), ({"mass": 0}, "above 0")):
        with pytest.raises(ConfigError, match=message):
            env.set_task(task)


def test_a_multi_task_env_changes_its_task_until_one_is_set():
    env = GymEnv(MultiTaskEnv([lambda: Target(1), Target(2), lambda: Target(3)], one_hot=True))

    def episode(seed):
        (step,) = play(env, lambda _: np.zeros(1), seed)
        return step.env_info["task_id"], step.reward, *step.observation

    assert {*map(episode, range(20))} == {
        (0, -1, 0, 1, 0, 0),
        (1, -4, 0, 0, 1, 0),
        (2, -9, 0, 0, 0, 1),
    }
    env.set_task(2)
    assert {episode(seed)[0] for seed in range(5)} == {2}
    with pytest.raises(ConfigError, match="from 0 to 2"):
        env.set_task(3)
    with pytest.raises(ConfigError, match=r"Task 1 has .* same spaces"):
        MultiTaskEnv([Target, "CartPole-v1"])


def test_copies_of_a_multi_task_env_make_only_what_they_need():
    made = []

    def factory(limit):
        return lambda: made.append(limit) or gymnasium.make("CartPole-v1", max_episode_steps=limit)

    env = GymEnv(MultiTaskEnv([factory(limit) for limit in (2, 5, 3)]))
    made.clear()
    twin = copy_env(env)
    twin.set_task(2)
    assert (len(play(twin, lambda _: 0)), twin.spec.max_episode_length, made) == (3, 5, [2, 3])


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize(
    "make",
    [
        lambda: GymEnv(MultiTaskEnv(["Pendulum-v1", lambda: gymnasium.make("Pendulum-v1", g=1)])),
        lambda: RL2Env(GymEnv(POINT)),
    ],
)
def test_a_copy_in_mid_episode_goes_on_alike(make, clone):
    def go_on(env):
        steps = [env.step(action).observation for _ in range(3)]
        return steps, [env.reset()[0] for _ in range(3)], env.step(action).reward

    env = make()
    action = np.full(env.action_space.shape, 0.5, np.float32)
    env.reset(seed=1)
    env.step(action)
    env.set_task(env.sample_tasks(1)[0])
    np.testing.assert_equal(go_on(clone(env)), go_on(env))


def test_a_trial_shows_the_last_action_reward_and_end():
    env = RL2Env(normalize(GymEnv(POINT, max_episode_length=2), scale_reward=10.0), 2)
    env.set_task({"goal": [0.5, 0]})
    assert_array_equal(env.reset()[0], np.zeros(6))
    steps = play(env, lambda _: np.array([1.0, 0.0]))
    seen = [
        [0.1, 0, 1, 0, -4, 0],
        [0, 0, 1, 0, -3, 1],
        [0.1, 0, 1, 0, -4, 0],
        [0.2, 0, 1, 0, -3, 1],
    ]
    assert_allclose([step.observation for step in steps], seen, atol=1e-6)
    assert [step.terminal for step in steps] == [False, False, False, True]
    assert_allclose([*env.last_returns, steps[-1].env_info["raw_return"]], [-0.7, -0.7, -1.4])
    assert env.spec == RL2Env.spec_for(env.env.spec)


@pytest.mark.parametrize(
    ("space", "key"), [(Discrete(4), "observation"), (Dict(x=Box(0, 1, (2,))), "x")]
)
def test_other_observations_gain_a_key(space, key):
    env = RL2Env(GymEnv(NoiseEnv(space, Discrete(3, start=1))))
    step = play(env, lambda _: 2)[0]
    assert step.observation in env.observation_space
    assert step.observation.keys() == {key, "last_step"}
    assert_allclose(step.observation["last_step"], [0, 1, 0, step.reward, 0], rtol=1e-6)
