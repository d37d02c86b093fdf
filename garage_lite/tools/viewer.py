"""Draws the env that is being played, whether or not it was made to be drawn."""

import collections
import contextlib

import gymnasium
import numpy as np

from garage_lite.core import EnvError
from garage_lite.core.errors import missing_extra
from garage_lite.envs import GymEnv
from garage_lite.envs.drawing import Drawing, takes_mode
from garage_lite.envs.tasks.multi_task import find_tasks


class Viewer:
    def __init__(self, env: GymEnv) -> None:
        self._env = env
        self._drawings: dict[int, Drawing] = collections.defaultdict(Drawing)  # One for each task.
        if renderer := getattr(env.unwrapped, "mujoco_renderer", None):
            # Gymnasium's default camera stands still, so the robot would run out of the picture.
            with contextlib.suppress(KeyError):
                renderer.camera_id = renderer.model.camera("track").id

    def picture(self) -> np.ndarray:
        """The present state as an RGB array."""
        env = self._running_env()
        is_ready = _render_mode(env) == "rgb_array" and not takes_mode(env)
        return _picture(env, None if is_ready else self._drawings[id(env)])

    def show_in_window(self) -> None:
        env = self._running_env()
        if _render_mode(env) != "human":  # In that mode, the env draws itself as it steps.
            self._drawings[id(env)].show(env)

    def close(self) -> None:
        for drawing in self._drawings.values():
            drawing.close()

    def _running_env(self) -> GymEnv:
        """The env itself, or the env of a `MultiTaskEnv`'s current task."""
        tasks = find_tasks(self._env)
        return self._env if tasks is None else tasks._env(tasks._running)


def _render_mode(env: GymEnv) -> str | None:
    """Envs of old gym and of garage have none."""
    return getattr(env, "render_mode", None)


def _picture(env: GymEnv, drawing: Drawing | None) -> np.ndarray:
    try:
        frame = env.render() if drawing is None else drawing.render(env, "rgb_array")
    except gymnasium.error.DependencyNotInstalled as error:
        if "pygame" in str(error).lower():  # Gymnasium names the package only in the message.
            raise missing_extra("pygame", "video") from None
        raise EnvError(f"The env cannot be drawn: {error}") from error
    except Exception as error:  # Graphics libraries raise anything.
        hint = "It needs a render() that gives an RGB array."
        if hasattr(env.unwrapped, "mujoco_renderer"):
            hint = "Without a screen, MuJoCo needs OSMesa (Debian's libosmesa6) or EGL."
        raise EnvError(f"The env cannot be drawn: {error}. {hint}") from error
    if np.ndim(frame) != 3:
        raise EnvError(
            "The env's render() gives no picture. It must give an RGB array in the mode "
            "'rgb_array', as when it is made with render_mode='rgb_array'."
        )
    return np.asarray(frame, np.uint8)
