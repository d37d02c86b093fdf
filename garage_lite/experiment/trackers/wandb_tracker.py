"""Weights & Biases. Its own environment variables choose the project and the mode."""

from pathlib import Path

from garage_lite.core.errors import import_extra
from garage_lite.experiment.trackers.tracker import Ending, TrackedRun, Tracker, Values

_SECONDS_TO_FINISH = 300  # By default, wandb waits for ever if the network is lost.


class WandbTracker(Tracker):
    def __init__(self, run: TrackedRun) -> None:
        wandb = import_extra("wandb", "wandb")
        given = wandb.setup().settings
        self._run = wandb.init(
            id=run.id,
            name=given.run_name or run.folder().name,
            resume=None if given.mode == "offline" else "allow",
            reinit="create_new",  # The program may have a wandb run of its own.
            settings=wandb.Settings(finish_timeout=given.finish_timeout or _SECONDS_TO_FINISH),
        )
        self._run.define_metric("*", step_metric=run.step_column)
        # Offline this is 0, so the newest folder under wandb/ has every row.
        self.n_rows = self._run.step

    def log_config(self, config: dict[str, object]) -> None:
        self._run.config.update(config, allow_val_change=True)

    def log_rows(self, rows: list[Values]) -> None:
        for row in rows:
            self._run.log(dict(row), step=self.n_rows, commit=True)
            self.n_rows += 1

    def log_policy(self, file: Path) -> None:
        self._run.log_artifact(str(file), name=f"policy-{self._run.id}", type="model")

    def close(self, ending: Ending) -> None:
        if ending == "interrupted":
            self._run.mark_preempting()
        self._run.finish(exit_code=0 if ending == "finished" else 1)
