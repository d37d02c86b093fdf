"""Keeps a run's folder in step with the copy that a job writes on another machine."""

import contextlib
import itertools
import os
import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from garage_lite.core import StorageError
from garage_lite.core.atomic import replacing

_T = TypeVar("_T")

#: Each file's inode, size and time of modification, by its name. They show when it has changed.
Stamps: TypeAlias = dict[str, tuple[int, int, int]]

_RUN, _OUTBOX, _SNAPSHOTS = "run", "outbox", "snapshots/"
_CHUNK_BYTES = 2**23
_SECONDS_BETWEEN = 60.0


class RemoteCall(Protocol):
    """Calls `function(scratch_folder, *arguments)` on the other machine, even during training."""

    def __call__(self, function: Callable[..., _T], /, *arguments: object) -> _T: ...


class Mirror:
    """Copies a run to another machine, and copies back what the run writes there.

    The local `folder` can be resumed at every moment, in case the other machine is lost.
    """

    def __init__(self, folder: Path, call: RemoteCall) -> None:
        self._folder, self._call = folder, call
        self._known: Stamps = {}
        self._next_time = time.monotonic() + _SECONDS_BETWEEN

    def send(self) -> Path:
        """Copy the run so far to the other machine. Returns its folder there."""
        try:
            for name in _names(self._folder):
                with (self._folder / name).open("rb") as file:
                    while self._call(_append, name, file.read(_CHUNK_BYTES)) == _CHUNK_BYTES:
                        pass
        except OSError as error:
            raise StorageError(
                f"Cannot copy {self._folder} to its node: {error}. Check the free space in the "
                "node's temporary folder, which TMPDIR names."
            ) from error
        self._known = self._call(_hold_changes, None)
        return Path(self._call(_run_folder))

    def fetch_if_due(self) -> None:
        """Fetch after each snapshot, and now and then for the logs. A failure only warns."""
        try:
            has_snapshot = self._call(_snapshot_names) != set(filter(_is_snapshot, self._known))
            if has_snapshot or time.monotonic() >= self._next_time:
                self.fetch()
        except OSError as error:
            warnings.warn(f"{error} The run goes on, and it will be tried again.", stacklevel=2)

    def fetch(self) -> None:
        """Copy back what has changed, and delete what the run has deleted."""
        self._next_time = time.monotonic() + _SECONDS_BETWEEN
        try:
            stamps = self._call(_hold_changes, self._known)
            # A snapshot counts the rows of the logs, so it must not arrive before they do.
            for name in sorted(stamps, key=lambda name: (_is_snapshot(name), name)):
                if stamps[name] != self._known.get(name):
                    self._fetch_file(name)
                    self._known[name] = stamps[name]
            has_snapshot = any(map(_is_snapshot, stamps))
            for name in self._known.keys() - stamps.keys():
                if has_snapshot or not _is_snapshot(name):
                    (self._folder / name).unlink(missing_ok=True)
                    del self._known[name]
        except OSError as error:
            raise StorageError(
                f"Cannot copy the run from its node to {self._folder}: {error}. Check the free "
                "space and the permissions."
            ) from error

    def _fetch_file(self, name: str) -> None:
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(self._folder / name) as partial, partial.open("wb") as file:
            while file.write(self._call(_read, name, file.tell())) == _CHUNK_BYTES:
                pass


def _is_snapshot(name: str) -> bool:
    return name.startswith(_SNAPSHOTS)


def _names(folder: Path, pattern: str = "**/*") -> Iterator[str]:
    """The files' paths in the folder. Hidden ones are left out: they are locks or half written."""
    for path in folder.glob(pattern):
        if not path.name.startswith(".") and path.is_file() and not path.is_symlink():
            yield path.relative_to(folder).as_posix()


# The rest runs on the other machine.


def _run_folder(scratch: Path) -> str:
    return str(scratch / _RUN)


def _append(scratch: Path, name: str, data: bytes) -> int:
    (scratch / _RUN / name).parent.mkdir(parents=True, exist_ok=True)
    with (scratch / _RUN / name).open("ab") as file:
        return file.write(data)


def _snapshot_names(scratch: Path) -> set[str]:
    return set(_names(scratch / _RUN, f"{_SNAPSHOTS}**/*"))


def _hold_changes(scratch: Path, known: Stamps | None) -> Stamps:
    """Stamp all files. Those that changed get hard links in the outbox, to be read from.

    The run can then replace or delete them while they are being copied.
    """
    run, outbox = scratch / _RUN, scratch / _OUTBOX
    stamps: Stamps = {}
    shutil.rmtree(outbox, ignore_errors=True)
    # Snapshots first, so that the other files are at least as new as they are.
    others = itertools.filterfalse(_is_snapshot, _names(run))
    for name in itertools.chain(_snapshot_names(scratch), others):
        with contextlib.suppress(FileNotFoundError):
            status = (run / name).stat()
            stamp = status.st_ino, status.st_size, status.st_mtime_ns
            if known is not None and stamp != known.get(name):
                (outbox / name).parent.mkdir(parents=True, exist_ok=True)
                os.link(run / name, outbox / name)
            stamps[name] = stamp
    return stamps


def _read(scratch: Path, name: str, start: int) -> bytes:
    with (scratch / _OUTBOX / name).open("rb") as file:
        file.seek(start)
        return file.read(_CHUNK_BYTES)
