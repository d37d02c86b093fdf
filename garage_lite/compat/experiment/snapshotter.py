"""Opens the core's snapshots by garage's epoch numbers, and checks garage's snapshot modes."""

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from garage_lite.compat._run import GarageAlgorithm
from garage_lite.core import ConfigError, StorageError
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Count, check
from garage_lite.experiment import LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder

__all__ = ["SnapshotConfig", "Snapshotter"]

_MODES = ("all", "last", "gap", "gap_and_last", "gap_overwrite", "none")


class SnapshotConfig(NamedTuple):
    """Tells a `Trainer` where and how often to save, in a script without `wrap_experiment`."""

    snapshot_dir: str
    snapshot_mode: str
    snapshot_gap: int


class Snapshotter:
    """Opens the snapshots that a `Trainer` has written."""

    def __init__(
        self,
        snapshot_dir: str | os.PathLike[str] = "data/local/experiment",
        snapshot_mode: str = "last",
        snapshot_gap: int = 1,
    ) -> None:
        check_snapshot_mode(snapshot_mode, snapshot_gap)
        self.snapshot_dir = snapshot_dir
        self.snapshot_mode = snapshot_mode
        self.snapshot_gap = snapshot_gap

    def load(self, load_dir: str | os.PathLike[str], itr: int | str = "last") -> dict[str, Any]:
        """A run's "algo", "env", "stats", "train_args" and "seed". It may run pickled code.

        Args:
            itr: "last", "first", or the number of the epoch, from 0, after which it was saved.
        """
        with LocalRunner() as runner:
            run = restore_into(runner, load_dir, itr)
        return {
            "algo": run.algo,
            "env": run.env,
            "stats": run.stats,
            "train_args": run.train_args,
            "seed": run.seed,
        }

    def save_itr_params(self, itr: int, params: object) -> NoReturn:
        raise ConfigError(
            f"Snapshotter cannot save a {type(params).__name__} for epoch {itr}: only a Trainer "
            "writes snapshots. Keep the values as attributes of the algorithm, which are all "
            "saved, or write a file of your own."
        )


def check_snapshot_mode(mode: str, gap: int) -> None:
    if mode not in _MODES:
        raise ConfigError(unknown_name("snapshot_mode", mode, _MODES))
    if check("snapshot_gap", gap, Count) > 1 and mode == "last":
        raise ConfigError("snapshot_mode 'last' has no snapshot_gap: use 'gap_overwrite' or 'gap'.")
    if gap == 1 and mode == "gap_overwrite":
        raise ConfigError("snapshot_mode 'gap_overwrite' needs a snapshot_gap over 1: use 'last'.")


def restore_into(
    runner: LocalRunner, folder: str | os.PathLike[str], itr: int | str
) -> GarageAlgorithm:
    """Restore the snapshot that garage would number `itr`, and return its experiment."""
    _refuse_session()
    runner.restore(folder, _epochs_done_at(RunFolder(Path(folder)), itr))
    if not isinstance(runner.algo, GarageAlgorithm):
        raise StorageError(
            f"The run in {folder} was not made by garage_lite.compat. Open it with "
            "garage_lite.load_policy, or go on with garage_lite.resume."
        )
    return runner.algo


def _epochs_done_at(folder: RunFolder, itr: int | str) -> int | None:
    """The core's number for garage's snapshot `itr`, or None for the newest.

    garage numbers a snapshot by the epoch that it follows, from 0. The core numbers it by how many
    epochs are done, and has a snapshot 0 from before training, which garage lacks.
    """
    saved = [epoch - 1 for epoch in folder.snapshot_epochs() if epoch]
    if not folder.snapshot_epochs() and folder.files("*.pkl"):
        raise StorageError(
            f"{folder.path} has snapshots of garage itself, which only garage can open. Load one "
            "there, save the policy's weights as arrays, and copy them into a new policy here."
        )
    if itr not in ("first", "last") and not str(itr).isdecimal():
        raise ConfigError(f"A snapshot is named by 'first', 'last' or its epoch, not by {itr!r}.")
    if itr == "last" or (itr == "first" and not saved):
        return None
    wanted = saved[0] if itr == "first" else int(itr)
    if wanted not in saved:
        raise StorageError(f"{folder.path} has snapshots of the epochs {saved}, not of {wanted}.")
    return wanted + 1


def _refuse_session() -> None:
    """Variables that are made inside a TensorFlow 1 session have no values, even after it ends."""
    tf = sys.modules.get("tensorflow")
    if tf is not None and tf.compat.v1.get_default_session() is not None:
        raise ConfigError(
            "A snapshot cannot be loaded inside a tf.compat.v1.Session, and needs none. Remove "
            "the `with` line that opens the session."
        )
