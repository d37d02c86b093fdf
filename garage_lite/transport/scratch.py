"""A temporary folder for a process that may be killed before it can remove it."""

import contextlib
import shutil
import socket
import tempfile
import uuid
from pathlib import Path

import filelock


class ScratchFolder:
    """A new temporary folder. Making one removes those that dead processes left behind.

    Each folder's process holds a lock on it, so a folder that can be locked has been abandoned.
    """

    def __init__(self) -> None:
        # Machines may share the temporary folder without seeing each other's locks.
        prefix = f"garage-lite@{socket.gethostname()}@"
        parent = Path(tempfile.gettempdir())
        for earlier in parent.glob(f"{prefix}{'?' * 32}"):
            with contextlib.suppress(OSError):  # It is in use, or it is another user's.
                _remove(earlier, _lock(earlier))
        self.path = parent / f"{prefix}{uuid.uuid4().hex}"
        self._lock = _lock(self.path)
        self.path.mkdir(mode=0o700)

    def remove(self) -> None:
        _remove(self.path, self._lock)


def _lock(folder: Path) -> filelock.BaseFileLock:
    lock = filelock.FileLock(f"{folder}.lock", timeout=0, thread_local=False)
    lock.acquire()
    return lock


def _remove(folder: Path, lock: filelock.BaseFileLock) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    lock.release()
    Path(lock.lock_file).unlink(missing_ok=True)
