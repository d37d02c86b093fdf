"""Runs the Python of each page from top to bottom, in one script."""

import re

import pytest

from tests.docs.helpers import ROOT, run_briefly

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
    "clusters.md": {
        0: "import garage_lite\nfrom garage_lite import wrap_experiment",
    },
    "environments.md": {1: 'make_reach = make_push = lambda: GymEnv("Pendulum-v1")'},
    "infos.md": {
        2: """
import garage_lite, gymnasium
def make_env():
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
with mock.patch.object(LocalRunner, "train", lambda self, *sizes, **_: _train(self, 21, 64)):
    garage_lite.train("ppo", "CartPole-v1", out="runs/a", config={"snapshot_mode": "all"})
""",
        2: """
_Runner.train, _Runner.resume = _train, _resume
make_env = lambda: GymEnv("CartPole-v1")
def set_up(runner):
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
MADE = {
    "README.md": ["runs/b/policy.safetensors"],
    "changing.md": ["runs/rnd/policy.safetensors"],
    "model-based.md": ["runs/pendulum/policy.safetensors"],
    "offline.md": ["runs/clone/policy.safetensors"],
    "runs.md": ["runs/cartpole/policy.safetensors", "runs/b/policy.safetensors"],
    "tutorial.md": ["runs/own/policy.safetensors", "curves.png", "policy.onnx"],
}


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if blocks_of(page)]


@pytest.mark.torch
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(tmp_path, page):
    given = GIVEN.get(page.name, {})
    blocks = [f"{given.get(i, '')}\n{block}" for i, block in enumerate([*blocks_of(page), ""])]
    run_briefly("".join(blocks), tmp_path)
    assert [file for file in MADE.get(page.name, []) if not (tmp_path / file).exists()] == []
