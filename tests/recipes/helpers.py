"""What users bring by name. The frameworks are imported only when a network is made."""

import json

import numpy as np

from garage_lite.algos import PPO
from garage_lite.recipes import make_algorithm

TINY = {"steps": 64, "batch_size": 32, "n_envs": 1, "eval_episodes": 0, "compile": False}
REPLAY = {"min_buffer_size": 16, "minibatch_size": 8, "train_every": 16, "gradient_steps": 1}


class BonusPPO(PPO):
    """PPO with a bonus."""

    def __init__(self, *args, bonus=1.0, **kwargs):
        super().__init__(*args, **kwargs)
        self.bonus = bonus


def make_ppo(env_spec, backend, epochs=1, **settings):
    """PPO from a function."""
    config = {"update_epochs": epochs, **settings}
    return make_algorithm("ppo", env_spec, backend=backend, config=config)


def encoder(n_inputs, backend, width=5):
    if backend == "torch":
        import torch

        return torch.nn.Sequential(torch.nn.Linear(n_inputs, width), torch.nn.Tanh())
    import keras

    return keras.Sequential([keras.layers.Dense(width, "tanh")])


def joint(env_spec, backend):
    """A critic's body, of observations and actions."""
    sizes = env_spec.observation_space.flat_dim, env_spec.action_space.flat_dim
    if backend == "torch":
        import torch

        return torch.nn.Bilinear(*sizes, 6)
    import keras

    inputs = [keras.Input((size,)) for size in sizes]
    return keras.Model(inputs, keras.layers.Dense(6, "tanh")(keras.layers.Concatenate()(inputs)))


def config_of(runner):
    return json.loads((runner.folder / "config.json").read_text())


def variables(network):
    return list(network.get_state()["variables"].values())


def are_equal(first, second):
    pairs = zip(variables(first), variables(second), strict=True)
    return all(np.array_equal(*pair) for pair in pairs)
