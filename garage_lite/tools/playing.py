"""Shows a run's policy at work."""

import collections
import contextlib
import ctypes.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, EnvError
from garage_lite.core.errors import missing_extra
from garage_lite.core.settings import Count, check
from garage_lite.envs import registry
from garage_lite.envs.film import write_film
from garage_lite.envs.wrappers.atari import is_atari, make_atari
from garage_lite.experiment import load_policy
from garage_lite.experiment.description import described_env
from garage_lite.experiment.files.policy_file import lightest_backend
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes.environment import open_env
from garage_lite.sampler.evaluation import check_policy_fits

_ATARI_FRAMES_PER_STEP = 4


def play(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    env: Any = None,
    n_episodes: int = 1,
    max_steps: int = 2000,
    deterministic: bool = True,
    seed: int = 0,
    best: bool = False,
    allow_pickle: bool = False,
) -> list[float]:
    """Play into a .gif or .mp4 file, or in a window. Returns the episodes' returns.

    Args:
        env: An id, or an env that was made with the fitting `render_mode`. By default the run's.
        max_steps: Each episode is cut off after so many.
    """
    check("n_episodes", n_episodes, Count), check("max_steps", max_steps, Count)
    policy = load_policy(
        run, lightest_backend(run, best=best), best=best, allow_pickle=allow_pickle
    )
    if out is None and not _has_screen():
        raise ConfigError("There is no screen for a window: write a film, with --out film.gif.")
    limit = None
    if env is None:
        config = RunFolder(Path(run) if Path(run).is_dir() else Path(run).parent).read_config()
        env, limit = described_env(config)
        if env is None:
            raise ConfigError(f"The env of {run} has no id: name one with --env, or pass an env.")
    made = (
        _make(env, "human" if out is None else "rgb_array", limit) if isinstance(env, str) else env
    )
    opened, returns = open_env(made).source, []
    check_policy_fits(policy, opened.spec)

    def frames() -> Iterator[Any]:
        for episode in range(n_episodes):
            observation, _ = opened.reset(seed=seed + episode)
            policy.reset()
            returns.append(0.0)
            for _ in range(max_steps):
                yield out and _picture(opened)
                step = opened.step(policy.get_action(observation, deterministic=deterministic)[0])
                observation, returns[-1] = step.observation, returns[-1] + step.reward
                if step.last:
                    break
            yield out and _picture(opened)

    with contextlib.closing(opened) if made is not env else contextlib.nullcontext():
        if out is None:
            collections.deque(frames(), maxlen=0)
        else:
            fps = getattr(opened, "metadata", {}).get("render_fps", 30)
            write_film(Path(out), frames(), 60 / _ATARI_FRAMES_PER_STEP if is_atari(env) else fps)
    return returns


def _has_screen() -> bool:
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def _make(env_id: str, mode: str, limit: int | None) -> Any:
    if not _has_screen():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        for library in ("OSMesa", "EGL"):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", library.lower())
    if is_atari(env_id):
        return make_atari(env_id, episodic_life=False, clip_reward=False, render_mode=mode)
    try:
        env = registry.make(env_id, render_mode=mode, max_episode_steps=limit)
    except TypeError as error:
        raise ConfigError(f"{env_id} cannot be drawn: {error}.") from None
    if renderer := getattr(env.unwrapped, "mujoco_renderer", None):
        # Gymnasium's own choice stands still, and the robot runs out of the picture.
        with contextlib.suppress(KeyError):
            renderer.camera_id = renderer.model.camera("track").id
    return env


def _picture(env: Any) -> np.ndarray:
    try:
        frame = env.render()
    except gymnasium.error.DependencyNotInstalled:
        raise missing_extra("pygame", "video") from None
    except Exception as error:  # Graphics libraries raise anything.
        hint = "It needs a render() that gives an RGB array."
        if hasattr(env.unwrapped, "mujoco_renderer"):
            hint = "Without a screen, MuJoCo needs OSMesa (Debian's libosmesa6) or EGL."
        raise EnvError(f"The env cannot be drawn: {error}. {hint}") from error
    if np.ndim(frame) != 3:
        raise EnvError("The env's render() gives no picture: make it with render_mode='rgb_array'.")
    return np.asarray(frame, np.uint8)
