"""Reserves a folder for one run, and makes it again if it disappears in mid-run."""

import contextlib
import shutil
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from garage_lite.algos.trainable import as_trainable
from garage_lite.core import StorageError
from garage_lite.experiment.files.container import Contents, DamagedFileError
from garage_lite.experiment.files.folder_lock import FolderInUseError
from garage_lite.experiment.files.run_folder import (
    APPENDED_LOGS,
    EARLIER_ATTEMPT,
    RunFolder,
    fresh_folder,
)
from garage_lite.experiment.run import Run


class Origin(NamedTuple):
    """Where a restored run came from.

    Attributes:
        epochs: The epochs of the folder's snapshots, as listed before one was read.
        is_newest: Whether the snapshot that was read is the newest undamaged one.
    """

    folder: RunFolder
    epochs: list[int]
    is_newest: bool


def read_origin(folder: RunFolder, epoch: int | None = None) -> tuple[Origin, Contents]:
    """Read that epoch's snapshot, or else the newest that is undamaged."""
    epochs = folder.snapshot_epochs()
    contents = folder.read_snapshot(epoch)
    folder.refuse_if_newer()
    return Origin(folder, epochs, epoch is None or epoch == max(epochs, default=None)), contents


class FolderClaim:
    """Holds a folder's lock for a run, and refuses to write over any other run.

    Args:
        origin: Where the run was restored from, or None for a new run.
        starts_again: What to do if the folder holds a run that has no snapshot. True moves its
            files aside, and False raises an error.
    """

    def __init__(self, folder: RunFolder, origin: Origin | None, *, starts_again: bool) -> None:
        self.folder = folder
        self._origin = origin
        self._starts_again = starts_again
        self.is_branch = (
            origin is not None and origin.folder.path.resolve() != folder.path.resolve()
        )
        #: The snapshots' epochs when this run last saw the folder, or None if it is new there.
        self._known_snapshots = origin.epochs if origin and not self.is_branch else None
        self._moved_to: Path | None = None
        self._is_held = self._is_failing = False

    @contextlib.contextmanager
    def held(self, run: Run) -> Iterator[None]:
        if self._is_held:
            yield
            return
        if self._origin and not (self.is_branch or self._origin.is_newest):
            raise StorageError(
                "Going on from an earlier epoch would overwrite the later ones in "
                f"{self.folder.path}. Give the runner a new folder: "
                "LocalRunner(new_folder).restore(...)."
            )
        self.folder.lock.acquire()
        try:
            self._take_over(run)
            self._is_held = True
            yield
        finally:
            if self._is_held:
                self._is_held = False
                self._known_snapshots = self.folder.snapshot_epochs()
            self.folder.lock.release()

    def renew_if_lost(self, run: Run, config: Mapping[str, object] | None) -> bool:
        """Make the folder again if it was renamed, deleted or replaced. Returns whether it did.

        Args:
            config: What the run last wrote to config.json. A folder that has the same is a copy of
                the run's own, and may be written to.
        """
        path, lock = self.folder.path, self.folder.lock
        if not self._is_held or lock.guards_folder():
            return False
        self._moved_to = lock.find_folder() or self._moved_to
        lock.release()
        try:
            self.folder = self._locked_replacement(run, config)
            if self._moved_to is not None:
                further = as_trainable(run.algo).further_run_files()
                _copy(RunFolder(self._moved_to), self.folder, [*APPENDED_LOGS, *further])
        except StorageError as error:
            if not self._is_failing:
                warnings.warn(f"The run's folder is gone; training goes on. {error}", stacklevel=2)
            self.folder.lock.release()
            self._is_failing = True
            return False
        what = f"moved to {self._moved_to}" if self._moved_to else "deleted or replaced"
        warnings.warn(
            f"The folder {path} was {what} in mid-run. The run goes on in {self.folder.path}, "
            "with all its rows and a new snapshot.",
            stacklevel=2,
        )
        self._moved_to = None
        self._is_failing = False
        return True

    def _take_over(self, run: Run) -> None:
        """Check that this run may write in the folder, and clear what a killed run left there."""
        folder = self.folder
        further = as_trainable(run.algo).further_run_files()
        if self._known_snapshots is None:
            if self._starts_again and folder.holds_run_without_snapshot():
                aside = fresh_folder(folder.path / EARLIER_ATTEMPT)
                folder.move_run_to(aside, further)
                warnings.warn(
                    f"The run in {folder.path} has no snapshot, so it starts again. Its files are "
                    f"now in {aside}.",
                    stacklevel=2,
                )
            folder.refuse_if_used()
            if self._origin is not None:
                _copy(self._origin.folder, folder, ["progress.csv", *further])
        elif folder.snapshot_epochs() != self._known_snapshots:
            raise StorageError(
                f"Another process has continued the run in {folder.path}: restore it again."
            )
        folder.remove_leftovers()
        folder.set_aside_snapshots_after(run.epoch)

    def _locked_replacement(self, run: Run, config: Mapping[str, object] | None) -> RunFolder:
        """The folder at the same path, or a new one beside it if another run has that."""
        with contextlib.suppress(FolderInUseError):
            self.folder.lock.acquire()
            if not self.folder.holds_run() or self._holds_copy_of(run, config):
                return self.folder
            self.folder.lock.release()
        beside = RunFolder(fresh_folder(self.folder.path))
        beside.lock.acquire()
        return beside

    def _holds_copy_of(self, run: Run, config: Mapping[str, object] | None) -> bool:
        if any(epoch > run.epoch for epoch in self.folder.snapshot_epochs()):
            return False
        try:
            return self.folder.read_config() == config
        except DamagedFileError:  # Part of the folder was deleted.
            return True


def _copy(source: RunFolder, target: RunFolder, patterns: Iterable[str]) -> None:
    try:
        for path in source.files(*patterns):
            copy = target.path / path.relative_to(source.path)
            if path.is_dir():
                shutil.copytree(path, copy, dirs_exist_ok=True)
            else:
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, copy)
    except OSError as error:
        raise StorageError(f"Cannot copy the run's files to {target.path}: {error}.") from None
