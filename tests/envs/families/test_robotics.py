import json
import pickle

import gymnasium
import pytest
from numpy.testing import assert_array_equal

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from tests.envs.families.continuing import assert_continues
from tests.envs.families.killing import check_killed_run_resumes

pytestmark = pytest.mark.robots

BRIEF = {"hidden_sizes": [8], "min_buffer_size": 8, "minibatch_size": 8, "gradient_steps": 1}


@pytest.mark.parametrize(
    "env_id",
    [
        "FetchPush-v4",
        "HandManipulateBlock_BooleanTouchSensors-v1",
        "PointMaze_UMaze-v3",
        "AntMaze_UMaze-v5",
        "AdroitHandDoor-v1",
        "FrankaKitchen-v1",
    ],
)
def test_an_env_continues_in_mid_episode_from_a_small_state(env_id):
    assert len(pickle.dumps(assert_continues(lambda: env_id))) < 2_000_000


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("env_id", ["FetchReach-v4", "PointMaze_UMaze-v3"])
def test_an_env_from_gymnasium_continues(env_id):
    assert_continues(lambda: gymnasium.make(f"gymnasium_robotics:{env_id}"))


def test_a_large_array_of_the_model_comes_back_whether_it_was_changed_or_not():
    env, twin = GymEnv("FetchReach-v4"), GymEnv("FetchReach-v4")
    vertices = env.model.mesh_vert.copy()
    before = env.get_state()
    env.model.mesh_vert[0] += 1
    twin.set_state(env.get_state())
    assert_array_equal(twin.model.mesh_vert[0], vertices[0] + 1)
    twin.set_state(before)
    assert_array_equal(twin.model.mesh_vert, vertices)


def test_a_resumed_maze_takes_todays_argument_of_its_robot(tmp_path):
    weights = [0.5]

    def make():
        return gymnasium.make("gymnasium_robotics:AntMaze_UMaze-v5", ctrl_cost_weight=weights[0])

    config = {**BRIEF, "batch_size": 4, "eval_episodes": 0}
    options = {"steps": 4, "out": tmp_path, "console": False, "config": config}
    garage_lite.train("sac", make, **options)
    weights[0] = 0.25
    runner = garage_lite.recipes.prepare("sac", make, **{**options, "out": None}).runner
    with pytest.warns(UserWarning, match="ctrl_cost_weight"):
        runner.restore(tmp_path)
    assert runner.sampler.get_attr("ant_env")[0]._ctrl_cost_weight == 0.25
    runner.close()


def test_a_misspelt_id_names_the_nearest():
    with pytest.raises(ConfigError, match="FetchReach-v4"):
        GymEnv("FetchRaech-v4")


def test_a_mujoco_on_which_fetch_fails_names_the_fix(monkeypatch):
    monkeypatch.setattr("mujoco.__version__", "4.2.0")
    # There a joint's type equals none of the constants.
    monkeypatch.setattr("mujoco.mjtJoint", type("Joints", (), dict.fromkeys(_JOINTS)))
    with pytest.raises(ConfigError, match=r'MuJoCo 4.2.0.*pip install "mujoco<4"'):
        GymEnv("FetchReach-v4")


_JOINTS = ("mjJNT_FREE", "mjJNT_BALL", "mjJNT_HINGE", "mjJNT_SLIDE")


@pytest.mark.parametrize(
    ("env_id", "has_her"), [("PointMaze_UMaze-v3", True), ("FrankaKitchen-v1", False)]
)
def test_hindsight_is_on_where_goals_can_be_replaced(env_id, has_her, tmp_path):
    config = {**BRIEF, "batch_size": 10, "eval_episodes": 0}
    runner = garage_lite.train("sac", env_id, steps=10, out=tmp_path, console=False, config=config)
    assert (runner.algo.her is not None) == has_her


def test_a_killed_run_resumes(tmp_path):
    settings = {**BRIEF, "batch_size": 40}
    printed = check_killed_run_resumes(tmp_path, "sac", "FetchReach-v4", steps=120, **settings)
    assert "success" in json.dumps(printed)
