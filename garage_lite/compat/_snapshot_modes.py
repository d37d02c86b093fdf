"""Has the core's runner keep the snapshots that one of garage's modes would."""

from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.experiment.files.run_folder import RunFolder

# garage saves after epoch 0 and then after each gap, which is one epoch later than the core would.
# So the core gets a gap that no run reaches, and each snapshot is asked for.
_NEVER = 10**9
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
    """Call it as an epoch ends."""
    if not mode.startswith("gap") or runner.folder is None:
        return
    if mode == "gap_and_last":
        # The newest stays until the next one is whole.
        folder = RunFolder(runner.folder)
        for epochs_done in folder.snapshot_epochs()[:-1]:
            if (epochs_done - 1) % gap:
                folder.snapshot_file(epochs_done).unlink()
    if mode == "gap_and_last" or (runner.epoch - 1) % gap == 0:
        runner.save()
