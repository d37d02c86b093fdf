"""A typical Stable-Baselines3 script, as the page's tables translate it."""

import gymnasium

import garage_lite
from garage_lite.algos import PPO
from garage_lite.core import Linear
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.sampler import MultiprocessingSampler
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import GaussianMLPPolicy

env = GymEnv(gymnasium.make("Pendulum-v1"))
policy = GaussianMLPPolicy(env.spec, normalize_obs=True)
baseline = ContinuousMLPBaseline(env.spec, normalize_obs=True)
algo = PPO(env.spec, policy, baseline, lr=Linear(3e-4, 0.0), discount=0.9, minibatch_size=64)
with LocalRunner("runs/ported") as runner:
    runner.setup(algo, sampler=MultiprocessingSampler(env, n_workers=2))
    runner.train(n_epochs=1, batch_size=256)

action, _ = garage_lite.load_policy("runs/ported").get_action(env.reset()[0], deterministic=True)
