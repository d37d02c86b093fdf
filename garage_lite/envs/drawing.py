"""Draws an env in a mode that is chosen at each call, and not when the env is made."""

import contextlib
import inspect
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from garage_lite.core import EnvError
from garage_lite.core.errors import import_extra, warn_caller
from garage_lite.envs import chain, screen


class _Clock(Protocol):
    def tick(self, fps: float, /) -> object: ...


def render_modes(env: object) -> list[str]:
    if modes := getattr(env, "render_modes", None):  # An env in garage's style.
        return list(modes)
    metadata = getattr(env, "metadata", {})
    return list(metadata.get("render_modes", metadata.get("render.modes", ())))


def frames_per_second(env: object) -> float:
    return float(getattr(env, "metadata", {}).get("render_fps") or 30)


class Drawing:
    """Draws an env, and holds pygame's objects in its place, because those cannot be copied.

    A copy or a pickle of a `Drawing` starts empty.

    Attributes:
        is_showing: Whether each step is to be shown.
    """

    def __init__(self) -> None:
        self.is_showing = False
        self._pygame_objects: dict[str, object] = {}
        self._clock: _Clock | None = None

    def render(self, env: object, mode: str) -> Any:
        if mode != "human":
            return self._render(env, mode)
        self.show(env)
        return None

    def show(self, env: object) -> None:
        """Show the present state in a window, or else warn and stop showing."""
        try:
            if not screen.has_screen():
                raise EnvError("There is no screen: render('rgb_array') gives pictures.")
            self._show(env)
        except Exception as error:  # Graphics libraries raise anything.
            self.is_showing = False
            warn_caller(f"The env cannot be shown, and runs on without a window. {error}")

    def start_showing(self, env: object, *, has_state: bool) -> None:
        """Show each step from now on. Before the first reset, `has_state` must be false."""
        self.is_showing = True
        if has_state or not screen.has_screen():
            self.show(env)

    def close(self) -> None:
        if self._clock is not None:
            import_extra("pygame", "video").display.quit()
        self.is_showing, self._pygame_objects, self._clock = False, {}, None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), ()

    def _show(self, env: Any) -> None:
        if getattr(env, "render_mode", None) == "human":
            env.render()
            return
        modes = render_modes(env)
        if "rgb_array" not in modes or ("human" in modes and takes_mode(env)):
            self._render(env, "human")
        else:  # Atari games and others open a window of their own only when they are made.
            self._show_picture(self._render(env, "rgb_array"), frames_per_second(env))

    def _render(self, env: Any, mode: str) -> Any:
        if takes_mode(env):
            return env.render(mode=mode)
        with self._in_mode(getattr(env, "unwrapped", env), mode):
            return env.render()

    @contextlib.contextmanager
    def _in_mode(self, base: Any, mode: str) -> Iterator[None]:
        """Set the env's mode for this scope only, since a "human" env draws at every step."""
        screen.allow_drawing_without_screen()
        usual, attributes = getattr(base, "render_mode", None), vars(base)
        base.render_mode = mode
        attributes.update(self._pygame_objects)
        if (renderer := attributes.get("mujoco_renderer")) is not None:
            _prepare_mujoco(renderer)
        try:
            yield
        finally:
            base.render_mode = usual
            self._pygame_objects = {k: v for k, v in attributes.items() if _is_of_pygame(v)}
            attributes.update(dict.fromkeys(self._pygame_objects))

    def _show_picture(self, picture: np.ndarray, fps: float) -> None:
        pygame = import_extra("pygame", "video")
        surface = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        window = pygame.display.get_surface()
        if window is None or window.get_size() != surface.get_size():
            pygame.display.init()
            window = pygame.display.set_mode(surface.get_size())
        self._clock = self._clock or pygame.time.Clock()
        window.blit(surface, (0, 0))
        pygame.event.pump()
        pygame.display.flip()
        self._clock.tick(fps)


def _prepare_mujoco(renderer: Any) -> None:
    """Make each copy of an env draw the same picture of the same state."""
    if renderer.viewer is not None:
        renderer.viewer.make_context_current()  # Another env may have drawn last.
        return
    # A copy of InvertedDoublePendulum-v5 has a number here, because of a bug in Gymnasium.
    camera = renderer.default_cam_config if isinstance(renderer.default_cam_config, dict) else {}
    # Left alone, the camera looks at wherever the body is in the first picture.
    renderer.default_cam_config = {"lookat": np.array(renderer.model.stat.center), **camera}


def takes_mode(env: object) -> bool:
    """Whether an env's `render` takes the mode, as in old gym."""
    methods = (getattr(type(layer), "render", None) for layer in chain.layers(env))
    return any(method and "mode" in inspect.signature(method).parameters for method in methods)


def _is_of_pygame(value: object) -> bool:
    """Whether a value is one of pygame's objects, or a list of them."""
    first = value[0] if isinstance(value, list) and value else value
    return type(first).__module__.startswith("pygame")
