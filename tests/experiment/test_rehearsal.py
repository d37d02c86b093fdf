"""A run says at its start whether its env will resume, and touches nothing to find out."""

import ctypes
import functools
import random
import sys
import threading
import time
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from garage_lite.core import seeding, set_seed
from garage_lite.envs import GymEnv, MultiTaskEnv, PointEnv, normalize
from garage_lite.envs.wrappers import make_atari
from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.np.policies import CategoricalMLPPolicy, GaussianMLPPolicy
from garage_lite.spaces import Discrete
from tests.envs.helpers import LockedWalk, Walk, make, require


class Collecting:
    """Only samples, and notes its rewards."""

    def __init__(self, spec, n_steps):
        is_discrete = isinstance(spec.action_space, Discrete)
        self.policy = (CategoricalMLPPolicy if is_discrete else GaussianMLPPolicy)(spec)
        self.n_steps, self.rewards = n_steps, []

    def train(self, runner):
        for _ in runner.step_epochs():
            if self.n_steps:
                self.rewards += runner.obtain_steps(self.n_steps).rewards.ravel().tolist()


def start(env, folder, n_steps=0, **options):
    """Gives the runner, and what it warned of."""
    set_seed(1)
    env = GymEnv(env)
    runner = LocalRunner(folder, console=False)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always", UserWarning)
        runner.setup(Collecting(env.spec, n_steps), env, **options)
        runner.train(1, 1)
        runner.close()
    return runner, [str(each.message) for each in said if "resume" in str(each.message)]


class Paying(Walk):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.pay(), *rest


class Forgetful(Paying):
    def __init__(self):
        self.fuel = 100

    def pay(self):
        self.fuel -= 1
        return self.fuel

    def __getstate__(self):
        return {name: value for name, value in vars(self).items() if name != "fuel"}


class HalfHooked(Paying):
    """Its count matters only long after any rehearsal."""

    count = 0

    def __init__(self):
        self.count = 0

    def pay(self):
        self.count += 1
        return self.count // 10_000

    def get_state(self):
        return self.position, self.np_random

    def set_state(self, state):
        self.position, self.np_random = state


class Unseeded(Paying):
    def pay(self):
        return np.random.default_rng().random()


def counter():
    count = 0

    def tick():
        nonlocal count
        count += 1
        return count

    return tick


tick = counter()


class Enclosing(Paying):
    def pay(self):
        return tick()


class Pointing(Walk):
    def __init__(self):
        self.pointer = ctypes.pointer(ctypes.c_int(1))


class Yielding(Walk):
    def reset(self, **options):
        self.levels = (level for level in range(5))
        return super().reset(**options)


class Objects(Walk):
    def __init__(self):
        self.cells = np.full(4, None)
        self.top = self.cells[:2]


FAULTS = {
    LockedWalk: "LockedWalk cannot be saved",
    Pointing: "Pointing cannot be saved",
    Yielding: "Yielding cannot be saved",
    Forgetful: "other steps than the original, and lacks the value of Forgetful.fuel",
    HalfHooked: "copy lacks the value of HalfHooked.count",
    Unseeded: "random numbers that do not come from a generator",
    Enclosing: "kept outside its attributes",
    Objects: "Objects.top and Objects.cells share memory",
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_fault_is_told_at_once_and_logged(kind, tmp_path):
    _, (warning,) = start(kind, tmp_path)
    assert FAULTS[kind] in warning
    assert warning in (tmp_path / "debug.log").read_text()


def test_a_fault_is_found_in_workers(tmp_path):
    _, (warning,) = start(Forgetful, tmp_path, sampler="multiprocessing", n_workers=2)
    assert "Forgetful.fuel" in warning


def test_a_function_that_cannot_be_stored_is_told(tmp_path):
    _, (warning,) = start(functools.partial(lambda _: Walk(), threading.Lock()), tmp_path)
    assert "`resume` cannot make its env" in warning


def test_it_is_left_out_if_turned_off_or_without_snapshots(tmp_path):
    assert not start(Forgetful, tmp_path / "off", check_resume=False)[1]
    assert not start(Forgetful, ExperimentContext(tmp_path / "none", snapshot_mode="none"))[1]
    assert not start(Forgetful, None)[1]


STEPS = []


class Sound(Paying):
    """Draws from everywhere, counts on its class, and has views, a cache and a clock."""

    total, dice = 0, np.random.default_rng(0)

    def __init__(self):
        self.state, self.cache = np.zeros(2), {}
        self.first = self.state[:1]

    def pay(self):
        type(self).total += 1
        STEPS.append(1)
        self.first += np.random.rand() + random.random() + self.dice.random()
        self.last_time = time.perf_counter()
        return self.state[0] + self.total + len(STEPS) + self.cache.setdefault("one", 1)

    def __getstate__(self):
        return {**vars(self), "cache": {}}

    def render(self):
        Path("picture").write_text("")


def test_a_sound_env_is_stepped_without_alarm_or_trace(tmp_path, monkeypatch):
    results = []
    for is_on in (True, False):
        monkeypatch.setattr(Sound, "total", 0)
        monkeypatch.setattr(Sound, "dice", np.random.default_rng(0))
        STEPS.clear()
        runner, said = start(Sound, tmp_path / str(is_on), n_steps=5, check_resume=is_on)
        assert not said
        results.append((runner.algo.rewards, len(STEPS), seeding.get_global_state()))
    np.testing.assert_equal(*results)
    assert "resume" not in (tmp_path / "True" / "debug.log").read_text()


def test_an_env_from_a_script_is_stepped_under_the_command_too(tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "__file__", "bin/garage-lite", raising=False)
    in_script = type("InScript", (Sound,), {"__module__": "__main__"})
    start(in_script, tmp_path, n_steps=5)
    assert "resume" not in (tmp_path / "debug.log").read_text()


class Bonus(gymnasium.RewardWrapper):
    def reward(self, reward):
        return reward + self.np_random.random()


@pytest.mark.parametrize(
    "make_env",
    [
        *(lambda n=n: require(n) for n in ("CartPole-v1", "Hopper-v5", "LunarLander-v3")),
        *(lambda n=n: Bonus(make(n)) for n in ("Pendulum-v1", "Hopper-v5", "LunarLander-v3")),
        lambda: gymnasium.wrappers.RecordEpisodeStatistics(Bonus(normalize(PointEnv()))),
        lambda: gymnasium.wrappers.FlattenObservation(
            make_atari(require("BreakoutNoFrameskip-v4"), size=8)
        ),
        lambda: MultiTaskEnv([Walk, Walk]),
    ],
)
def test_known_envs_raise_no_alarm(make_env, tmp_path):
    assert not start(make_env(), tmp_path)[1]
    assert "resume" not in (tmp_path / "debug.log").read_text()


def test_a_users_wrapper_on_mujoco_is_stepped(tmp_path):
    class Noisy(gymnasium.RewardWrapper):
        def reward(self, reward):
            return np.random.default_rng().random()

    assert start(Noisy(make("Hopper-v5")), tmp_path)[1]


def send(path):
    with open(path, "a") as file:
        file.write("moved")


class Driver:
    def __init__(self, path):
        self.path = path

    @property
    def position(self):
        return send(self.path)


def robots(path):
    """Envs that pickle well, and whose copies would move the same machine."""

    class Robot(Walk):
        move = None

        def __init__(self):
            self.path, self.driver = path, Driver(path)

        def reset(self, **options):
            self.move()
            return super().reset(**options)

    def by_import(self):
        import pathlib

        pathlib.Path(self.path).touch()

    def held(function):
        robot = Robot()
        robot.move = function
        return robot

    methods = {
        "helper": lambda self: send(self.path),
        "import": by_import,
        "numpy": lambda self: np.zeros(1).tofile(self.path),
        "property": lambda self: self.driver.position,
        "getattr": lambda self: getattr(self.driver, "posi" + self.path[:0] + "tion"),
        "default": lambda self, touch=Path(path).touch: touch(),
    }
    return {
        **{name: type("Robot", (Robot,), {"move": move})() for name, move in methods.items()},
        "partial": held(functools.partial(send, path)),
        "closure": held(lambda: send(path)),
        "method": held(Path(path).touch),
    }


@pytest.mark.parametrize("way", robots("unused"))
def test_a_copy_that_might_reach_outside_is_not_stepped(way, tmp_path):
    machine = tmp_path / "machine"
    robot = robots(str(machine))[way]
    assert not start(robot, tmp_path / "run")[1]
    assert not machine.exists()
    assert "No copy of Robot was stepped" in (tmp_path / "run" / "debug.log").read_text()
    robot.reset()
    assert machine.exists()


def test_no_env_is_made_for_it(tmp_path):
    class Logged(Forgetful):
        def __init__(self):
            send(tmp_path / "made")
            super().__init__()

    def make_env():
        send(tmp_path / "made")
        return Logged()

    assert start(make_env, tmp_path / "run")[1]
    assert (tmp_path / "made").read_text() == "moved" * 2


def test_what_only_the_real_reset_shows_is_told_after_the_first_epoch(tmp_path):
    class Connecting(Walk):
        def reset(self, **options):
            self.lock = threading.Lock()
            return super().reset(**options)

    _, (warning,) = start(Connecting, tmp_path / "late", n_steps=1)
    assert "Connecting cannot be saved" in warning
    assert len(start(LockedWalk, tmp_path / "once", n_steps=1)[1]) == 1
