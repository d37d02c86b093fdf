import os

import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv, copy_env
from garage_lite.recipes import EnvMaker
from tests.envs.families.futures import check_state_continues, future
from tests.envs.families.killing import check_killed_run_resumes, command
from tests.envs.helpers import make

pytestmark = pytest.mark.families

CARTPOLE = "dm_control/cartpole-swingup-v0"
SMALL_PIXELS = {"obs_type": "pixels", "size": 36}


def maker(**env_kwargs):
    return EnvMaker(CARTPOLE, env_kwargs=env_kwargs)


@pytest.fixture(autouse=True)
def _imported():
    """By its id, so that a renderer is chosen before a test imports Shimmy."""
    GymEnv(CARTPOLE)


@pytest.fixture
def _renderer():
    if os.environ.get("MUJOCO_GL") == "off":
        pytest.skip("needs EGL or OSMesa")


def test_a_killed_run_resumes(tmp_path):
    settings = {"batch_size": 40, "min_buffer_size": 20, "minibatch_size": 8}
    check_killed_run_resumes(tmp_path, "sac", CARTPOLE, steps=120, **settings)


@pytest.mark.usefixtures("_renderer")
def test_a_killed_run_on_pixels_resumes(tmp_path):
    settings = {"n_envs": 1, "batch_size": 4, "minibatch_size": 4, "max_episode_length": 6}
    check_killed_run_resumes(
        tmp_path, "ppo", CARTPOLE, steps=12, env_kwargs=SMALL_PIXELS, update_epochs=1, **settings
    )


@pytest.mark.parametrize(
    "source",
    [
        "dm_control/finger-turn_easy-v0",  # It has contacts, and each reset changes its model.
        "dm_control/reach_site_features-v0",
        lambda: make("dm_control/hopper-hop-v0"),
    ],
)
def test_a_state_continues(source):
    check_state_continues(source)


def test_a_copy_keeps_a_changed_model():
    env = make(CARTPOLE)
    env.unwrapped.physics.model.body_mass[1] = 7
    envs = GymEnv(env), GymEnv(copy_env(env))
    assert envs[1].unwrapped.physics.model.body_mass[1] == 7
    for each in envs:
        each.reset(seed=1)
    np.testing.assert_equal(*(future(each, 3) for each in envs))


def test_states_are_shimmys_own():
    assert GymEnv(CARTPOLE).observation_space == GymEnv(make(CARTPOLE)).observation_space


def test_a_repeated_action_adds_up_its_rewards_until_the_timeout():
    short = {"task_kwargs": {"time_limit": 0.05}}
    single, repeating = GymEnv(maker(**short)), GymEnv(maker(action_repeat=3, **short))
    for env in (single, repeating):
        env.reset(seed=1)
    rewards = [single.step([1.0]).reward for _ in range(5)]
    steps = [repeating.step([1.0]) for _ in range(2)]
    assert [step.reward for step in steps] == [sum(rewards[:3]), sum(rewards[3:])]
    assert [(step.timeout, step.terminal) for step in steps] == [(False, False), (True, False)]


@pytest.mark.usefixtures("_renderer")
def test_pixels_are_three_frames_and_the_limit_counts_the_agents_steps():
    env = GymEnv(EnvMaker(CARTPOLE, env_kwargs=SMALL_PIXELS, max_episode_length=3))
    env.reset(seed=1)
    steps = [env.step([1.0]) for _ in range(3)]
    assert [step.timeout for step in steps] == [False, False, True]
    assert env.unwrapped.physics.time() == pytest.approx(0.06)
    frames = steps[-1].observation
    assert frames.shape == (36, 36, 9)
    np.testing.assert_equal(frames[..., :3], steps[0].observation[..., 6:])
    assert (frames[..., :3] != frames[..., 6:]).any()


@pytest.mark.parametrize(
    ("env_kwargs", "message"),
    [
        ({"size": 64}, "size needs obs_type='pixels'"),
        ({"obs_type": "state"}, "Did you mean 'states'"),
        ({"action_repeat": 0}, "action_repeat must be"),
    ],
)
def test_bad_arguments_are_refused(env_kwargs, message):
    with pytest.raises(ConfigError, match=message):
        GymEnv(maker(**env_kwargs))


@pytest.mark.usefixtures("_renderer")
@pytest.mark.parametrize("camera_id", [9, "rear"])
def test_an_unknown_camera_is_refused(camera_id):
    with pytest.raises(ConfigError, match="cannot be drawn"):
        GymEnv(maker(obs_type="pixels", camera_id=camera_id))


def test_pixels_without_a_renderer_name_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "off")
    arguments = "train", "ppo", CARTPOLE, "--set", "env_kwargs={'obs_type': 'pixels'}"
    assert "libosmesa6" in command(tmp_path, *arguments, returncode=1).stderr
