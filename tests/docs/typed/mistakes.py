"""mypy must find each of these mistakes. If it misses one, it reports the unused `ignore`."""

import gymnasium

import garage_lite
from garage_lite.algos import PPO, SAC, Loss, Samples
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner, evaluate
from garage_lite.sampler import LocalSampler
from garage_lite.tf.policies import GaussianMLPPolicy as TFPolicy
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import GaussianMLPPolicy

env = GymEnv("Pendulum-v1")
policy, baseline = GaussianMLPPolicy(env.spec), ContinuousMLPBaseline(env.spec)
algo, runner = PPO(env.spec, policy, baseline), LocalRunner()

GymEnv(3)  # type: ignore[arg-type]
print(env.spec.action_space.flat_size)  # type: ignore[attr-defined]

GaussianMLPPolicy(gymnasium.make("Pendulum-v1"))  # type: ignore[arg-type]
GaussianMLPPolicy(env.spec, hiden_sizes=(8,))  # type: ignore[call-arg]
GaussianMLPPolicy(env.spec, hidden_sizes="8")  # type: ignore[arg-type]
TFPolicy(env.spec, hiden_sizes=(8,))  # type: ignore[call-arg]
policy(env.reset()[0][None]).logprob(0)  # type: ignore[attr-defined]

PPO(env.spec, policy, "linear")  # type: ignore[arg-type]
PPO(env.spec, policy, baseline, gamma=0.9)  # type: ignore[call-arg]
PPO(env.spec, policy, baseline, optimizer=3)  # type: ignore[arg-type]

LocalSampler(env).obtain_steps(env.spec, 10)  # type: ignore[arg-type]
runner.setup(policy, env)  # type: ignore[arg-type]
runner.setup(algo, env.spec)  # type: ignore[arg-type]
runner.train(10)  # type: ignore[call-arg]
evaluate(env.spec, env)  # type: ignore[arg-type]
garage_lite.train("ppo", "CartPole-v1", seed="1")  # type: ignore[arg-type]
garage_lite.load_policy("runs/a").get_action(0, greedy=True)  # type: ignore[call-arg]


class WrongBatch(SAC):
    def policy_loss(self, batch: Samples) -> Loss:  # type: ignore[override]
        return Loss(0.0)
