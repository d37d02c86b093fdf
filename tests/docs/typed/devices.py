import torch

import garage_lite
from garage_lite.algos import PPO
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import CategoricalMLPPolicy

device = "cuda" if torch.cuda.is_available() else "cpu"
env = GymEnv("CartPole-v1")
policy = CategoricalMLPPolicy(env.spec, device=device)
baseline = ContinuousMLPBaseline(env.spec).to(device)
runner = LocalRunner("runs/gpu", deterministic_kernels=True)
runner.setup(PPO(env.spec, policy, baseline), env)
runner.train(n_epochs=1, batch_size=128)

garage_lite.resume("runs/gpu", steps=256, device="cpu")
print(garage_lite.load_policy("runs/gpu", device=device).device)
