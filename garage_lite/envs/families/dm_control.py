"""The DeepMind Control Suite and dm_control's other tasks, through Shimmy."""

import contextlib
import ctypes.util
import importlib
import logging
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, configurable
from garage_lite.core.errors import import_extra
from garage_lite.core.protocols import Action, Info, Observation
from garage_lite.core.settings import Count, ImageSide, check
from garage_lite.envs.families.family import Family, check_choice
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.screen import has_screen
from garage_lite.envs.wrappers.base import Wrapper
from garage_lite.envs.wrappers.frames import StackFrames

# As in DrQ-v2 (Yarats et al. 2021).
_PIXEL_DEFAULTS = {"size": 84, "n_frames": 3, "camera_id": 0}
_PIXEL_ACTION_REPEAT = 2
_RENDERER_FIX = (
    "Without a screen it needs EGL (Debian's libegl1 and libgl1-mesa-dri, or a GPU's driver) or "
    "OSMesa (libosmesa6). Install one, and leave MUJOCO_GL unset. A program that imports "
    "dm_control or shimmy itself must set MUJOCO_GL to egl or osmesa before it does."
)


class DMControl(Family):
    name = "dm_control"
    extra = "dm-control"
    packages = ("dm_control", "shimmy")
    prefixes = ("dm_control/",)

    def register(self) -> None:
        import_extra("dm_control", self.extra)
        _choose_renderer()
        try:
            importlib.import_module("dm_control.mujoco")
        except Exception as error:  # Graphics libraries raise anything.
            if "MUJOCO_GL" not in os.environ or isinstance(error, ModuleNotFoundError):
                raise
            raise _cannot_render(error) from error
        super().register()

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        obs_type = arguments.pop("obs_type", "states")
        check_choice("obs_type", obs_type, ("states", "pixels"))
        has_pixels = obs_type == "pixels"
        camera = {name: arguments.pop(name) for name in _PIXEL_DEFAULTS if name in arguments}
        if camera and not has_pixels:
            raise ConfigError(f"{next(iter(camera))} needs obs_type='pixels' in env_kwargs.")
        repeat = arguments.pop("action_repeat", _PIXEL_ACTION_REPEAT if has_pixels else 1)
        repeat = check("action_repeat", repeat, Count)
        if (arguments.get("max_episode_steps") or 0) > 0:
            arguments["max_episode_steps"] *= repeat

        with _hiding_deprecations():
            env = make_registered(**arguments)
        if arguments.get("render_mode") is not None:
            _prepare_for_films(env.unwrapped, repeat)
        if repeat > 1:
            env = RepeatAction(env, repeat=repeat)
        if has_pixels:
            camera = {**_PIXEL_DEFAULTS, **camera}
            n_frames = camera.pop("n_frames")
            env = StackFrames(ObserveCamera(env, **camera), n_frames)
        return env

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, object]) -> list[str]:
        """Each table's name includes `obs_type`, since settings for states do not suit pixels."""
        task = env_id.rpartition(":")[2].removesuffix("-v0")
        obs_type = (
            "pixels" if env_id.endswith("_vision-v0") else env_kwargs.get("obs_type", "states")
        )
        return [f"{self.name}:{obs_type}", f"{task}:{obs_type}"]


@configurable
class RepeatAction(Wrapper):
    """Takes each action `repeat` times, and adds up the rewards."""

    repeat: Count

    def _set_up(self) -> None:
        if self._steps_per_episode is not None:
            self._steps_per_episode = math.ceil(self._steps_per_episode / self.repeat)

    def _step(self, action: Action) -> StepValues:
        total = 0.0
        for _ in range(self.repeat):
            observation, reward, terminal, timeout, info = self._step_inner(action)
            total += reward
            if terminal or timeout:
                break
        return observation, total, terminal, timeout, info


@configurable
class ObserveCamera(Wrapper):
    """Replaces the observations of a dm_control env by square pictures from one of its cameras."""

    size: ImageSide
    camera_id: int | str

    def _set_up(self) -> None:
        _check_renderer(self.unwrapped.physics)
        try:
            self._picture()
        except (ValueError, import_extra("dm_control.mujoco", "dm-control").wrapper.Error) as error:
            raise ConfigError(
                f"camera_id={self.camera_id!r} with size={self.size} cannot be drawn: {error}"
            ) from error
        self.observation_space = spaces.Image((self.size, self.size, 3), image_format="NHWC")

    def _reset(self, seed: int | None, options: Info | None) -> tuple[Observation, Info]:
        _, info = self._reset_inner(seed, options)
        return self._picture(), info

    def _step(self, action: Action) -> StepValues:
        _, reward, terminal, timeout, info = self._step_inner(action)
        return self._picture(), reward, terminal, timeout, info

    def _picture(self) -> np.ndarray:
        return self.unwrapped.physics.render(self.size, self.size, self.camera_id)


def _prepare_for_films(adapter: Any, action_repeat: int) -> None:
    """Correct Shimmy's frame rate, and use a camera that follows the body."""
    if adapter.render_mode != "human":
        _check_renderer(adapter.physics)
    if adapter.render_mode == "rgb_array" and adapter.physics.model.ncam:
        adapter.render_kwargs = {"camera_id": 0, **adapter.render_kwargs}
    adapter.metadata = {**adapter.metadata, "render_fps": 1 / (adapter.dt * action_repeat)}


@contextlib.contextmanager
def _hiding_deprecations() -> Iterator[None]:
    """Hide deprecation notices about dm_control's model files, which users cannot change."""

    def is_shown(record: logging.LogRecord) -> bool:
        return "deprecated" not in record.getMessage()

    logging.getLogger("absl").addFilter(is_shown)
    try:
        yield
    finally:
        logging.getLogger("absl").removeFilter(is_shown)


def _choose_renderer() -> None:
    """Set MUJOCO_GL if there is no screen, where dm_control would still choose GLFW.

    Worker processes inherit the choice.
    """
    if not (has_screen() or "MUJOCO_GL" in os.environ or "dm_control._render" in sys.modules):
        working = (name.lower() for name in ("EGL", "OSMesa") if _starts(name))
        os.environ["MUJOCO_GL"] = next(working, "off")


def _starts(library: str) -> bool:
    """Whether dm_control can load this graphics library.

    It is tried in another process, since a failed import here would rule out the next library.
    """
    if not ctypes.util.find_library(library):
        return False
    trial = [sys.executable, "-P", "-c", "import dm_control._render"]
    environment = {**os.environ, "MUJOCO_GL": library.lower()}
    return subprocess.run(trial, env=environment, capture_output=True, check=False).returncode == 0


def _check_renderer(physics: Any) -> None:
    try:
        _ = physics.contexts
    except Exception as error:  # Graphics libraries raise anything.
        raise _cannot_render(error) from error


def _cannot_render(error: Exception) -> ConfigError:
    chosen = f" with MUJOCO_GL={os.environ['MUJOCO_GL']}" if "MUJOCO_GL" in os.environ else ""
    return ConfigError(f"dm_control cannot render{chosen} ({error!r}). {_RENDERER_FIX}")
