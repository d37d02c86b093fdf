"""Joins the Python blocks of a page of the manual into one script."""

import re

from tests.docs.helpers import ROOT

CARTPOLE = """
import garage_lite
from garage_lite.algos import PPO
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import CategoricalMLPPolicy
env = GymEnv("CartPole-v1")
policy, obs = CategoricalMLPPolicy(env.spec), env.reset()[0]
"""

#: What a page takes for granted, by the number of the block that needs it first. A number past
#: the last block is for code that uses what the page only defined.
GIVEN = {
    "architecture.md": {
        0: """
_Runner.train, _Runner.resume = _train, _resume
from garage_lite.algos import VPG
from garage_lite.torch.baselines import ContinuousMLPBaseline
from garage_lite.torch.policies import GaussianMLPPolicy
MyAlgorithm = lambda spec: VPG(spec, GaussianMLPPolicy(spec), ContinuousMLPBaseline(spec))
"""
    },
    "environments.md": {1: 'make_reach = make_push = lambda: GymEnv("Pendulum-v1")'},
    "infos.md": {
        2: """
import garage_lite, gymnasium
from typing import Any
def make_env() -> gymnasium.Env[Any, Any]:
    return gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
garage_lite.train("ppo", make_env, out="runs/a", callbacks=[curriculum])
"""
    },
    "meta.md": {
        0: """
import garage_lite
from garage_lite.envs import GymEnv
garage_lite.train("promp", "garage_lite/PointNavigation-v0", out="runs/point")
my_env = GymEnv("garage_lite/PointNavigation-v0")
obs = my_env.reset()[0]
"""
    },
    "multiagent.md": {
        3: """
nim = generate_task("Nim-v0")
assert nim.run_episode([MCTSAgent(nim, budget=500), Leftmost(nim)], training=False).winner == 0
"""
    },
    "offline.md": {
        0: """
import garage_lite
from garage_lite.envs import GymEnv
from garage_lite.testing.recordings import record_at_random
record_at_random(GymEnv("Pendulum-v1"), "data/pendulum", 2)
garage_lite.train("ppo", "CartPole-v1", out="runs/expert")
_Runner.train = lambda self, n_epochs, batch_size: _train(self, 1, 8)
"""
    },
    "on-policy.md": {
        1: """
from garage_lite.torch.policies import CategoricalMLPPolicy
policy = CategoricalMLPPolicy(env.spec)
batch = runner.sampler.obtain_episodes(policy, 200)
observations, actions, advantages = batch.observations, batch.actions, batch.rewards
""",
        2: "assert 0 < report['KL'] <= 0.01",
    },
    "parallel.md": {
        0: """
from garage_lite.algos import PPO
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.np.baselines import ZeroBaseline
from garage_lite.torch.policies import GaussianMLPPolicy
env = GymEnv("garage_lite/PointNavigation-v0")
policy, runner = GaussianMLPPolicy(env.spec), LocalRunner()
algo = PPO(env.spec, policy, ZeroBaseline(env.spec))
param_values = [policy.get_param_values()] * 20
"""
    },
    "runs.md": {
        1: """
import garage_lite
from unittest import mock
cartpole()
for_21_epochs = lambda self, *sizes, **_: _train(self, 21, 64)  # type: ignore
with mock.patch.object(LocalRunner, "train", for_21_epochs):
    garage_lite.train("ppo", "CartPole-v1", out="runs/a", config={"snapshot_mode": "all"})
""",
        2: """
_Runner.train, _Runner.resume = _train, _resume  # type: ignore
def make_env() -> GymEnv:
    return GymEnv("CartPole-v1")
def set_up(runner: LocalRunner) -> None:
    env = make_env()
    policy = CategoricalMLPPolicy(env.spec)
    runner.setup(PPO(env.spec, policy, ContinuousMLPBaseline(env.spec)), env)
""",
    },
    "tools.md": {
        0: CARTPOLE + 'garage_lite.export(policy, "policy.onnx")\nobservations = obs[None]',
        1: "assert actions[0] == policy.get_action(obs, deterministic=True)[0]",
    },
    "training.md": {0: CARTPOLE},
}


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks_of(page)]


def script_of(page):
    given = GIVEN.get(page.name, {})
    blocks = [f"{given.get(i, '')}\n{block}" for i, block in enumerate([*blocks_of(page), ""])]
    return "".join(blocks)
