"""Short runs through `garage_lite.compat`, whose snapshots hold that layer's objects whole.

    python -m tests.stored.garage_runs

writes them anew. It needs both frameworks. Runs of a released version must stay as they are.
"""

import json
import shutil
import tempfile
from pathlib import Path

from garage_lite.compat import Trainer
from garage_lite.compat.envs import GymEnv, PointEnv, normalize
from garage_lite.compat.experiment import SnapshotConfig, Snapshotter
from garage_lite.compat.experiment.deterministic import set_seed
from garage_lite.compat.np.baselines import LinearFeatureBaseline
from garage_lite.compat.np.exploration_policies import EpsilonGreedyPolicy
from garage_lite.compat.replay_buffer import PathBuffer
from garage_lite.compat.sampler import FragmentWorker, LocalSampler

RUNS = Path(__file__).with_name("compat_runs")
TINY = {"hidden_sizes": (4,)}


def torch_ppo():
    from garage_lite.compat.torch import algos, policies, value_functions

    env = normalize(PointEnv(max_episode_length=10), normalize_obs=True)
    policy = policies.GaussianMLPPolicy(env.spec, **TINY)
    values = value_functions.GaussianMLPValueFunction(env.spec, **TINY)
    return algos.PPO(env.spec, policy, values, LocalSampler(policy, env)), env


def torch_dqn():
    from garage_lite.compat.torch import algos, policies, q_functions

    env = GymEnv("CartPole-v1", max_episode_length=10)
    qf = q_functions.DiscreteMLPQFunction(env.spec, **TINY)
    policy = policies.DiscreteQFArgmaxPolicy(qf, env.spec)
    explorer = EpsilonGreedyPolicy(env.spec, policy, total_timesteps=1000)
    sampler = LocalSampler(explorer, env, worker_class=FragmentWorker, worker_args={"n_envs": 2})
    sizes = {"steps_per_epoch": 1, "n_train_steps": 2, "min_buffer_size": 10}
    parts = policy, qf, PathBuffer(100), sampler, explorer
    return algos.DQN(env.spec, *parts, num_eval_episodes=1, **sizes), env


def tf_vpg():
    from garage_lite.compat.tf import algos, policies

    env = GymEnv("CartPole-v1", max_episode_length=10)
    policy = policies.CategoricalMLPPolicy(env.spec, **TINY)
    baseline = LinearFeatureBaseline(env.spec)
    return algos.VPG(env.spec, policy, baseline, LocalSampler(policy, env)), env


def weights_after_resuming(name, folder):
    trainer = Trainer(SnapshotConfig(str(folder), "last", 1))
    trainer.restore(RUNS / name)
    trainer.resume(n_epochs=2)
    return Snapshotter().load(folder)["algo"].policy.to_core().get_param_values().tolist()


def write():
    shutil.rmtree(RUNS, ignore_errors=True)
    weights = {}
    for make in (torch_ppo, torch_dqn, tf_vpg):
        name = make.__name__
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            set_seed(1)
            trainer = Trainer(SnapshotConfig(first, "last", 1))
            trainer.setup(*make())
            trainer.train(1, batch_size=20)
            (RUNS / name / "snapshots").mkdir(parents=True)
            for file in ("progress.csv", "snapshots/epoch_000001.safetensors"):
                shutil.copy(Path(first, file), RUNS / name / file)
            weights[name] = weights_after_resuming(name, second)
    (RUNS / "weights.json").write_text(json.dumps(weights) + "\n")


if __name__ == "__main__":
    write()
