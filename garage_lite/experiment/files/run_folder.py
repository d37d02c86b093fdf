"""A run's folder: who may write to it, its config.json and its snapshots."""

import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from garage_lite.core import StorageError
from garage_lite.core.atomic import replacing
from garage_lite.experiment.files import container
from garage_lite.experiment.files.container import Contents, DamagedFileError
from garage_lite.experiment.files.policy_file import POLICY_FILE

_SNAPSHOT_NAME = re.compile(r"epoch_(\d+)\.safetensors")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._lock = filelock.FileLock(self.path / ".lock", timeout=0, thread_local=False)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out. The system frees the lock when a process dies."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise StorageError(
                f"Another process is writing the run in {self.path}. Wait for it, or stop it."
            ) from None
        except OSError as error:
            raise StorageError(f"Cannot use {self.path} for a run: {error}.") from None
        try:
            yield
        finally:
            self._lock.release()

    @property
    def is_locked(self) -> bool:
        """By this object."""
        return self._lock.is_locked

    def holds_run(self) -> bool:
        names = ("config.json", "progress.csv", POLICY_FILE)
        return bool(self.snapshot_epochs()) or any((self.path / name).exists() for name in names)

    def refuse_if_used(self) -> None:
        if self.holds_run():
            raise StorageError(
                f"{self.path} holds a run already. Choose another folder, or continue that run "
                f"with: garage-lite resume {self.path}"
            )

    def remove_leftovers(self) -> None:
        """Delete what a killed writer left half-written. Only the lock's holder may."""
        for pattern in (".*.partial", ".tmp??????"):  # The second is safetensors' own.
            for file in (*self.path.glob(pattern), *self.path.glob(f"snapshots/{pattern}")):
                if file.is_file():
                    file.unlink()

    def write_config(self, config: dict[str, Any]) -> None:
        text = json.dumps({"format_version": container.VERSIONS["config"], **config}, indent=2)
        try:
            with replacing(self.path / "config.json") as partial:
                partial.write_text(text + "\n", encoding="utf-8")
        except OSError as error:
            raise StorageError(f"Cannot write {self.path / 'config.json'}: {error}.") from error

    def read_config(self) -> dict[str, Any]:
        file = self.path / "config.json"
        try:
            config = dict(json.loads(file.read_text(encoding="utf-8-sig")))
            version = int(config.pop("format_version", 1))
        except (OSError, TypeError, ValueError) as error:
            raise DamagedFileError(f"Cannot read {file}: {error}. Pass a run's folder.") from None
        container.check_version(file, "config", version)
        return config

    def refuse_if_newer(self) -> None:
        """Resuming writes config.json anew, which mends a damaged one but would spoil a newer."""
        with contextlib.suppress(DamagedFileError):
            self.read_config()

    def snapshot_file(self, epoch: int) -> Path:
        return self.path / "snapshots" / f"epoch_{epoch:06d}.safetensors"

    def snapshot_epochs(self) -> list[int]:
        """How many epochs were done at each snapshot, in order."""
        names = (_SNAPSHOT_NAME.fullmatch(file.name) for file in self.path.glob("snapshots/*"))
        return sorted(int(match[1]) for match in names if match)

    def read_snapshot(self, epoch: int | None = None) -> Contents:
        """The given one, or else the newest that is whole."""
        epochs = self.snapshot_epochs()
        if not epochs:
            raise StorageError(
                f"There is no snapshot in {self.path}. Pass the folder of a run that has started "
                "and whose snapshot_mode is not 'none'."
            )
        if epoch is not None:
            if epoch not in epochs:
                raise StorageError(f"{self.path} has snapshots of epochs {epochs}, not of {epoch}.")
            return container.read(self.snapshot_file(epoch), "snapshot")
        for newer, older in itertools.pairwise(reversed(epochs)):
            try:
                return container.read(self.snapshot_file(newer), "snapshot")
            except DamagedFileError as error:
                warnings.warn(f"{error} Falling back to epoch {older}.", stacklevel=3)
        return container.read(self.snapshot_file(epochs[0]), "snapshot")

    def set_aside_snapshots_after(self, epoch: int) -> None:
        """Rename the damaged ones that `read_snapshot` passed over."""
        for later in self.snapshot_epochs():
            if later > epoch:
                self.snapshot_file(later).replace(self.snapshot_file(later).with_suffix(".damaged"))

    def keep_newest_snapshots(self, count: int) -> None:
        for epoch in self.snapshot_epochs()[:-count]:
            self.snapshot_file(epoch).unlink()


def fresh_folder(base: Path) -> Path:
    """Make `base`, or else the first of `base_1`, `base_2`, ... that does not exist."""
    for number in itertools.count():
        path = base.with_name(f"{base.name}_{number}") if number else base
        try:
            path.mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise StorageError(f"Cannot make the folder {path}: {error}.") from None
        break
    return path
