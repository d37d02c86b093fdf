"""A run's best policy. Snapshots hold it too, so a branch starts with the best of its own past."""

import math

from garage_lite.core import StorageError
from garage_lite.experiment import snapshots
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.policy_file import BEST_POLICY_FILE
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.logs.reading import Progress
from garage_lite.experiment.logs.rows import EPOCH
from garage_lite.experiment.run import Run


def read(folder: RunFolder) -> bytes:
    """The file's contents, or none if there is no such file."""
    try:
        return (folder.path / BEST_POLICY_FILE).read_bytes()
    except FileNotFoundError:
        return b""


def at_snapshot(contents: Contents, source: RunFolder, run: Run, *, is_branch: bool) -> bytes:
    if (stored := snapshots.best_policy(contents)) is not None:
        return stored
    # An older snapshot lacks it. The file serves, unless a later epoch has replaced it.
    if is_branch and _may_be_from_later_epoch(source, run):
        run.best_evaluation = -math.inf
        return b""
    return read(source)


def _may_be_from_later_epoch(folder: RunFolder, run: Run) -> bool:
    try:
        progress = Progress(folder.path / "progress.csv")
        later = progress.values("Evaluation/AverageReturn")[progress.values(EPOCH) > run.epoch]
    except StorageError:
        return True
    return bool((later >= run.best_evaluation).any())
