"""MLflow. Its own environment variables choose the server and the experiment."""

import json
import os
import re
import time
from pathlib import Path

from garage_lite.core.errors import import_extra
from garage_lite.experiment.trackers.tracker import Ending, TrackedRun, Tracker, Values

_ID_TAG, _ROWS_TAG = "garage_lite.id", "garage_lite.rows"
_STATUS = {"finished": "FINISHED", "interrupted": "KILLED", "failed": "FAILED"}
_LONGEST_NAME, _LONGEST_VALUE = 250, 6000


class MlflowTracker(Tracker):
    """Logs through a client of its own, so the program's active MLflow run is left alone."""

    def __init__(self, run: TrackedRun) -> None:
        self._mlflow = mlflow = import_extra("mlflow", "mlflow")
        # MLflow's default is a database, which mlflow-skinny cannot open.
        os.environ.setdefault("MLFLOW_ALLOW_FILE_STORE", "true")
        uri = None if mlflow.is_tracking_uri_set() else Path("mlruns").absolute().as_uri()
        self._client = mlflow.MlflowClient(uri)
        self._step_column = run.step_column
        experiment = self._experiment_id()
        found = self._client.search_runs([experiment], f"tags.`{_ID_TAG}` = '{run.id}'")
        naming = {"tags": {_ID_TAG: run.id}, "run_name": run.folder().name}
        own = found[0] if found else self._client.create_run(experiment, **naming)
        self._id = own.info.run_id
        self._parameters = set(own.data.params)
        self._client.update_run(self._id, "RUNNING")
        self.n_rows = int(own.data.tags.get(_ROWS_TAG, 0))

    def log_config(self, config: dict[str, object]) -> None:
        """MLflow's parameters cannot change, so only the artifact config.json has later values."""
        texts = {
            _valid_name(name): value if isinstance(value, str) else json.dumps(value)
            for name, value in config.items()
        }
        new = [name for name in texts if name not in self._parameters]
        parameters = [self._mlflow.entities.Param(n, texts[n][:_LONGEST_VALUE]) for n in new]
        self._client.log_batch(self._id, params=parameters)
        self._parameters.update(new)
        self._client.log_dict(self._id, config, "config.json")

    def log_rows(self, rows: list[Values]) -> None:
        """Cells with text are left out, since MLflow's metrics are numbers."""
        now = time.time_ns() // 1_000_000
        metrics = [
            self._mlflow.entities.Metric(_valid_name(name), value, now, int(row[self._step_column]))
            for row in rows
            if self._step_column in row
            for name, value in row.items()
            if not isinstance(value, str)
        ]
        self._client.log_batch(self._id, metrics)
        self.n_rows += len(rows)
        self._client.set_tag(self._id, _ROWS_TAG, self.n_rows)

    def log_policy(self, file: Path) -> None:
        self._client.log_artifact(self._id, str(file))

    def close(self, ending: Ending) -> None:
        self._client.set_terminated(self._id, _STATUS[ending])

    def _experiment_id(self) -> str:
        if experiment_id := os.environ.get("MLFLOW_EXPERIMENT_ID"):
            return experiment_id
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME", "Default")
        found = self._client.get_experiment_by_name(name)
        return str(found.experiment_id if found else self._client.create_experiment(name))


def _valid_name(name: str) -> str:
    """A name that MLflow accepts. It uses names as paths, and one bad name fails a whole batch."""
    parts = re.sub(r"[^\w./ -]", "_", name).split("/")
    return "/".join(re.sub(r"^\.*$|^\.\.", "_", part) for part in parts)[:_LONGEST_NAME]
