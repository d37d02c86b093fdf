"""The folder of a run that is started by name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from garage_lite.core.settings import check
from garage_lite.experiment import ExperimentContext, requeue
from garage_lite.experiment.files.run_folder import RunFolder, fresh_folder
from garage_lite.recipes.settings import Settings


class Destination:
    """Chooses a run's folder. One that holds a run is refused at once, unless `resume` is set.

    Args:
        names: What the default folder is named after.
    """

    def __init__(
        self, out: str | os.PathLike[str] | None, names: Sequence[str], *, resume: bool
    ) -> None:
        self._resume = check("resume", resume, bool)
        self._default = default_folder(*names)
        self._out = self._default if out is None and resume else out
        if self._out is not None and not resume:
            RunFolder(Path(self._out)).refuse_if_used()

    def make_context(self, settings: Settings) -> ExperimentContext:
        """The run's context. A run that resumes keeps its seed and threads, unless given others."""
        if self._resume and self._out is not None:
            settings.offer(requeue.chosen_at_start(Path(self._out)))
        return settings.build(ExperimentContext, self._out, config={}, resume=self._resume)

    def settle(self, context: ExperimentContext) -> None:
        """Make the default folder. Call this last, so that a refused setting leaves no folder."""
        if self._out is None:
            context.snapshot_dir = fresh_folder(self._default)


def default_folder(*names: str) -> Path:
    return Path("runs", re.sub(r"\W+", "-", "-".join(names)))
