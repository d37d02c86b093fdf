"""Draws the env that is being played, whether or not it was made to be drawn."""

import collections
import contextlib
from typing import Any

import gymnasium
import numpy as np

from garage_lite.core import EnvError
from garage_lite.core.errors import missing_extra
from garage_lite.envs import GymEnv
from garage_lite.envs.drawing import Drawing, takes_mode
from garage_lite.envs.tasks.multi_task import find_tasks


class Viewer:
    def __init__(self, env: GymEnv, *, has_window: bool) -> None:
        self._env, self._has_window = env, has_window
        self._drawings: dict[int, Drawing] = collections.defaultdict(Drawing)  # One for each task.
        if renderer := getattr(env.unwrapped, "mujoco_renderer", None):
            # Gymnasium's own choice stands still, and the robot runs out of the picture.
            with contextlib.suppress(KeyError):
                renderer.camera_id = renderer.model.camera("track").id

    def draw(self) -> Any:
        """The picture of the present state, or None if that goes to a window."""
        tasks = find_tasks(self._env)
        env = self._env if tasks is None else tasks._env(tasks._running)
        drawing, mode = self._drawings[id(env)], getattr(env, "render_mode", None)
        if not self._has_window:
            is_ready = mode == "rgb_array" and not takes_mode(env)
            return _picture(env, None if is_ready else drawing)
        if mode != "human":  # In that mode, it draws itself as it steps.
            drawing.show(env)
        return None

    def close(self) -> None:
        for drawing in self._drawings.values():
            drawing.close()


def _picture(env: GymEnv, drawing: Drawing | None) -> np.ndarray:
    try:
        frame = env.render() if drawing is None else drawing.render(env, "rgb_array")
    except gymnasium.error.DependencyNotInstalled:
        raise missing_extra("pygame", "video") from None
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
