"""Tasks whose answers are known. Workers import this, so it stays light."""

import gymnasium
import numpy as np

from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv, TaskDistribution
from garage_lite.np.baselines import LinearFeatureBaseline
from garage_lite.spaces import Box

POINT = "garage_lite/PointNavigation-v0"
TINY_PEARL = {
    "meta_batch_size": 2,
    "prior_episodes": 4,
    "extra_episodes": 4,
    "gradient_steps": 2,
    "minibatch_size": 16,
    "context_size": 4,
    "lr": 3e-3,
    "encoder_hidden_sizes": (8,),
}


class Target(gymnasium.Env):
    """One step, whose reward is `offset - scale * (action - target) ** 2`."""

    observation_space = Box(0, 1, (1,))
    action_space = Box(-np.inf, np.inf, (1,))

    def __init__(self, target=1.0, scale=1.0, offset=0.0):
        self.set_task((target, scale, offset))

    def sample_tasks(self, n):
        return [(target, 1.0, 0.0) for target in self.np_random.choice([-1.0, 1.0], n)]

    def set_task(self, task):
        self.target, self.scale, self.offset = task

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.offset - self.scale * (float(action[0]) - self.target) ** 2
        return np.zeros(1, np.float32), reward, True, False, {}


def gaussian_policy(backend_name, spec, **settings):
    return backend_module(backend_name, "policies").GaussianMLPPolicy(spec, **settings)


def on_targets(cls, backend_name, *, learn_std=False, baseline=LinearFeatureBaseline, **settings):
    """An algorithm whose policy is N(output_bias, 1), starting from N(0, 1)."""
    spec = GymEnv(Target).spec
    policy = gaussian_policy(backend_name, spec, hidden_sizes=(), learn_std=learn_std)
    return cls(spec, policy, baseline(spec), **{"compile": False, **settings})


def sampler_of(algo, *tasks):
    source = TaskDistribution(Target, test_tasks=0, train_tasks=tasks)
    return algo.make_sampler(source, meta_batch_size=len(tasks))


def mean_of(policy):
    return float(policy.get_action(np.zeros(1))[1]["mean"][0])
