import threading

import gymnasium
import numpy as np
import pytest

from garage_lite.spaces import Box, Dict, Discrete
from garage_lite.testing import NoiseEnv, check_env


class Sound(gymnasium.Env):
    observation_space = Box(0.0, 1.0, (3,))
    action_space = Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.np_random.random(3), {}

    def step(self, action):
        self.time += 1
        return self.observe(), self.reward(), self.time == 7, False, {}

    def observe(self):
        return self.np_random.random(3)

    def reward(self):
        return 1.0


def variant(**members):
    return type("Variant", (Sound,), members)


@pytest.mark.parametrize(
    "env", [Sound, "CartPole-v1", NoiseEnv(Dict(a=Discrete(2), b=Box(0, 1, (2,))), Discrete(2))]
)
def test_a_sound_env_has_no_findings(env):
    assert check_env(env, n_steps=100) == []


@pytest.mark.parametrize(
    ("members", "words", "is_error"),
    [
        ({"reward": lambda self: np.nan if self.time == 3 else 1}, ["step 3", "reward"], True),
        ({"observe": lambda self: np.full(3, np.inf)}, ["step 1", "observation"], True),
        ({"observe": lambda self: np.zeros(1)}, ["(1,)", "(3,)"], True),
        ({"reward": lambda self: 1 / (self.time - 2)}, ["step 2", "ZeroDivisionError"], True),
        ({"observation_space": Box(0, 255, (3,), np.uint8)}, ["dtype uint8"], True),
        ({"observe": lambda self: np.full(3, 2.0)}, ["outside"], False),
        ({"observe": lambda self: np.random.default_rng().random(3)}, ["seed"], False),
        ({"reward": lambda self: 1e6}, ["Scale rewards"], False),
        ({"reward": lambda self: 0}, ["Every reward"], False),
        ({"action_space": Box(-np.inf, np.inf, (1,))}, ["unbounded"], False),
        ({"__init__": lambda self: setattr(self, "lock", threading.Lock())}, ["resumed"], False),
        ({"step": lambda self, action: (self.observe(), 1, False, False, {})}, ["limit"], False),
    ],
)
def test_a_fault_is_named(members, words, is_error):
    (finding,) = check_env(variant(**members), n_steps=30)
    assert finding.is_error == is_error
    assert all(word in finding.message for word in words), finding.message
