import copy
import math
import pickle

import gymnasium
import numpy as np
import pytest

import garage_lite.envs
from garage_lite.compat import Environment, EnvSpec, StepType, Trainer, Wrapper
from garage_lite.compat.envs import (
    GarageEnv,
    GridWorldEnv,
    GymEnv,
    MultiEnvWrapper,
    PointEnv,
    Step,
    TaskNameWrapper,
    TaskOnehotWrapper,
    normalize,
    wrappers,
)
from garage_lite.compat.envs.bullet import BulletEnv
from garage_lite.compat.envs.dm_control import DMControlEnv
from garage_lite.compat.envs.mujoco import HalfCheetahDirEnv, HalfCheetahVelEnv
from garage_lite.compat.envs.multi_env_wrapper import round_robin_strategy
from garage_lite.compat.experiment import Snapshotter
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.policies import UniformRandomPolicy
from garage_lite.compat.sampler import FragmentWorker, LocalSampler
from garage_lite.core import ConfigError
from garage_lite.envs import screen
from garage_lite.spaces import Box, Dict, Discrete, Image
from tests.compat.own_parts import config

FIRST, MID, TERMINAL, TIMEOUT = StepType


class Steady:
    """An old gym env that always shows the same, earns 1, and notes its actions."""

    def __init__(self, done_at=None, bounds=(-2, 6), space=None, observation=(5.0,)):
        self.observation_space = space or Box(-10, 10, (len(observation),))
        self.action_space = Box(*bounds, (1,))
        self.observation = observation if space else np.array(observation, np.float32)
        self.done_at, self.actions = done_at, []

    def reset(self):
        self.actions = []
        return self.observation

    def step(self, action):
        self.actions.append(float(action[0]))
        return Step(self.observation, 1.0, len(self.actions) == self.done_at, own=True)


def episode(env):
    env.reset()
    steps = [env.step(np.zeros(env.action_space.shape))]
    while not steps[-1].last:
        steps.append(env.step(np.zeros(env.action_space.shape)))
    return steps


@pytest.mark.parametrize(
    ("done_at", "limit", "types"),
    [
        (3, 3, [FIRST, MID, TIMEOUT]),
        (2, 3, [FIRST, TERMINAL]),
        (None, 2, [FIRST, TIMEOUT]),
        (3, math.inf, [FIRST, MID, TERMINAL]),
    ],
)
def test_the_time_limit_outranks_done_also_in_a_sampler(done_at, limit, types):
    env = GymEnv(Steady(done_at), False, limit)
    steps = episode(env)
    assert [step.step_type for step in steps] == types
    assert steps[-1].env_info["GymEnv.TimeLimitTerminated"] == (types[-1] is TIMEOUT)
    for sampled in (env, normalize(env)):
        sampler = LocalSampler(UniformRandomPolicy(env.spec), sampled)
        assert list(sampler.obtain_samples(0, 1, None).step_types) == types
    with pytest.raises(RuntimeError, match="reset"):
        env.step(np.zeros(1))


def test_a_limit_cannot_lengthen_the_episodes_of_an_id():
    assert len(episode(GymEnv("Pendulum-v1", max_episode_length=5))) == 5
    with pytest.warns(UserWarning, match="max_episode_steps=300"):
        env = GymEnv("Pendulum-v1", max_episode_length=300)
    assert (env.spec.max_episode_length, len(episode(env))) == (300, 200)


def test_gym_env_is_an_environment_with_the_attributes_of_its_env():
    env = GymEnv(gymnasium.make("CartPole-v1"))
    assert isinstance(env, Environment)
    assert isinstance(env.spec, EnvSpec)
    assert (env.spec.max_episode_length, normalize(env).gravity) == (500, 9.8)
    assert type(normalize(env).unwrapped).__name__ == "CartPoleEnv"
    env.seed(3)
    assert env.reset()[0].tolist() == gymnasium.make("CartPole-v1").reset(seed=3)[0].tolist()
    with pytest.raises(ConfigError, match="envs and their ids"):
        GymEnv(1)


def test_a_sampler_steps_the_subclass_of_a_gym_env():
    class Generous(GymEnv):
        def step(self, action):
            step = super().step(action)
            step.reward += 1
            return step

    env = Generous(Steady(2))
    batch = LocalSampler(UniformRandomPolicy(env.spec), env).obtain_samples(0, 1, None)
    assert batch.rewards.tolist() == [2, 2]


def test_the_limit_in_a_wrappers_spec_replaces_that_of_its_env():
    class TwoLives(Wrapper):
        @property
        def spec(self):
            return EnvSpec(self.observation_space, self.action_space, 6)

        def step(self, action):
            if (step := super().step(action)).last:
                step.observation, step.step_type = self._env.reset()[0], MID
            return step

    env = garage_lite.envs.GymEnv(TwoLives(PointEnv(max_episode_length=3)))
    assert len(episode(env)) == 6


def test_without_a_screen_visualize_warns_once_and_pictures_can_be_drawn(monkeypatch):
    monkeypatch.setattr(screen, "has_screen", lambda: False)
    monkeypatch.setattr(screen, "allow_drawing_without_screen", lambda: None)
    env = GymEnv("CartPole-v1")
    with pytest.warns(UserWarning, match="no screen") as caught:
        env.visualize(), env.reset(), env.step(0), env.step(0)
    assert len(caught) == 1
    picture = env.render("rgb_array")
    assert picture.shape == (400, 600, 3)
    np.testing.assert_array_equal(copy.deepcopy(env).render("rgb_array"), picture)
    with pytest.raises(ValueError, match="rgb_array"):
        env.render("ascii")


def test_visualize_shows_each_step_in_a_window(monkeypatch):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setattr(screen, "has_screen", lambda: True)
    env = GymEnv("CartPole-v1")
    env.visualize(), env.reset(), env.step(0)
    shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    np.testing.assert_array_equal(shown, env.render("rgb_array"))
    env.close()
    assert pygame.display.get_surface() is None


@pytest.mark.parametrize(
    ("bounds", "scale", "given"),
    [((-2, 6), 1, [-2, 2, 4, 6]), ((-2, 6), 10, [1.6, 2, 2.2, 3.2]), ((0, np.inf), 1, None)],
)
def test_normalize_scales_actions_and_keeps_their_space(bounds, scale, given):
    inner, actions = Steady(bounds=bounds), [-1, 0, 0.5, 3]
    env = normalize(GymEnv(inner), expected_action_scale=scale)
    assert env.action_space == env.spec.action_space == inner.action_space
    env.reset()
    assert [env.step(np.array([action])).action[0] for action in actions] == actions
    assert inner.actions == pytest.approx(given or actions)


def test_normalize_uses_moving_averages():
    env = normalize(GymEnv(Steady()), 10, True, True, obs_alpha=0.5, reward_alpha=0.5)
    # From 0 and 1, the mean goes to 2.5 and 3.75, and the variance to 3.625 and 2.59375.
    assert env.reset()[0] == pytest.approx([2.5 / 3.625**0.5])
    step = env.step(np.zeros(1))
    assert step.observation == pytest.approx([1.25 / 2.59375**0.5])
    assert step.reward == pytest.approx(10 / 0.625**0.5)


@pytest.mark.parametrize(
    ("space", "observation", "flatten", "expected"),
    [
        (Image((2, 2)), np.ones((2, 2), np.uint8), True, Box(-np.inf, np.inf, (4,))),
        (Image((2, 2)), np.ones((2, 2), np.uint8), False, Box(-np.inf, np.inf, (2, 2))),
        (Discrete(3), 1, True, Box(-np.inf, np.inf, (3,))),
        (Dict({"x": Box(-9, 9, (2,))}), {"x": np.ones(2)}, False, Dict({"x": Box(-9, 9, (2,))})),
    ],
)
def test_normalized_observations_fit_their_space(space, observation, flatten, expected):
    inner = GymEnv(Steady(2, space=space, observation=observation))
    env = normalize(inner, normalize_obs=True, flatten_obs=flatten)
    assert env.observation_space == env.spec.observation_space == expected
    assert len(episode(garage_lite.envs.GymEnv(env))) == 2  # It checks each observation.


def test_a_normalized_category_cannot_keep_its_shape():
    with pytest.raises(ConfigError, match="flatten_obs=False"):
        normalize(GridWorldEnv(), normalize_obs=True, flatten_obs=False)


def test_point_env():
    env = PointEnv((0.3, 0.0), 5.0, 2.0)
    observation, info = env.reset()
    assert (observation, info["goal"]) == (pytest.approx([0, 0, 0.3]), pytest.approx([0.3, 0]))
    near, there = (env.step(np.array([1.0, 0.0])) for _ in range(2))
    assert (near.reward, there.reward) == pytest.approx((-0.2, 1.9))
    assert (near.env_info["success"], there.env_info["success"], there.terminal) == (0, 1, 1)
    (task,) = env.sample_tasks(1)
    normalize(env).set_task(task)
    assert env.reset()[0][2] == pytest.approx(np.linalg.norm(task["goal"]))
    assert env.step(np.zeros(2)).env_info["task"] is task
    with pytest.raises(ConfigError, match="arena"):
        PointEnv((6, 0))


def test_grid_world():
    env = GridWorldEnv(["S.x", "o.G"], 9)
    assert env.reset() == (0, {})
    steps = [env.step(action) for action in (2, 2, 1, 2)]
    assert [(step.observation, step.reward) for step in steps] == [(1, 0), (1, 0), (4, 0), (5, 1)]
    assert steps[-1].terminal


def steady_tasks(*observations):
    return [GymEnv(Steady(1, observation=each)) for each in observations]


@pytest.mark.parametrize(
    ("mode", "seen"),
    [
        ("add-onehot", [[1, 2, 3, 1, 0], [4, 5, 6, 0, 1]]),
        ("del-onehot", [[1], [4]]),
        ("vanilla", [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_multi_env_wrapper_modes(mode, seen):
    tasks = steady_tasks((1, 2, 3), (4, 5, 6))
    env = MultiEnvWrapper(tasks, round_robin_strategy, mode, ["a", "b"])
    assert (env.active_task_index, env.num_tasks, env.task_space) == (None, 2, Box(0, 1, (2,)))
    assert env.spec.observation_space.shape == (len(seen[0]),)
    for task in (0, 1, 0):
        (step,) = episode(env)
        assert step.observation.tolist() == seen[task]
        assert (step.env_info["task_id"], step.env_info["task_name"]) == (task, "ab"[task])
        assert (env.active_task_index, env.unwrapped) == (task, tasks[task].unwrapped)


def test_multi_env_wrapper_obeys_any_strategy_also_in_a_sampler():
    tasks = steady_tasks((0,), (1,), (2,))
    env = MultiEnvWrapper(tasks, lambda n, last: n - 1 if not last else last - 1)
    sampler = LocalSampler(UniformRandomPolicy(env.spec), env, n_workers=1)
    infos = sampler.obtain_samples(0, 4, None).env_infos
    assert infos["task_id"].tolist() == [2, 1, 0, 2]
    assert "task_name" not in infos
    at_random = MultiEnvWrapper(tasks)
    assert {episode(at_random)[0].env_info["task_id"] for _ in range(30)} == {0, 1, 2}
    with pytest.raises(ConfigError, match="from 0 to 2"):
        MultiEnvWrapper(tasks, lambda n, last: n).reset()


def test_multi_env_wrapper_seeds_each_env_once_for_each_seed_of_its_own():
    def starts(seed):
        env.seed(seed)
        return [(env.reset()[0][0], env.unwrapped.np_random_seed) for _ in range(4)]

    env = MultiEnvWrapper([GymEnv("CartPole-v1") for _ in range(2)], round_robin_strategy)
    positions, seeds = zip(*(first := starts(0)), strict=True)
    assert (len(set(positions)), len(set(seeds))) == (4, 2)
    assert starts(0) == first


def test_multi_env_wrapper_needs_equal_shapes_but_not_equal_bounds():
    assert MultiEnvWrapper([GymEnv(Steady()), GymEnv(Steady(bounds=(0, 1)))]).num_tasks == 2
    with pytest.raises(ConfigError, match="same shapes"):
        MultiEnvWrapper(steady_tasks((1,), (1, 2)))
    with pytest.raises(ConfigError, match="different names"):
        MultiEnvWrapper(steady_tasks((1,), (2,)), env_names=["a", "a"])
    with pytest.raises(ConfigError, match="vanilla"):
        MultiEnvWrapper(steady_tasks((1,)), mode="vanila")


def test_task_wrappers_label_steps_and_their_id_wins_in_a_multi_env():
    named = TaskNameWrapper(steady_tasks((7,))[0], task_name="push")
    env = MultiEnvWrapper([TaskOnehotWrapper(named, 2, 3)], mode="vanilla")
    (step,) = episode(env)
    assert step.observation.tolist() == [7, 0, 0, 1]
    assert step.observation in env.spec.observation_space
    assert (step.env_info["task_id"], step.env_info["task_name"]) == (2, "push")
    make = pickle.loads(pickle.dumps(TaskOnehotWrapper.wrap_env_cons_list([PointEnv] * 2)))[1]
    assert make().reset()[0][-2:].tolist() == [0, 1]


@pytest.mark.parametrize(
    "make",
    [
        lambda: GarageEnv(env_name="Pendulum-v1"),
        lambda: GarageEnv(normalize(gymnasium.make("Pendulum-v1"))),
        lambda: normalize(GarageEnv(gymnasium.make("Pendulum-v1"))),
        lambda: GarageEnv(normalize(PointEnv(never_done=True, max_episode_length=200))),
        lambda: MultiEnvWrapper([GarageEnv(env_name="Pendulum-v1")], mode="vanilla"),
    ],
)
def test_the_envs_of_2020_give_four_values(make):
    env = make()
    assert (env.reset().shape, env.spec.max_episode_length) == ((3,), 200)
    steps = [env.step(env.action_space.sample()) for _ in range(200)]
    assert [done for _, _, done, _ in steps] == [False] * 199 + [True]
    assert steps[-1][3]["GarageEnv.TimeLimitTerminated"]
    batch = LocalSampler(UniformRandomPolicy(env.spec), env).obtain_samples(0, 1, None)
    assert (batch.lengths.tolist(), batch.step_types[-1]) == ([200], TIMEOUT)


@pytest.mark.tf
def test_tf_env():
    from garage_lite.compat.tf.envs import TfEnv

    env = TfEnv(env_name="CartPole-v1")
    assert (env.max_episode_steps, env.reset().shape, len(env.step(0))) == (500, (4,), 4)
    with pytest.raises(ConfigError, match="either env or env_name"):
        TfEnv()


def test_bullet_is_refused():
    with pytest.raises(ConfigError, match="MuJoCo"):
        BulletEnv("KukaBulletEnv-v0")


@pytest.mark.parametrize(
    ("kind", "task", "forward_reward"),
    [
        (HalfCheetahDirEnv, {"direction": -1}, lambda velocity: -velocity),
        (HalfCheetahVelEnv, {"velocity": 1.5}, lambda velocity: -abs(velocity - 1.5)),
    ],
)
def test_cheetahs_reward_their_task_and_keep_it_in_a_pickle(kind, task, forward_reward):
    env = kind()
    env.set_task(task)
    env = pickle.loads(pickle.dumps(env))
    x_before = env.reset()[-3]
    observation, reward, done, info = env.step(np.full(6, 0.5))
    assert (observation.shape, observation.dtype, done) == ((20,), np.float32, False)
    velocity = (env.data.qpos[0] - x_before) / env.dt
    assert reward == pytest.approx(forward_reward(velocity) - 0.05 * 1.5, abs=1e-5)
    assert info["reward_forward"] + info["reward_ctrl"] == pytest.approx([reward])


def test_cheetahs_tasks_follow_the_seed():
    def velocities():
        set_seed(4)
        return [task["velocity"] for task in GymEnv(HalfCheetahVelEnv()).sample_tasks(50)]

    assert (drawn := velocities()) == velocities()
    assert 0 < min(drawn) < 0.5 < 1.5 < max(drawn) < 2
    assert {task["direction"] for task in HalfCheetahDirEnv().sample_tasks(20)} == {-1, 1}
    with pytest.raises(ConfigError, match="1 or -1"):
        HalfCheetahDirEnv({"direction": 0.5})


class Counting(Wrapper):
    """A user's wrapper with a state of its own."""

    n_steps = 0

    def step(self, action):
        step = super().step(action)
        self.n_steps += 1
        step.reward += self.n_steps
        return step


class Watching:
    """Notes what it sees of the envs, whose episodes run on from one epoch to the next."""

    def __init__(self, env):
        self.policy, self.seen = UniformRandomPolicy(env.spec), []
        self.max_episode_length = env.spec.max_episode_length
        self._sampler = LocalSampler(
            self.policy, env, n_workers=1, worker_class=FragmentWorker, worker_args={"n_envs": 2}
        )

    def train(self, trainer):
        for epoch in trainer.step_epochs():
            batch = trainer.obtain_episodes(epoch)
            self.seen += [batch.observations.sum(dtype=float), batch.rewards.sum()]


def pendulum():
    return Counting(normalize(GymEnv("InvertedDoublePendulum-v5"), 1.0, True, True))


def cheetah():
    return normalize(GymEnv(HalfCheetahDirEnv({"direction": -1}), max_episode_length=30))


def several_tasks():
    return MultiEnvWrapper([pendulum(), pendulum()], round_robin_strategy)


def pong():
    env = wrappers.Noop(gymnasium.make("ale_py:PongNoFrameskip-v4"), noop_max=30)
    env = wrappers.FireReset(wrappers.EpisodicLife(wrappers.MaxAndSkip(env, skip=4)))
    env = wrappers.ClipReward(wrappers.Resize(wrappers.Grayscale(env), 84, 84))
    return GymEnv(wrappers.StackFrames(env, 4, axis=0), is_image=True, max_episode_length=30)


def walker():
    return normalize(DMControlEnv.from_suite("walker", "walk"))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "make",
    [pendulum, cheetah, several_tasks, pong, pytest.param(walker, marks=pytest.mark.families)],
)
def test_a_run_resumes_exactly_in_the_middle_of_episodes(make, tmp_path):
    set_seed(1)
    env, trainer = make(), Trainer(config(tmp_path / "whole", "all"))
    trainer.setup(whole := Watching(env), env)
    trainer.train(2, batch_size=46)
    set_seed(2)
    trainer = Trainer(config(tmp_path / "rest"))
    trainer.restore(tmp_path / "whole", 0)
    trainer.resume()
    assert Snapshotter().load(tmp_path / "rest")["algo"].seen == whole.seen
    assert len(set(whole.seen[::2])) == 2


@pytest.mark.families
def test_dm_control_joins_observations_in_their_order_and_times_out():
    env = DMControlEnv.from_suite("walker", "walk")
    env.reset()
    step = env.step(np.zeros(6))
    parts = [np.ravel(step.env_info[name]) for name in ("orientations", "height", "velocity")]
    np.testing.assert_array_equal(step.observation, np.concatenate(parts))
    steps = episode(DMControlEnv.from_suite("cartpole", "balance"))
    assert (len(steps), steps[-1].step_type) == (1000, TIMEOUT)
