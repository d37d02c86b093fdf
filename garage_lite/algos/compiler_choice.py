"""Decides whether a long run hands its update to torch's compiler (`auto_compile`).

Compiled code rounds differently, so a resumed run must switch at the same step as the original. The
choice therefore depends on step counts and never on timings, and it is saved in snapshots.
"""

import dataclasses

from garage_lite.core import Backend

#: Nothing is decided before this many gradient steps, so a short run never waits for the compiler.
_STEPS_BEFORE_WATCHING = 5_000
_EPOCHS_WATCHED = 8
#: If the update's Python code runs in this many epochs in a row, the compiler is not used. Such an
#: update either has a user's code that compiling would freeze, or would be recompiled every epoch.
_MOST_EPOCHS_IN_PYTHON = 4


@dataclasses.dataclass
class CompilerChoice:
    """Watches a few epochs of a run, and then decides for or against the compiler.

    Attributes:
        is_chosen: Whether to use the compiler. None until that is decided.
        steps: The number of gradient steps at the end of the last epoch that was watched.
    """

    is_chosen: bool | None = None
    steps: int = 0
    epochs_watched: int = 0
    epochs_in_python: int = 0

    def note_epoch(
        self, backend: Backend, *, steps: int, epochs_left: int, ran_python: bool | None
    ) -> None:
        """Count a finished epoch, and decide if enough epochs have been watched.

        Args:
            ran_python: Whether the update's Python code ran in this epoch. None for the first epoch
                of a process, in which it always runs.
        """
        if self.is_chosen is False or steps < _STEPS_BEFORE_WATCHING:
            return
        steps_left = (steps - self.steps) * epochs_left
        self.steps = steps
        self.epochs_watched += 1
        if ran_python is not None:
            self.epochs_in_python = self.epochs_in_python + 1 if ran_python else 0
        if self.epochs_in_python >= _MOST_EPOCHS_IN_PYTHON:
            self.is_chosen = False
        elif self.epochs_watched == _EPOCHS_WATCHED:
            self.is_chosen = backend.compiler_pays(steps_left)
