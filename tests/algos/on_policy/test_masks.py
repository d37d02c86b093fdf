"""Action masks, from an observation or from the info, through learning and scoring."""

import json
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from garage_lite import spaces, train
from garage_lite.algos import A2C, PPO, TRPO, VPG
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import ObserveActionMask
from garage_lite.recipes.scoring import score_run
from garage_lite.sampler import LocalSampler
from tests.algos.on_policy.helpers import learned, make
from tests.components.helpers import VECTOR, assert_close, build

TINY = {"n_envs": 2, "batch_size": 16, "update_epochs": 1, "hidden_sizes": (4,), "compile": False}


class Strict(gymnasium.Env):
    """Each entry has three choices: never the first, and at some steps only one of the others."""

    def __init__(self, n_entries=1, in_info=True):
        self.n_entries, self.in_info = n_entries, in_info
        several = spaces.MultiDiscrete([3] * n_entries)
        self.action_space = spaces.Discrete(3) if n_entries == 1 else several
        with_mask = spaces.Dict(state=VECTOR, action_mask=spaces.MultiBinary(3 * n_entries))
        self.observation_space = VECTOR if in_info else with_mask

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe()

    def step(self, action):
        assert self.mask[np.arange(self.n_entries), action].all(), "illegal action"
        self.time += 1
        observation, info = self.observe()
        return observation, 1.0, False, self.time == 5, info

    def observe(self):
        choices = np.int8([[0, 1, 1], [0, 1, 0], [0, 0, 1]])
        self.mask = self.np_random.choice(choices, self.n_entries)
        state, mask = np.zeros(3, np.float32), {"action_mask": self.mask.ravel()}
        return (state, mask) if self.in_info else ({"state": state, **mask}, {})


@pytest.mark.parametrize(
    ("cls", "name", "n_entries", "in_info"),
    [
        (PPO, "CategoricalMLPPolicy", 1, False),
        (PPO, "CategoricalMLPPolicy", 2, True),
        (PPO, "CategoricalGRUPolicy", 1, True),
        (PPO, "CategoricalLSTMPolicy", 2, False),
        (A2C, "CategoricalMLPPolicy", 1, True),
        (VPG, "CategoricalMLPPolicy", 1, True),
        (TRPO, "CategoricalMLPPolicy", 2, True),
    ],
)
def test_illegal_actions_are_neither_taken_nor_in_the_loss(backend, cls, name, n_entries, in_info):
    env = Strict(n_entries, in_info)
    env = GymEnv(ObserveActionMask(env) if in_info else env)
    policy = build(backend, name, env.observation_space, env.action_space, output_w_init="zeros")
    favourites = np.tile(np.float32([50, 0, 0]), n_entries)
    backend.assign(policy.named_variables()["output_bias"], favourites)
    algo = make(cls, policy, sequence_length=2, entropy_weight=1.0, discount=0)
    with LocalSampler(env, n_envs=2) as sampler:
        steps = sampler.obtain_steps(policy, 24)
    # The legal actions are equally likely, so this is the entropy, and minus the log-probability.
    entropies = np.log(steps.observations["action_mask"].reshape(12, 2, -1, 3).sum(-1)).sum(-1)
    steps.rewards = np.random.default_rng(0).normal(size=(12, 2))
    policy_loss = np.mean(steps.rewards * (entropies if cls in (A2C, VPG) else -1))
    assert_close(learned(algo, steps)["Loss"], policy_loss - entropies.mean())
    bias = policy.get_state()["variables"]["output_bias"]
    assert (bias != favourites).any()
    assert (bias[::3] == 50).all()


@pytest.mark.parametrize("extra", [{}, {"recurrent": "gru", "sequence_length": 2}])
def test_train_and_scoring_find_the_mask_in_the_info(backend_name, tmp_path, extra):
    options = {"backend": backend_name, "seed": 0, "out": tmp_path, "console": False}
    train("ppo", lambda: Strict(2), steps=32, config=TINY | extra, **options)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["env_wrapper"] == "garage_lite.envs.wrappers.ObserveActionMask"
    for source in ({"allow_pickle": True}, {"env": Strict(2)}):
        assert score_run(tmp_path, 2, deterministic=False, **source).tolist() == [5, 5]


def test_the_command_scores_a_masked_run(backend_name, tmp_path):
    env_id = "tests.algos.on_policy.test_masks:Strict-v0"
    train("ppo", env_id, backend=backend_name, steps=16, seed=0, out=tmp_path, config=TINY)
    command = [
        sys.executable,
        "-m",
        "garage_lite",
        "eval",
        "--allow-pickle",
        str(tmp_path),
        "--json",
    ]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[3])
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["mean_return"] == 5


gymnasium.register("Strict-v0", Strict)
