"""Optuna's record of a sweep, which opens again after a kill at any moment."""

import itertools
import json
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from garage_lite.core import StorageError
from garage_lite.core.atomic import replacing
from garage_lite.core.errors import import_extra, warn_caller

if TYPE_CHECKING:
    from optuna.storages import BaseStorage

_FILE = "optuna.log"


class _NoLock:
    """Replaces Optuna's lock file, which would outlive a kill. The folder is locked already."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


def open_journal(folder: Path) -> "BaseStorage":
    """Optuna's storage for a sweep. The caller must hold the lock of its folder."""
    file = folder / _FILE
    journal = import_extra("optuna.storages.journal", "tune")
    try:
        if file.exists():
            _cut_off_damage(file)
        return journal.JournalStorage(journal.JournalFileBackend(str(file), lock_obj=_NoLock()))
    except OSError as error:
        raise StorageError(f"Cannot use {file}: {error}.") from None
    except (AssertionError, LookupError, TypeError, ValueError) as error:
        raise StorageError(
            f"The records in {file} do not fit together ({error!r}). Delete it, and run again. "
            "The search then starts over, and keeps the runs that have finished."
        ) from None


def discard_journal(folder: Path) -> None:
    (folder / _FILE).unlink(missing_ok=True)


def _cut_off_damage(file: Path) -> None:
    """Drop the first damaged record and all after it, since each builds on those before."""
    data = file.read_bytes()
    lines = [line for line in data.splitlines() if line.strip()]
    whole = list(itertools.takewhile(_is_record, lines))
    if len(whole) < len(lines) - 1:  # A kill damages only the last, which needs no warning.
        copy = shutil.copyfile(file, file.with_name(f"{file.name}.damaged"))
        warn_caller(
            f"{file} is damaged after {len(whole)} of its {len(lines)} records, so the search goes "
            f"on from there. Finished runs are kept, and the whole file is now {copy.name}."
        )
    mended = b"".join(line + b"\n" for line in whole)
    if mended != data:
        with replacing(file) as partial:
            partial.write_bytes(mended)


def _is_record(line: bytes) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except ValueError:
        return False
