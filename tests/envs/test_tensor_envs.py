import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, get_backend
from garage_lite.envs import CartPoleEnv, GymEnv, PendulumEnv, TensorEnv
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import LocalSampler

#: A corner of the box of states that are tried. It reaches past every threshold and limit.
REACH = {
    "CartPole-v1": [2.6, 3, 0.25, 3],
    "Pendulum-v1": [10, 8],
    "Acrobot-v1": [np.pi, np.pi, 4, 9],
    "MountainCar-v0": [1.2, 0.07],
}
each_env = pytest.mark.parametrize("name", REACH)


@each_env
def test_one_step_from_anywhere_is_gymnasiums(name, any_backend):
    b, rng = any_backend, np.random.default_rng(0)
    ours, theirs = (gymnasium.make(prefix + name).unwrapped for prefix in ("garage_lite/", ""))
    states = np.float32(rng.uniform(-1, 1, (500, len(REACH[name]))) * REACH[name])
    if name == "MountainCar-v0":
        states[:, 0] = states[:, 0].clip(-1.19, 0.6)
    theirs.action_space.seed(0)
    actions = np.array([theirs.action_space.sample() for _ in states])
    expected = []
    for state, action in zip(states, actions, strict=True):
        theirs.reset()
        theirs.state = state.astype(np.float64)
        expected.append(theirs.step(action)[:3])
    observations, rewards, terminals = map(np.array, zip(*expected, strict=True))

    outcome = ours.transition(b, *b.tensors((states, actions)), None)
    assert_allclose(b.numpy(ours.observe(b, outcome.states)), observations, atol=5e-5)
    assert_allclose(b.numpy(outcome.rewards), rewards, atol=5e-5)
    assert_array_equal(b.numpy(outcome.terminals), terminals)
    assert terminals.any() == (name != "Pendulum-v1")


def test_acrobot_stops_at_gymnasiums_speed_limits():
    ours, theirs = (gymnasium.make(f"{each}Acrobot-v1").unwrapped for each in ("garage_lite/", ""))
    theirs.state = np.array([0.5, 1.5, 12.5, 28.0])
    states = ours.transition(get_backend("np"), theirs.state[None], np.array([2]), None).states
    theirs.step(2)
    assert_allclose(states[0], theirs.state, atol=1e-6)
    assert (abs(states[0, 2:]) > 12.5).any()


@each_env
@pytest.mark.parametrize("seed", [1, 2])
def test_an_episode_is_gymnasiums_step_for_step(name, seed):
    ours, theirs = gymnasium.make(f"garage_lite/{name}"), gymnasium.make(name)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert_allclose(ours.reset(seed=seed)[0], theirs.reset(seed=seed)[0], atol=1e-6)
    theirs.action_space.seed(seed)
    for _ in range(50):
        action = theirs.action_space.sample()
        own, other = ours.step(action), theirs.step(action)
        assert_allclose([*own[0], own[1]], [*other[0], other[1]], atol=1e-3)
        assert own[2:] == other[2:]
        if other[2]:
            break


@each_env
@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric and normalized)")
def test_it_is_an_ordinary_gymnasium_env(name):
    env = gymnasium.make(f"garage_lite/{name}").unwrapped
    check_env(env, skip_render_check=True)
    assert env.observation_space == gymnasium.make(name).observation_space
    env.reset(seed=0)
    action = env.action_space.sample()
    for twin in (copy.deepcopy(env), pickle.loads(pickle.dumps(env))):
        np.testing.assert_equal(twin.step(action), copy.deepcopy(env).step(action))
        np.testing.assert_equal(twin.reset(), copy.deepcopy(env).reset())


@each_env
def test_it_is_drawn_as_gymnasiums_is(name, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    frames = []
    for prefix in ("garage_lite/", ""):
        with gymnasium.make(prefix + name, render_mode="rgb_array") as env:
            env.reset(seed=3)
            frames.append(env.render())
    assert (frames[0] != frames[1]).mean() < 1e-3


def test_arguments_are_obeyed_or_refused():
    env = PendulumEnv(gravity=0.0)
    speed = env.reset(seed=0)[0][2]
    assert env.step([0.0])[0][2] == speed
    with pytest.raises(ConfigError, match="mass"):
        PendulumEnv(mass=-1.0)
    with pytest.raises(ConfigError, match="no options"):
        env.reset(options={"x_init": 1.0})
    with pytest.raises(EnvError, match="before reset"):
        CartPoleEnv().step(0)
    (env := CartPoleEnv()).reset()
    with pytest.raises(ValueError, match="2 is not in Discrete"):
        env.step(2)


class Walk(TensorEnv):
    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)
    max_episode_length = 3

    def draw_start_noise(self, rng, n):
        return np.zeros((n, 1))

    def transition(self, b, states, actions, noise):
        return states + 1, b.to_float(actions), states[:, 0] > 9, {"far": states[:, 0] > 0}


def test_its_own_time_limit_and_infos_show():
    env = Walk()
    assert GymEnv(env).spec.max_episode_length == 3
    env.reset()
    steps = [env.step(1) for _ in range(3)]
    assert [step[1:] for step in steps] == [
        (1.0, False, is_last, {"far": far}) for is_last, far in [(0, 0), (0, 1), (1, 1)]
    ]


def in_place(self, b, states, actions, noise):
    states += 1
    return states, states[:, 0], states[:, 0] > 9


def counting(self, b, states, actions, noise):
    self.count = getattr(self, "count", 0) + 1
    return states, states[:, 0], states[:, 0] > 9


def giving(*parts):
    return lambda self, b, x, actions, noise: tuple(part(x) for part in parts)


SAME, FIRST, FLAGS = (lambda x: x), (lambda x: x[:, 0]), (lambda x: x[:, 0] > 9)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"transition": in_place}, "transition changes an argument in place"),
        ({"transition": counting}, "changes self.count.* Keep that in the states"),
        ({"observe": lambda self, b, x: x + np.random.rand()}, "different results"),
        ({"start": lambda self, b, x: x + self.np_random.random()}, "draw_start_noise"),
        ({"draw_start_noise": lambda self, rng, n: np.zeros(1)}, "give a row for each"),
        ({"draw_start_noise": lambda self, rng, n: None}, "gave no states"),
        ({"observe": lambda self, b, x: x[:, 0]}, "observation of shape"),
        ({"transition": giving(SAME, FIRST)}, r"must give \(states, rewards, terminals\)"),
        ({"transition": giving(FIRST, FIRST, FLAGS)}, "where start gave"),
        ({"transition": giving(SAME, SAME, FLAGS)}, r"rewards of shape \(37, 1\)"),
        ({"transition": giving(SAME, lambda x: x[:, 0] + len(x), FLAGS)}, "depend on the others"),
        ({"observe": lambda self, b, x: x + b.sum(x + 1)}, "depend on the others"),
        ({"transition": giving(SAME, FIRST, FIRST)}, "give booleans"),
        ({"transition": giving(SAME, FIRST, FLAGS, FLAGS)}, "set max_episode_length"),
        ({"transition": giving(SAME, FIRST, FLAGS, lambda x: {"action_mask": x})}, "observation"),
        (
            {"start": lambda self, b, x: b.argmax(x), "observe": lambda self, b, x: x[:, None]}
            | {"transition": giving(lambda x: x + 0.5, SAME, lambda x: x > 9)},
            "gave floats as states",
        ),
    ],
)
def test_what_a_compiled_rollout_would_hide_is_refused(members, message):
    with pytest.raises(EnvError, match=f"Faulty.*{message}"):
        LocalSampler(type("Faulty", (Walk,), members))


def test_a_branch_on_a_tensor_is_explained():
    with pytest.raises(ValueError, match=r"`b\.where` in place of `if`"):
        LocalSampler(type("Faulty", (Walk,), {"observe": lambda self, b, x: x if x > 0 else -x}))


@pytest.mark.parametrize("wrap", [lambda env: env, gymnasium.Wrapper])
@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda wrap: GymEnv(lambda: wrap(Walk()), max_episode_length=5), 5),
        (lambda wrap: GymEnv(wrap(Walk()), max_episode_length=5), 3),
        (lambda wrap: GymEnv(wrap(gymnasium.wrappers.TimeLimit(Walk(), 2))), 2),
    ],
)
def test_time_limits_are_the_same_compiled_or_not(wrap, make, length):
    sampler = LocalSampler(make(wrap))
    sampler.obtain_steps(CategoricalMLPPolicy(sampler.spec), 10)
    assert {score.length for score in sampler.take_scores()} == {length}
