"""PPO put together from its parts. It needs the mujoco extra."""

from garage_lite import wrap_experiment
from garage_lite.algos import PPO
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, set_seed
from garage_lite.torch.baselines import GaussianMLPBaseline  # or garage_lite.tf.baselines
from garage_lite.torch.policies import GaussianMLPPolicy  # or garage_lite.tf.policies


@wrap_experiment
def cheetah(ctxt, seed=1):
    set_seed(seed)
    env = GymEnv("HalfCheetah-v5")
    policy = GaussianMLPPolicy(env.spec, hidden_sizes=(64, 64), normalize_obs=True)
    baseline = GaussianMLPBaseline(env.spec, hidden_sizes=(64, 64), normalize_obs=True)
    runner = LocalRunner(ctxt)
    runner.setup(PPO(env.spec, policy, baseline, normalize_rewards=True), env)
    print("Last average return:", runner.train(n_epochs=500, batch_size=2048))


cheetah()
