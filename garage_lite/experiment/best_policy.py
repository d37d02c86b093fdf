"""The file of a run's best policy.

Snapshots hold a copy of it. So a branch starts with the policy that was best at its snapshot, and
not with one from a later epoch.
"""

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
    """The bytes of the folder's best policy, or no bytes if it has none."""
    try:
        return (folder.path / BEST_POLICY_FILE).read_bytes()
    except FileNotFoundError:
        return b""


def at_snapshot(contents: Contents, source: RunFolder, run: Run, *, is_branch: bool) -> bytes:
    """The bytes of the policy that was best when a snapshot was taken."""
    if (stored := snapshots.best_policy(contents)) is not None:
        return stored
    # Older snapshots hold no copy. Use the folder's file, unless a later epoch has replaced it.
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
