"""Lets one process at a time write to a folder."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import filelock
import psutil

from garage_lite.core import StorageError


class FolderInUseError(StorageError):
    """Another process has the lock."""


class FolderLock:
    """A lock file in a folder. If the file system has `flock`, a process that dies releases it."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / ".lock"
        self._lock = filelock.FileLock(self._file, timeout=0, thread_local=False)
        self._locked_file: os.stat_result | None = None

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            self.release()

    def acquire(self) -> None:
        folder = self._file.parent
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            self._locked_file = self._file.stat()
        except filelock.Timeout:
            raise FolderInUseError(
                f"Another process is writing the run in {folder}. Wait for it, or stop it. If none "
                f"is, a killed one has left its lock on a file system without flock: delete "
                f"{self._file}."
            ) from None
        except OSError as error:
            raise StorageError(f"Cannot use {folder} for a run: {error}.") from None

    def release(self) -> None:
        self._locked_file = None
        self._lock.release()

    def guards_folder(self) -> bool:
        """Whether it is held, and its folder has not been renamed, deleted or replaced since."""
        return self._is_locked_file(self._file)

    def find_folder(self) -> Path | None:
        """Where the locked folder is after a rename, found through the process's open files."""
        paths = (Path(file.path) for file in psutil.Process().open_files())
        return next((path.parent for path in paths if self._is_locked_file(path)), None)

    def _is_locked_file(self, path: Path) -> bool:
        with contextlib.suppress(OSError):
            return self._locked_file is not None and os.path.samestat(
                path.stat(), self._locked_file
            )
        return False
