"""garage's snapshots, task samplers and meta-evaluation."""

import importlib
from typing import TYPE_CHECKING

from garage_lite.compat.experiment.meta_evaluator import MetaEvaluator
from garage_lite.compat.experiment.snapshotter import SnapshotConfig, Snapshotter
from garage_lite.compat.experiment.task_sampler import (
    ConstructEnvsSampler,
    EnvPoolSampler,
    MetaWorldTaskSampler,
    SetTaskSampler,
    TaskSampler,
)

#: The module of each trainer. They are imported on first use, since they import this package.
_TRAINERS = {
    "LocalRunner": "experiment.local_runner",
    "LocalTFRunner": "experiment.local_runner",
    "TFTrainer": "trainer",
    "Trainer": "trainer",
}

__all__ = [
    "ConstructEnvsSampler",
    "EnvPoolSampler",
    "LocalRunner",
    "LocalTFRunner",
    "MetaEvaluator",
    "MetaWorldTaskSampler",
    "SetTaskSampler",
    "SnapshotConfig",
    "Snapshotter",
    "TFTrainer",
    "TaskSampler",
    "Trainer",
]


if TYPE_CHECKING:
    from garage_lite.compat.experiment.local_runner import LocalRunner, LocalTFRunner
    from garage_lite.compat.trainer import TFTrainer, Trainer
else:

    def __getattr__(name: str) -> type:
        if name not in _TRAINERS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"garage_lite.compat.{_TRAINERS[name]}"), name)
