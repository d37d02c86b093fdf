"""Whether a long run hands its update to the framework's compiler.

The compiler rounds differently. So the choice follows from counts, never from a timing, and it is
part of the algorithm's state.
"""

import dataclasses

from garage_lite.core import Backend

#: A run that fails or is stopped before this many gradient steps never waits for the compiler.
_STEPS_BEFORE_WATCHING = 5_000
_EPOCHS_WATCHED = 8
#: An update whose Python runs in this many epochs in a row is not replayed, or keeps changing. The
#: compiler would freeze a user's code, or start again in every epoch.
_MOST_EPOCHS_IN_PYTHON = 4


@dataclasses.dataclass
class CompilerChoice:
    """Watches a few epochs, and then chooses once.

    Attributes:
        is_chosen: None until it has chosen.
        steps: The gradient steps that were done as the last epoch ended.
    """

    is_chosen: bool | None = None
    steps: int = 0
    epochs_watched: int = 0
    epochs_in_python: int = 0

    def note_epoch(
        self, backend: Backend, *, steps: int, epochs_left: int, ran_python: bool | None
    ) -> None:
        """`ran_python` is None for a process's first epoch, in which Python runs in any case."""
        if self.is_chosen is False or steps < _STEPS_BEFORE_WATCHING:
            return
        steps_left, self.steps = (steps - self.steps) * epochs_left, steps
        self.epochs_watched += 1
        if ran_python is not None:
            self.epochs_in_python = self.epochs_in_python + 1 if ran_python else 0
        if self.epochs_in_python >= _MOST_EPOCHS_IN_PYTHON:
            self.is_chosen = False
        elif self.epochs_watched == _EPOCHS_WATCHED:
            self.is_chosen = backend.compiler_pays(steps_left)
