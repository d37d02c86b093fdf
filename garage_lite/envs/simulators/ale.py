"""The Arcade Learning Environment.

Its own snapshots lack the screen, and the previous action, which sticky actions repeat. Replaying
the last few hundred frames brings back both.
"""

import collections
from typing import Any, TypeAlias

from garage_lite.core import StateError
from garage_lite.core.errors import import_extra
from garage_lite.envs import chain
from garage_lite.envs.simulators.base import Simulator, is_instance

# Only the generator decides which frames repeat the previous action. A replay that starts with the
# wrong previous action therefore ends with the right one, unless all of this many frames repeat.
_FRAMES_PER_CHECKPOINT = 256

#: The arguments of one call of `act`: the emulator's action and the paddle's strength.
_Move: TypeAlias = tuple[object, float]


class _Recorder:
    """Stands in for an `ALEInterface`, and keeps two checkpoints with the actions since each."""

    def __init__(self, ale: Any) -> None:
        self.interface = ale
        self.segments: collections.deque[tuple[object, list[_Move]]] = collections.deque(maxlen=2)
        self._start_over(from_reset=ale.getEpisodeFrameNumber() == 0)

    def __getattr__(self, name: str) -> Any:
        if name == "interface" or name.startswith("_"):
            raise AttributeError(name)
        vars(self)[name] = method = getattr(self.interface, name)
        return method

    def act(self, action: object, paddle_strength: float = 1.0) -> int:
        if len(self._actions) == _FRAMES_PER_CHECKPOINT:
            self._add_checkpoint()
        self._actions.append((action, paddle_strength))
        return self.interface.act(action, paddle_strength)

    def reset_game(self) -> None:
        self.interface.reset_game()
        self._start_over(from_reset=True)

    def restoreState(self, state: object) -> None:
        self.interface.restoreState(state)
        self._start_over(from_reset=False)

    def replay(self, checkpoint: object, actions: list[_Move], final: object) -> None:
        self.interface.reset_game()  # Clears the previous action.
        self.interface.restoreState(checkpoint)
        self._start_over(from_reset=True)
        for action in actions:
            self.act(*action)
        self.interface.restoreState(final)

    def _start_over(self, *, from_reset: bool) -> None:
        self.from_reset = from_reset
        self.segments.clear()
        self._add_checkpoint()

    def _add_checkpoint(self) -> None:
        self._actions: list[_Move] = []
        self.segments.append((self.interface.cloneState(include_rng=True), self._actions))


class Ale(Simulator):
    @staticmethod
    def runs(env: object) -> bool:
        ale = chain.attributes(env).get("ale")
        return isinstance(ale, _Recorder) or is_instance(ale, "ale_py", "ALEInterface")

    def native_attributes(self) -> list[str]:
        return ["ale"]

    def start_recording(self) -> None:
        if not isinstance(self.env.ale, _Recorder):
            self.env.ale = _Recorder(self.env.ale)

    def capture(self, *, episode: bool) -> tuple[object, list[_Move], object] | None:
        if not episode:
            return None
        ale = self.env.ale
        is_sticky = ale.getFloat("repeat_action_probability") > 0
        if is_sticky and not ale.from_reset and len(ale.segments) == 1:
            raise StateError(
                "This Atari game has sticky actions and was wrapped or restored in mid-episode, so "
                "its previous action is unknown: reset it first."
            )
        actions = [action for _, segment in ale.segments for action in segment]
        return ale.segments[0][0], actions, ale.cloneState(include_rng=True)

    def restore(self, state: Any) -> None:
        if state is not None:
            try:
                self.env.ale.replay(*state)
            except (RuntimeError, SystemError) as error:  # ALE's bindings cannot name its error.
                raise StateError(
                    "This state is of another Atari game: build the env as it was built."
                ) from error


def is_entry_point(entry_point: object) -> bool:
    return str(entry_point).startswith("ale_py")


def hide_banner() -> None:
    ale_py = import_extra("ale_py", "atari")
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


def single_frame_actions(env: Any) -> list[object] | None:
    """The emulator's code for each action, if a step of this env is just one `env.ale.act`."""
    is_plain = type(env).__name__ == "AtariEnv" and is_entry_point(type(env).__module__)
    if is_plain and vars(env).get("_frameskip") == 1 and not env.continuous:
        codes = import_extra("ale_py", "atari").Action.__members__
        return [codes[meaning] for meaning in env.get_action_meanings()]
    return None
