"""Models that Stable-Baselines3 itself trains. It is imported only when one is made."""

import json
import zipfile

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from garage_lite.core import tree

VECTOR = Box(-3, 3, (5,))
CHOICE = Discrete(4)
LOPSIDED = Box(np.float32([10, -0.1]), np.float32([20, 0.3]))
_OFF_POLICY = {"buffer_size": 64, "learning_starts": 16, "batch_size": 8, "train_freq": 8}
_BRIEFLY = {
    "PPO": {"n_steps": 16, "batch_size": 16, "n_epochs": 1},
    "A2C": {},
    **dict.fromkeys(["DQN", "SAC", "TD3", "DDPG"], _OFF_POLICY),
}


class Noise(gymnasium.Env):
    """Any spaces, with random observations."""

    def __init__(self, observation_space=VECTOR, action_space=CHOICE):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed or 0)
        self.n_steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.n_steps += 1
        reward = self.np_random.normal()
        return self.observation_space.sample(), reward, False, self.n_steps == 10, {}


def pictures():
    return Noise(Box(0, 255, (36, 44, 3), np.uint8))


def train_sb3(path, algorithm, env, policy="MlpPolicy", use_sde=False, **policy_kwargs):
    """It is saved at `path`. The weights are shaken, so that actions vary and no bias is 0."""
    import stable_baselines3
    import torch

    options = {**_BRIEFLY[algorithm], **({"use_sde": True} if use_sde else {})}
    model = getattr(stable_baselines3, algorithm)(
        policy, env, seed=1, device="cpu", policy_kwargs=policy_kwargs, **options
    )
    model.learn(32)
    with torch.no_grad():
        for weights in model.policy.parameters():
            scale = 0.02 if weights.ndim == 1 else weights[0].numel() ** -0.5
            weights += scale * torch.randn_like(weights)
    model.save(path)
    return model


def observations_for(policy, count=1000):
    space = policy.observation_space
    space.seed(0)
    samples = space.batch([space.sample() for _ in range(count)])
    # Images of pure noise all look alike to a network.
    rng = np.random.default_rng(0)

    def vary(x):
        if x.dtype != np.uint8 or x.ndim != 4:
            return x
        rows, columns = (rng.random((count, *shape)) < 0.5 for shape in [(1, 1, 1), x.shape[1:]])
        return x * (rows | columns) // rng.integers(1, 5, (count, 1, 1, 1), np.uint8)

    return tree.map_leaves(vary, samples)


def assert_same_actions(policy, model, observations=None, normalize=lambda x: x):
    observations = observations_for(policy) if observations is None else observations
    expected = model.predict(normalize(observations), deterministic=True)[0]
    assert len(np.unique(expected, axis=0)) > 1, "A constant policy would prove little."
    actions = policy.get_actions(observations, deterministic=True)[0]
    np.testing.assert_allclose(actions, expected, rtol=1e-4, atol=1e-4)


def read_zip(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def edit_data(path, edit):
    members = read_zip(path)
    edit(data := json.loads(members["data"]))
    write_zip(path, {**members, "data": json.dumps(data)})
