"""A run's logs: the console, progress.csv, debug.log and TensorBoard events."""

from garage_lite.experiment.logs.run_log import RunLog

__all__ = ["RunLog"]
