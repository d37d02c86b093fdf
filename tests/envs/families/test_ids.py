"""Which family an id is of, and what is said if its package is missing. None is needed."""

import subprocess
import sys

import gymnasium
import pytest

from garage_lite.envs import GymEnv

EXTRAS = {
    "dm_control/cartpole-swingup-v0": "dm-control",
    "shimmy:dm_control/cartpole-swingup-v0": "dm-control",
    "MiniGrid-DoorKey-5x5-v0": "minigrid",
    "minigrid:MiniGrid-DoorKey-5x5-v0": "minigrid",
    "BabyAI-GoToLocal-v0": "minigrid",
    "highway-fast-v0": "highway",
    "highway_env:merge-v0": "highway",
    "parking-v0": "highway",
    "roundabout": "highway",
}


def test_a_missing_package_names_its_extra():
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["dm_control", "shimmy", "minigrid", "highway_env"]))
from garage_lite.core import MissingExtraError
from garage_lite.envs import GymEnv
for env_id in {list(EXTRAS)}:
    try:
        GymEnv(env_id)
    except MissingExtraError as error:
        print(str(error).rpartition("garage-lite")[2])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.split() == [f"[{extra}])." for extra in EXTRAS.values()], result.stderr


@pytest.mark.parametrize("name", ["FetchBall", "MiniGrid-Mine", "merge-sort", "dm_control/mine"])
@pytest.mark.parametrize("version", ["-v0", ""])
def test_a_users_id_that_begins_like_a_familys_is_left_alone(name, version, monkeypatch):
    spec = gymnasium.envs.registration.EnvSpec(
        f"{name}-v0", "tests.envs.helpers:Counter", kwargs={"length": 2}
    )
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = GymEnv(name + version)
    assert env.env is env.unwrapped
    env.reset()
    assert env.step(0).env_info == {"n": 1}


@pytest.mark.families
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("dm_control/cartpole-swing-v0", "dm_control/cartpole-swingup-v0"),
        ("MiniGrid-Doorkey-5x5-v0", "MiniGrid-DoorKey-5x5-v0"),
        ("highway-fats-v0", "highway-fast-v0"),
    ],
)
def test_a_misspelt_id_names_the_nearest(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'"):
        GymEnv(typed)
