"""An algorithm that needs no framework, and an env on which its score is known."""

import os
from pathlib import Path

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.np.policies import DeterministicMLPPolicy

ALGO, ENV = f"{__name__}:make", f"{__name__}:Target-v0"
TINY = {"batch_size": 2, "snapshot_gap": 1}


class Target(gymnasium.Env):
    """One step, whose reward is -(action - 0.5)²."""

    observation_space = action_space = spaces.Box(-10, 10, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -float((action[0] - 0.5) ** 2), True, False, {}


gymnasium.register("Target-v0", Target)


class Approach:
    """Moves its action to `goal` in equal steps. At epoch 2, a file may ask it to fail, once."""

    def __init__(self, policy, goal, trouble):
        self.policy, self.goal, self.trouble = policy, goal, trouble

    def train(self, runner):
        for epoch in runner.step_epochs():
            if epoch == 2 and self.trouble and (file := Path(self.trouble)).exists():
                kind = file.read_text()
                file.unlink()
                if kind == "exit":
                    os._exit(7)
                raise ZeroDivisionError("on purpose")
            runner.obtain_steps()
            self.policy.set_param_values([0, self.goal * (epoch + 1) / runner.n_epochs])


def make(env_spec, backend, goal=0.5, trouble=None):
    policy = DeterministicMLPPolicy(env_spec, hidden_sizes=(), output_nonlinearity=None)
    return Approach(policy, goal, trouble)
