import subprocess
import sys

import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from tests.envs.helpers import require


def run(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("env_id", "message"),
    [
        ("CartPol-v1", "Did you mean 'CartPole-v1'"),
        ("cartpole v1", "Did you mean 'CartPole-v1'"),
        ("Pendulum-v7", "Did you mean 'Pendulum-v1'"),
        ("Pendulum-v0", "retired: use 'Pendulum-v1'"),
        ("Hopper-v3", "retired: use 'Hopper-v5'"),
        ("no_such_module:Thing-v0", "Cannot import 'no_such_module'"),
    ],
)
def test_a_bad_id_names_the_fix(env_id, message):
    with pytest.raises(ConfigError, match=message):
        GymEnv(env_id)


def test_an_id_without_a_version_is_the_newest():
    assert GymEnv("CartPole").spec.max_episode_length == 500


def test_an_id_may_name_the_module_that_registers_it(tmp_path, monkeypatch):
    (tmp_path / "my_tasks.py").write_text(
        "import gymnasium\n"
        "gymnasium.register('MyWalk-v0', 'tests.envs.helpers:Walk', max_episode_steps=9)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert GymEnv("my_tasks:MyWalk-v0").spec.max_episode_length == 9


def test_simulators_load_only_on_demand_and_missing_ones_name_their_extra():
    output = run("""
import sys
from garage_lite.core import MissingExtraError
before = set(sys.modules)  # akro imports gym, which may import cv2.
from garage_lite.envs import GymEnv, wrappers
assert not wrappers.is_atari("CartPole-v1")
heavy = ["cv2", "ale_py", "mujoco", "Box2D"]
assert not set(heavy) & (sys.modules.keys() - before)
sys.modules.update(dict.fromkeys(heavy))
from garage_lite.testing import DummyDiscretePixelEnv
resized = lambda: wrappers.Resize(DummyDiscretePixelEnv(), 8, 8)
for env in ["Hopper-v5", "LunarLander-v3", "ALE/Pong-v5", "PongNoFrameskip-v4", resized]:
    try:
        GymEnv(env)
    except MissingExtraError as error:
        print(str(error).rpartition("garage-lite")[2])
""")
    assert output.split() == ["[mujoco]).", "[box2d]).", *["[atari])."] * 3]


@pytest.mark.parametrize("env_id", ["HalfCheetah-v5", "ALE/Breakout-v5"])
def test_making_an_env_prints_and_leaves_nothing(env_id, tmp_path):
    assert run(f"from garage_lite.envs import GymEnv; GymEnv({require(env_id)!r}).reset()") == ""
    assert not list(tmp_path.iterdir())
