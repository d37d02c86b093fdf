import ctypes.util
import json
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import RescaleAction

from garage_lite import play
from garage_lite.algos import CEM
from garage_lite.core import ConfigError, StorageError
from garage_lite.envs import GymEnv, normalize
from garage_lite.experiment import LocalRunner, save_policy
from garage_lite.np.policies import CategoricalMLPPolicy, GaussianMLPPolicy
from garage_lite.sampler import LocalSampler
from garage_lite.spaces import Discrete

imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
Image = pytest.importorskip("PIL.Image")


@pytest.fixture
def run(tmp_path, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    save_policy(CategoricalMLPPolicy(GymEnv("CartPole-v1").spec), tmp_path / "policy.safetensors")
    (tmp_path / "config.json").write_text(
        json.dumps({"env": "CartPole-v1", "max_episode_length": 6})
    )
    return tmp_path


def test_a_gif_shows_the_episode_without_a_screen(run):
    assert play(run, run / "film.gif") == [6]
    with Image.open(run / "film.gif") as film:
        first = np.asarray(film.convert("RGB"))
        film.seek(film.n_frames - 1)
        assert first.shape == (400, 600, 3)
        assert (first != np.asarray(film.convert("RGB"))).any()


def test_an_mp4_has_every_frame(run):
    assert play(run, run / "film.mp4", n_episodes=2, max_steps=4) == [4, 4]
    assert imageio_ffmpeg.count_frames_and_secs(run / "film.mp4")[0] == 10


def test_what_cannot_be_played(run):
    with pytest.raises(ConfigError, match=r"\.gif or \.mp4"):
        play(run, run / "film.avi")
    with pytest.raises(ConfigError, match="The policy was built for"):
        play(run, run / "film.gif", env="Pendulum-v1")
    if sys.platform == "linux":
        with pytest.raises(ConfigError, match="no screen"):
            play(run)


def test_a_run_from_parts_plays_on_its_own_env(run):
    env = {"class": "GymEnv", "env_or_id": "CartPole-v1", "max_episode_length": 3}
    (run / "config.json").write_text(json.dumps({"sampler": {"env": env}}))
    assert play(run, run / "film.gif") == [3]


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs OSMesa")
def test_the_camera_follows_a_robot_from_its_side(run):
    save_policy(GaussianMLPPolicy(GymEnv("HalfCheetah-v5").spec), run / "policy.safetensors")
    options = ["--env", "HalfCheetah-v5", "--max-steps", "1", "--out", run / "film.gif"]
    # A new process, since MuJoCo chooses how to draw when it is imported.
    subprocess.run([sys.executable, "-m", "garage_lite", "play", run, *options], check=True)
    with Image.open(run / "film.gif") as film:
        sky = np.asarray(film.convert("L"))[10]
    assert sky.std() < 20  # The camera that stands still looks down on a chequered floor.


def halved_pendulum():
    return normalize(GymEnv("Pendulum-v1", max_episode_length=3), expected_action_scale=0.5)


def run_from_parts(folder, env):
    """CEM needs no framework."""
    sampler = LocalSampler(env, seed=0)
    is_discrete = isinstance(sampler.spec.action_space, Discrete)
    policy = (CategoricalMLPPolicy if is_discrete else GaussianMLPPolicy)(
        sampler.spec, hidden_sizes=(2,)
    )
    with LocalRunner(folder) as runner:
        runner.setup(CEM(sampler.spec, policy, population_size=4), sampler=sampler)
        runner.train(1, batch_size=3)
    return folder


@pytest.mark.parametrize("is_function", [False, True])
def test_a_run_from_parts_keeps_its_wrappers_or_names_them(tmp_path, is_function):
    run = run_from_parts(tmp_path, halved_pendulum if is_function else halved_pendulum())
    film = tmp_path / "film.gif"
    assert json.loads((run / "config.json").read_text())["env_wrapped_in"] == ["NormalizedEnv"]
    if is_function:
        with pytest.raises(StorageError, match=r"pickled code.*wrappers: NormalizedEnv"):
            play(run, film)
    with warnings.catch_warnings(action="error", category=UserWarning):
        returns = play(run, film, allow_pickle=is_function)
        assert play(run, film, env=halved_pendulum) == returns
    with pytest.warns(UserWarning, match="wrapped in NormalizedEnv"):
        play(
            run,
            film,
            env=lambda: RescaleAction(
                gymnasium.make("Pendulum-v1"), np.float32(-0.5), np.float32(0.5)
            ),
            max_steps=1,
        )


@pytest.mark.filterwarnings("ignore:The env has a mask")
def test_a_run_from_parts_gets_no_mask_that_it_did_not_have(tmp_path):
    run = run_from_parts(
        tmp_path,
        GymEnv("Taxi-v3" if "Taxi-v3" in gymnasium.registry else "Taxi-v4", max_episode_length=2),
    )
    assert len(play(run, tmp_path / "film.gif")) == 1
