"""garage's snapshots, task samplers and meta-evaluation."""

import importlib
from typing import Any

from garage_lite.compat.experiment.meta_evaluator import MetaEvaluator
from garage_lite.compat.experiment.snapshotter import SnapshotConfig, Snapshotter
from garage_lite.compat.experiment.task_sampler import (
    ConstructEnvsSampler,
    EnvPoolSampler,
    MetaWorldTaskSampler,
    SetTaskSampler,
    TaskSampler,
)

#: The trainers' earlier homes. They load late, since their modules import this package.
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


def __getattr__(name: str) -> Any:
    if name not in _TRAINERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"garage_lite.compat.{_TRAINERS[name]}"), name)
