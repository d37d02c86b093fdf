from garage_lite.algos import SAC
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.torch.policies import TanhGaussianMLPPolicy
from garage_lite.torch.q_functions import ContinuousMLPQFunction

env = GymEnv("Pendulum-v1")
qf1, qf2 = ContinuousMLPQFunction(env.spec), ContinuousMLPQFunction(env.spec)
algo = SAC(env.spec, TanhGaussianMLPPolicy(env.spec), qf1, qf2, compile=False, auto_compile=False)
runner = LocalRunner("runs/fast", n_threads=1, cuda_graphs=False)
runner.setup(algo, env)
runner.train(n_epochs=1, batch_size=100)
algo.compile = None
runner.algo.precision = "float32"
