"""Makes the core's runner keep the snapshots that garage's `snapshot_mode` would."""

from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder

# With a gap of 10, garage saves when 1, 11, 21, ... epochs are done, and the core at 10, 20, ...
# So the core gets a gap that no run reaches, and `save_if_due` takes the snapshots.
_NEVER = 10**9
#: The core's mode and gap for each of garage's modes.
_CORE_MODES = {
    "all": ("all", None),
    "last": ("last", None),
    "none": ("none", None),
    "gap": ("gap", _NEVER),
    "gap_and_last": ("gap", _NEVER),
    "gap_overwrite": ("last", _NEVER),
}


def apply_mode(context: ExperimentContext, mode: str) -> None:
    context.snapshot_mode, context.snapshot_gap = _CORE_MODES[mode]


def save_if_due(runner: LocalRunner, mode: str, gap: int) -> None:
    """At the end of an epoch, take the snapshot that one of the "gap" modes calls for."""
    if not mode.startswith("gap") or runner.folder is None:
        return
    if mode == "gap_and_last":
        # Delete those between the gaps. Keep the newest, in case the next is never finished.
        folder = RunFolder(runner.folder)
        for epochs_done in folder.snapshot_epochs()[:-1]:
            if (epochs_done - 1) % gap:
                folder.snapshot_file(epochs_done).unlink()
    if mode == "gap_and_last" or (runner.epoch - 1) % gap == 0:
        runner.save()
