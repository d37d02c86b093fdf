"""Shows a run's policy at work."""

import collections
import contextlib
import ctypes.util
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import ConfigError, EnvError
from garage_lite.core.errors import missing_extra
from garage_lite.core.settings import Count, check
from garage_lite.envs import GymEnv, TaskDistribution
from garage_lite.envs.film import write_film
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.envs.statistics import freeze_statistics
from garage_lite.envs.wrappers.atari import is_atari
from garage_lite.experiment import load_policy, stored_statistics
from garage_lite.experiment.files.policy_file import lightest_backend
from garage_lite.recipes import signatures
from garage_lite.recipes.env_names import find_function
from garage_lite.recipes.environment import open_env
from garage_lite.recipes.stored_env import env_arguments, folder_of
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.evaluation import check_policy_fits

_ATARI_FRAMES_PER_STEP = 4


def play(
    run: str | os.PathLike[str],
    out: str | os.PathLike[str] | None = None,
    *,
    env: Any = None,
    env_kwargs: Mapping[str, Any] | None = None,
    env_wrappers: Sequence[Any] | None = None,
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
        env_kwargs: They go over the run's, which apply only to its own env.
        env_wrappers: In place of the run's, which also wrap another env that is given by name.
        allow_pickle: Needed for a policy with code of its own, and for a run that names code.
        max_steps: Each episode is cut off after so many.
    """
    check("n_episodes", n_episodes, Count), check("max_steps", max_steps, Count)
    policy = load_policy(
        run, lightest_backend(run, best=best), best=best, allow_pickle=allow_pickle
    )
    if out is None and not _has_screen():
        raise ConfigError("There is no screen for a window: write a film, with --out film.gif.")
    arguments = env_arguments(folder_of(run), env, env_kwargs, env_wrappers, allow_pickle)
    opened, returns = _open(arguments, "human" if out is None else "rgb_array"), []
    check_policy_fits(policy, opened.spec)
    freeze_statistics(opened, stored_statistics(run, best=best))

    def frames() -> Iterator[Any]:
        for episode in range(n_episodes):
            observation, _ = opened.reset(seed=seed + episode)
            policy.reset()
            returns.append(0.0)
            for _ in range(max_steps):
                yield out and _picture(opened)
                step = opened.step(policy.get_action(observation, deterministic=deterministic)[0])
                observation = step.observation
                returns[-1] = step.env_info.get(RAW_RETURN, returns[-1] + step.reward)
                if step.last:
                    break
            yield out and _picture(opened)

    with contextlib.closing(opened) if is_recipe(arguments["env"]) else contextlib.nullcontext():
        if out is None:
            collections.deque(frames(), maxlen=0)
        else:
            fps = getattr(opened, "metadata", {}).get("render_fps", 30)
            fps = 60 / _ATARI_FRAMES_PER_STEP if is_atari(arguments["env"]) else fps
            write_film(Path(out), frames(), fps)
    return returns


def _has_screen() -> bool:
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def _open(arguments: dict[str, Any], mode: str) -> GymEnv:
    """The env that `open_env` gives for these arguments, made to be drawn."""
    if not _has_screen():
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        for library in ("OSMesa", "EGL"):
            if ctypes.util.find_library(library):
                os.environ.setdefault("MUJOCO_GL", library.lower())
    named, kwargs = arguments["env"], arguments["env_kwargs"]
    if isinstance(named, str) and _takes_render_mode(named):
        kwargs = {**kwargs, "render_mode": mode}
    if is_atari(named):
        kwargs = {**kwargs, "episodic_life": False, "clip_reward": False}
    env = open_env(**{**arguments, "env_kwargs": kwargs, "vectorized": False}).source
    if isinstance(env, TaskDistribution):
        task = (env.test_tasks or env.sample(1))[0]
        env.close()
        env = env.env
        env.set_task(task)
    if not isinstance(env, GymEnv):
        raise ConfigError("A vector env cannot be played: name one of its envs with --env.")
    if renderer := getattr(env.unwrapped, "mujoco_renderer", None):
        # Gymnasium's own choice stands still, and the robot runs out of the picture.
        with contextlib.suppress(KeyError):
            renderer.camera_id = renderer.model.camera("track").id
    return env


def _takes_render_mode(env: str) -> bool:
    """A function that does not may have chosen the mode itself."""
    if (function := find_function(env)) is None:
        return True
    named = signatures.keyword_defaults(function)
    return "render_mode" in named or signatures.takes_any_keyword(function)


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
