"""PPO from pixels, with one CNN for the policy and the baseline. It needs the atari extra."""

from garage_lite import wrap_experiment
from garage_lite.algos import PPO
from garage_lite.envs import GymEnv
from garage_lite.envs.wrappers import make_atari
from garage_lite.experiment import LocalRunner, set_seed
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import CategoricalCNNPolicy


@wrap_experiment
def breakout(ctxt, seed=1):
    set_seed(seed)
    env = GymEnv(make_atari("BreakoutNoFrameskip-v4"))
    policy = CategoricalCNNPolicy(env.spec)
    baseline = ContinuousMLPBaseline(env.spec, trunk=policy)
    settings = {"lr": 2.5e-4, "clip_range": 0.1, "entropy_weight": 0.01, "update_epochs": 4}
    runner = LocalRunner(ctxt)
    runner.setup(PPO(env.spec, policy, baseline, minibatch_size=256, **settings), env, n_envs=8)
    runner.train(n_epochs=10_000, batch_size=1024)


breakout()
