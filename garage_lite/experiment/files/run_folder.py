"""A run's folder: its config.json and its snapshots."""

import contextlib
import itertools
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from garage_lite.core import StorageError
from garage_lite.core.atomic import replacing
from garage_lite.experiment.files import container
from garage_lite.experiment.files.container import Contents, DamagedFileError
from garage_lite.experiment.files.folder_lock import FolderLock
from garage_lite.experiment.files.policy_file import BEST_POLICY_FILE, POLICY_FILE

_SNAPSHOT_NAME = re.compile(r"epoch_(\d+)\.safetensors")
#: The logs that are only ever appended to, as patterns.
APPENDED_LOGS = ("debug.log", "events.out.tfevents.*")
#: The subfolder, numbered if need be, for the files of a run that had to start again.
EARLIER_ATTEMPT = "earlier_attempt"
#: The entry of config.json that marks a policy from another library.
IMPORTED_FROM = "imported_from"
_RUN_FILES = ("config.json", "progress.csv", "snapshots", POLICY_FILE, BEST_POLICY_FILE)


class RunFolder:
    """Reads, writes and tidies the files of one run."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.lock = FolderLock(self.path)

    def holds_run(self) -> bool:
        names = ("config.json", "progress.csv", POLICY_FILE)
        return bool(self.snapshot_epochs()) or any((self.path / name).exists() for name in names)

    def holds_run_without_snapshot(self) -> bool:
        return self.holds_run() and not self.snapshot_epochs() and not self._is_imported()

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return self.lock.held()

    def refuse_if_used(self) -> None:
        """Raise if a new run would overwrite the files of another."""
        if self.snapshot_epochs():
            raise StorageError(
                f"{self.path} holds a run already. Choose another folder, or continue that run "
                f"with --resume (resume=True), or with: garage-lite resume {self.path}"
            )
        if self._is_imported():
            raise StorageError(
                f"{self.path} holds a run already, with an imported policy. Choose another folder. "
                f"To train on from that policy, set init_from={self.path}"
            )
        if self.holds_run():
            raise StorageError(
                f"{self.path} holds a run already, which has no snapshot to go on from. Choose "
                "another folder, or add --resume (resume=True) to set its files aside and start "
                "again."
            )

    def move_run_to(self, target: Path, further_files: Iterable[str] = ()) -> None:
        """Move the run's own files into `target`, and leave any other files where they are."""
        paths = self.files(*_RUN_FILES, *APPENDED_LOGS, *further_files)
        try:
            for path in paths:
                path.rename(target / path.name)
        except OSError as error:
            raise StorageError(f"Cannot move the run in {self.path}: {error}.") from None

    def files(self, *patterns: str) -> list[Path]:
        return [path for pattern in patterns for path in self.path.glob(pattern)]

    def remove_leftovers(self) -> None:
        """Delete what a killed process left half-written. Call it only while holding the lock."""
        for pattern in (".*.partial", ".tmp??????"):  # The second is safetensors' own.
            for file in (*self.path.glob(pattern), *self.path.glob(f"snapshots/{pattern}")):
                if file.is_file():
                    file.unlink()

    def write_config(self, config: Mapping[str, object]) -> None:
        text = json.dumps({"format_version": container.VERSIONS["config"], **config}, indent=2)
        self.write_file("config.json", f"{text}\n".encode())

    def write_file(self, name: str, contents: bytes) -> None:
        """Replace a file in one step, unless it has these contents already."""
        file = self.path / name
        try:
            if not (file.exists() and file.read_bytes() == contents):
                with replacing(file) as partial:
                    partial.write_bytes(contents)
        except OSError as error:
            raise StorageError(f"Cannot write {file}: {error}.") from error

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
        """Raise if config.json has a newer format, which resuming would overwrite.

        A damaged config.json is no error, since resuming writes it again.
        """
        with contextlib.suppress(DamagedFileError):
            self.read_config()

    def snapshot_file(self, epoch: int) -> Path:
        return self.path / "snapshots" / f"epoch_{epoch:06d}.safetensors"

    def snapshot_epochs(self) -> list[int]:
        """How many epochs were done at each snapshot, in order."""
        names = (_SNAPSHOT_NAME.fullmatch(file.name) for file in self.path.glob("snapshots/*"))
        return sorted(int(match[1]) for match in names if match)

    def read_snapshot(self, epoch: int | None = None) -> Contents:
        """That epoch's snapshot, or else the newest that is undamaged."""
        epochs = self.snapshot_epochs()
        if not epochs:
            raise StorageError(
                f"There is no snapshot in {self.path}. Pass the folder of a run that has started "
                "and whose snapshot_mode is not 'none'. To start a run there again, repeat its "
                "command with --resume (resume=True)."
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
        """Rename the later snapshots, which `read_snapshot` skipped because they are damaged."""
        for later in self.snapshot_epochs():
            if later > epoch:
                self.snapshot_file(later).replace(self.snapshot_file(later).with_suffix(".damaged"))

    def keep_newest_snapshots(self, count: int) -> None:
        for epoch in self.snapshot_epochs()[:-count]:
            self.snapshot_file(epoch).unlink()

    def _is_imported(self) -> bool:
        with contextlib.suppress(DamagedFileError):
            return IMPORTED_FROM in self.read_config()
        return False


def fresh_file(base: Path) -> Path:
    """`base`, or else the first of `base_1.csv`, `base_2.csv`, ... that does not exist."""
    numbered = (base.with_stem(f"{base.stem}_{number}") for number in itertools.count(1))
    return next(path for path in itertools.chain([base], numbered) if not path.exists())


def fresh_folder(base: Path) -> Path:
    """Make `base`, or else the first of `base_1`, `base_2`, ... that does not exist."""
    for number in itertools.count():
        path = base.with_name(f"{base.name}_{number}") if number else base
        try:
            path.mkdir(parents=True)
        except OSError as error:
            # A parent that is a broken link also gives FileExistsError, for every name.
            if isinstance(error, FileExistsError) and Path(error.filename) == path:
                continue
            raise StorageError(f"Cannot make the folder {path}: {error}.") from None
        break
    return path
