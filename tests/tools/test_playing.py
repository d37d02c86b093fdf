import ctypes.util
import json
import subprocess
import sys

import numpy as np
import pytest

from garage_lite import play
from garage_lite.core import ConfigError
from garage_lite.envs import GymEnv
from garage_lite.experiment import save_policy
from garage_lite.np.policies import CategoricalMLPPolicy, GaussianMLPPolicy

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
