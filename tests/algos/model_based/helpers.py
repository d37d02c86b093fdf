"""Small settings, and a linear system whose best policy is known."""

import csv

import gymnasium
import numpy as np

from garage_lite import spaces

_MODEL = {
    "num_models": 2,
    "model_hidden_sizes": (8,),
    "model_max_epochs": 1,
    "model_minibatch_size": 8,
}
_ENSEMBLE = {"n_rollouts": 4, "horizon": 4, "batches_per_check": 1, "max_checks": 1}
_TINY = {
    "me-ppo": {**_ENSEMBLE, "check_rollouts": 1},
    "me-trpo": {**_ENSEMBLE, "check_rollouts": 1},
    "mb-mpo": {
        "rollouts_per_member": 2,
        "horizon": 4,
        "meta_steps": 1,
        "cg_iterations": 2,
        "inner_lr": 0.1,
    },
    "mbpo": {"n_rollouts": 8, "horizon": 2, "fit_every": 24, "real_share": 0.25},
    "svg1": {"gradient_steps": 3, "minibatch_size": 8},
}


def tiny_model_based(name):
    return _MODEL | _TINY[name] if name in _TINY else {}


def read_rows(folder):
    return list(csv.DictReader((folder / "progress.csv").read_text().splitlines()))


class LinearSystem(gymnasium.Env):
    """s' = s + a and r = -(s² + a²), in episodes of five steps."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))
    action_space = spaces.Box(-np.inf, np.inf, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.n_steps = self.np_random.normal(size=1).astype(np.float32), 0
        return self.state, {}

    def step(self, action):
        reward = -float(self.state[0] ** 2 + action[0] ** 2)
        self.state, self.n_steps = self.state + action, self.n_steps + 1
        return self.state, reward, False, self.n_steps == 5, {}


def linear_reward(b, observations, actions, next_observations):
    return -b.sum(b.square(observations) + b.square(actions), -1)
