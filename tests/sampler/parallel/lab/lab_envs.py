"""This folder is a user's project. `on_two_nodes.py` copies it to where only a driver sees it."""

import os
from pathlib import Path

import gymnasium
import numpy as np


def whereabouts():
    return {"raylet": os.getppid(), "sees_driver": any((Path.home() / "driver").iterdir())}


class Walk(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-10, 10, (1,))

    def __init__(self):
        self.pay = int((Path(__file__).parent / "pay.txt").read_text())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.observe(), {}

    def step(self, action):
        return self.observe(), self.pay * float(action[0]), False, False, whereabouts()

    def observe(self):
        return self.np_random.random(1, np.float32)


gymnasium.register("Walk-v0", "lab_envs:Walk", max_episode_steps=5)
