"""Whether there is a screen, and how to draw without one."""

import ctypes.util
import os
import sys


def has_screen() -> bool:
    return sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())


def allow_drawing_without_screen() -> None:
    """If there is no screen, point pygame and MuJoCo at drivers that need none."""
    if has_screen():
        return
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    for library in ("OSMesa", "EGL"):
        if ctypes.util.find_library(library):
            os.environ.setdefault("MUJOCO_GL", library.lower())
