"""A sampler's state goes into envs that are not quite those that it came from."""

import functools
import itertools
import types

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from garage_lite.core import ConfigError, set_seed
from garage_lite.envs import GymEnv, MultiTaskEnv, PointEnv, normalize
from garage_lite.np.policies import CategoricalMLPPolicy, GaussianMLPPolicy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


class Env(gymnasium.Env):
    """Its reward tells its parameters."""

    def __init__(self, gain=1.0, level=0, size=5, actions=None, observations=None, **config):
        self.observation_space = observations or spaces.Box(0, 9, (1,))
        self.action_space = actions or spaces.Box(-1, 1, (1,))
        self.gain, self.level, self.config = gain, level, config
        self.engine = types.SimpleNamespace(power=config.get("power", 0.0), n_steps=0)
        self.visits = np.zeros(size)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        self.engine.n_steps += 1
        self.visits[-1] += 1
        reward = self.gain + self.level + self.engine.power
        return np.full(1, self.time, np.float32), reward, self.time == 5, False, {}


class Lucky(Env):
    def __init__(self, gain=1.0):
        super().__init__(gain)
        self.level = np.random.default_rng().random()


def sample(sampler, n_rows=3):
    set_seed(1)
    is_box = isinstance(sampler.spec.action_space, spaces.Box)
    policy = (GaussianMLPPolicy if is_box else CategoricalMLPPolicy)(sampler.spec)
    return sampler.obtain_steps(policy, n_rows * sampler.n_envs)


def stored(env, cls=LocalSampler, **options):
    """A state in mid-episode, and the steps that follow it."""
    with cls(env, **{"n_envs": 2, **options}) as sampler:
        sample(sampler)
        return sampler.get_state(), sample(sampler)


def continued(env, state, cls=LocalSampler, **options):
    with cls(env, **{"n_envs": 2, **options}) as sampler:
        sampler.set_state(state)
        return sample(sampler)


def without_starting_values(state):
    """As version 0.1 stored it."""
    del state["spaces"], state["workers"][0]["group"]["starting_values"]
    return state


GIVEN_AS = {
    "env": lambda cls, **arguments: cls(**arguments),
    "function": functools.partial,
    "adapter": lambda cls, **arguments: GymEnv(functools.partial(cls, **arguments)),
    "list": lambda cls, **arguments: [cls(**arguments), cls(**arguments)],
}
each_way = pytest.mark.parametrize("given", GIVEN_AS.values(), ids=GIVEN_AS)


@each_way
def test_a_changed_parameter_is_kept_and_the_episodes_go_on(given):
    state, expected = stored(given(Env))
    with pytest.warns(UserWarning, match=r"gain = 3.0 \(not 1.0\).*engine.power") as seen:
        steps = continued(given(Env, gain=3.0, power=0.5), state)
    assert len(seen) == 1
    np.testing.assert_array_equal(steps.rewards, 3.5)
    np.testing.assert_array_equal(steps.observations, expected.observations)


@each_way
def test_what_differs_by_chance_comes_from_the_snapshot(given):
    state, expected = stored(given(Lucky))
    np.testing.assert_array_equal(continued(given(Lucky), state).rewards, expected.rewards)
    with pytest.warns(UserWarning, match=r"values: Lucky.gain = 2.0 \(not 1.0\)\.$"):
        steps = continued(given(Lucky, gain=2.0), state)
    np.testing.assert_allclose(steps.rewards, expected.rewards + 1)


def test_a_number_that_a_function_hands_out_is_no_change():
    numbers = itertools.count()
    state, expected = stored(make := lambda: Env(level=next(numbers)))
    np.testing.assert_array_equal(continued(make, state).rewards, expected.rewards)


def test_workers_keep_a_change_too():
    options = {"cls": MultiprocessingSampler, "n_workers": 1}
    state, expected = stored(Lucky(), **options)
    with pytest.warns(UserWarning, match="Worker 0.*gain = 2.0"):
        steps = continued(Lucky(2.0), state, **options)
    np.testing.assert_allclose(steps.rewards, expected.rewards + 1)


def test_a_curriculum_comes_from_the_snapshot():
    sampler = LocalSampler(env := Env())
    sample(sampler)
    env.level = 4
    state = sampler.get_state()
    np.testing.assert_array_equal(continued(Env(), state, n_envs=1).rewards, 5)
    with pytest.warns(UserWarning, match=r"snapshot's values replace.*level = 4 \(not 2\)"):
        steps = continued(Env(level=2), state, n_envs=1)
    np.testing.assert_array_equal(steps.rewards, 5)


def test_going_back_to_an_earlier_state_is_exact():
    sampler = LocalSampler(env := Env(), n_envs=2)
    sample(sampler)
    state, expected = sampler.get_state(), sample(sampler)
    env.level = 4
    sampler.set_state(state)
    np.testing.assert_array_equal(sample(sampler).rewards, expected.rewards)
    np.testing.assert_array_equal(continued(env, state).observations, expected.observations)


def test_a_new_size_starts_new_episodes():
    state, _ = stored(Env())
    with pytest.warns(UserWarning, match="in new episodes.*Env.visits"):
        steps = continued(env := Env(size=7), state)
    np.testing.assert_array_equal(steps.timesteps[0], 0)
    assert env.visits.shape == (7,)


def test_parts_deep_inside_keep_their_changes():
    def make(value):
        env = Env(physics={"air": {"drag": value}})
        env.walls, env.engine.owner = [types.SimpleNamespace(width=value)], env
        return env

    state, expected = stored(make(1.0))
    np.testing.assert_array_equal(continued(make(1.0), state).timesteps, expected.timesteps)
    with pytest.warns(UserWarning, match=r"config.physics.air.*walls"):
        continued(env := make(2.0), state)
    assert (env.config["physics"]["air"]["drag"], env.walls[0].width) == (2, 2)
    assert env.engine.n_steps == 6


def test_odd_attributes_are_not_read_and_do_no_harm():
    class OnDisk:
        shape = (10**6, 10**6)

        def __array__(self):
            pytest.fail("The whole data set was read.")

    class Proxy:
        __slots__ = ()

        def __getattr__(self, name):
            raise ConnectionError

    env = Env(data=OnDisk(), remote=Proxy(), huge=10**5000)
    assert len(sample(LocalSampler(env))) == 3


def test_a_removed_setting_stays_removed():
    state, _ = stored(Env(wind=True))
    with pytest.warns(UserWarning, match="config.wind"):
        continued(env := Env(), state)
    assert env.config == {}


def test_wrappers_and_time_limits_keep_their_new_arguments():
    def make(scale, limit):
        env = gymnasium.wrappers.TransformReward(Env(), lambda reward: reward * scale)
        return normalize(gymnasium.wrappers.TimeLimit(env, limit), scale_reward=scale)

    state, expected = stored(make(1.0, 4))
    np.testing.assert_array_equal(continued(make(1.0, 4), state).timesteps, expected.timesteps)
    with pytest.warns(UserWarning, match=r"_max_episode_steps = 2.*TransformReward.func"):
        steps = continued(make(3.0, 2), state)
    np.testing.assert_array_equal(steps.rewards, 9)
    assert steps.timesteps.max() == 1


def test_our_own_envs_keep_their_new_arguments():
    state, _ = stored(PointEnv(goal=(1, 1)))
    with pytest.warns(UserWarning, match="goal"):
        continued(env := PointEnv(goal=(2, 2)), state)
    np.testing.assert_array_equal(env.env.goal, 2)


def test_each_task_keeps_its_change():
    state, _ = stored(MultiTaskEnv([Env]))
    with pytest.warns(UserWarning, match="gain = 3.0"):
        steps = continued(MultiTaskEnv([functools.partial(Env, gain=3.0)]), state)
    np.testing.assert_array_equal(steps.rewards, 3)


def test_a_mujoco_model_keeps_its_change():
    pytest.importorskip("mujoco")
    state, expected = stored("Hopper-v5")
    np.testing.assert_array_equal(continued("Hopper-v5", state).rewards, expected.rewards)
    model = (env := GymEnv("Hopper-v5")).unwrapped.model
    model.body_mass[1], model.opt.gravity[2] = 9, -3
    with pytest.warns(UserWarning, match="model.body_mass.*model.opt.gravity"):
        continued(env, state)
    assert (model.body_mass[1], model.opt.gravity[2]) == (9, -3)


@pytest.mark.parametrize("age", [lambda state: state, without_starting_values], ids=["new", "old"])
@pytest.mark.parametrize(
    "change",
    [
        {"actions": spaces.Box(-2, 2, (1,))},
        {"actions": spaces.Discrete(2)},
        {"observations": spaces.Box(0, 9, (2,))},
        {"observations": spaces.Box(0, 9, (1,), np.float64)},
    ],
)
def test_changed_spaces_are_refused(change, age):
    with pytest.raises(ConfigError, match=r"_space was Box.*is now"):
        continued(Env(**change), age(stored(Env())[0]))


def test_new_bounds_of_observations_are_kept():
    with pytest.warns(UserWarning, match="goes on with the new bounds"):
        continued(env := Env(observations=spaces.Box(0, 20, (1,))), stored(Env())[0])
    assert env.observation_space.high == 20


def test_an_old_state_stands_and_says_what_it_undoes():
    state, expected = stored(Lucky)
    without_starting_values(state)
    np.testing.assert_array_equal(continued(Lucky, state).rewards, expected.rewards)
    with pytest.warns(UserWarning, match=r"replace today's.*gain = 1.0 \(not 2.0\)"):
        steps = continued(functools.partial(Lucky, 2.0), state)
    np.testing.assert_array_equal(steps.rewards, expected.rewards)
