"""Finds out at the start of a run whether its envs will resume."""

from garage_lite.experiment.run import Run


def warn_if_resume_is_inexact(run: Run) -> None:
    """Warn, also in debug.log, if the envs will resume inexactly or not at all."""
