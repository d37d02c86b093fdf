"""An algorithm that needs no framework, and an env on which its score is known."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np

from garage_lite import spaces
from garage_lite.bench import run_suite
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


class Signalling:
    """Sends SIGUSR1 to a process, and ends the run in the epoch after the next snapshot."""

    def __init__(self, policy, pid):
        self.policy, self.pid = policy, pid

    def train(self, runner):
        for epoch in runner.step_epochs():
            runner.obtain_steps()
            if epoch == 0:
                before = set(runner.folder.glob("snapshots/epoch_*"))
                os.kill(self.pid or os.getpid(), signal.SIGUSR1)
            elif set(runner.folder.glob("snapshots/epoch_*")) != before:
                runner.stop()
            time.sleep(0.02)


def make_signalling(env_spec, backend, pid=None):
    return Signalling(make(env_spec, backend).policy, pid)


def check_that_sigusr1_saves_a_run_that_goes_on(pid, out, ray=False):
    """`pid` gets the signal, or else the run's own process."""
    suite = {"algorithms": [f"{__name__}:make_signalling"], "envs": [ENV], "backends": ["np"]}
    settings = {"batch_size": 1, "snapshot_gap": 1000, "pid": pid}
    suite.update(steps=1000, seeds=[1], settings=settings)
    (result,) = run_suite(suite, out, ray=ray, console=False)
    assert result.error is None
    assert 2 <= result.steps < 1000
    assert signal.getsignal(signal.SIGUSR1) == signal.SIG_DFL
