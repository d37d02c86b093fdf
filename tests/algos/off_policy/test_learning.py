"""The actor-critics solve a task in which a good action pays only some steps later."""

import gymnasium
import numpy as np
import pytest

import garage_lite
from garage_lite import spaces
from garage_lite.experiment import evaluate


class Errand(gymnasium.Env):
    """Three moves cost 0.3 each at full speed. The fourth step pays for being near +1 or -1.

    The observation is the position, the side to go to, and the time. Standing still earns 0, and
    the best is about 1.6. No action's own reward favours a move, so only bootstrapping finds it.
    """

    observation_space = spaces.Box(-1.5, 1.5, (3,))
    action_space = spaces.Box(-1.0, 1.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = np.array([0, self.np_random.choice([-1, 1]), 0], np.float32)
        return self.state.copy(), {}

    def step(self, action):
        position, side, time = self.state
        if time == 0.75:
            return self.state.copy(), 2 * (1 - abs(position - side)), True, False, {}
        self.state += [action[0] / 2, 0, 0.25]
        return self.state.copy(), -0.3 * action[0] ** 2, False, False, {}


def score(name, backend, tmp_path, **settings):
    config = {"hidden_sizes": (32, 32), "lr": 3e-3, "tau": 0.05, "minibatch_size": 64}
    config |= {"min_buffer_size": 300, "batch_size": 500, "train_every": 4, "gradient_steps": 4}
    config |= {"eval_episodes": 0, "n_steps": 1, **settings}
    config |= {"temperature": 0.1} if name == "sac" else {"noise_std": 0.3}
    options = {"backend": backend, "steps": 1500, "seed": 1, "out": tmp_path, "console": False}
    runner = garage_lite.train(name, Errand, config=config, **options)
    return evaluate(runner.policy, Errand, 10)


@pytest.mark.parametrize("name", ["ddpg", "td3", "sac"])
def test_it_learns_to_earn_a_delayed_reward(name, backend_name, tmp_path):
    assert score(name, backend_name, tmp_path).min() > 1.2


@pytest.mark.torch
def test_without_bootstrapping_the_task_is_not_learned(tmp_path):
    assert score("td3", "torch", tmp_path, discount=0.0).max() < 0.5
