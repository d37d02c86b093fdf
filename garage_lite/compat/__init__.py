"""garage's interface, over this library: replace `garage` by `garage_lite.compat` in a script.

In this package, the *core* is the rest of garage_lite. Most classes here have garage's arguments
and methods, and hold an object of the core that does the work, which `to_core()` returns.

Snapshots pickle these objects whole. Moving or renaming a class, or renaming an instance attribute,
therefore changes the file format: see docs/formats.md.
"""

from garage_lite.compat._dtypes import EpisodeBatch, TimeStep, TimeStepBatch
from garage_lite.compat._environment import (
    Environment,
    EnvSpec,
    EnvStep,
    InOutSpec,
    StepType,
    Wrapper,
)
from garage_lite.compat._functions import (
    _Default,
    log_multitask_performance,
    log_performance,
    make_optimizer,
    obtain_evaluation_episodes,
    rollout,
)
from garage_lite.compat.experiment.experiment import wrap_experiment
from garage_lite.compat.trainer import TFTrainer, Trainer

__all__ = [
    "EnvSpec",
    "EnvStep",
    "Environment",
    "EpisodeBatch",
    "InOutSpec",
    "StepType",
    "TFTrainer",
    "TimeStep",
    "TimeStepBatch",
    "Trainer",
    "Wrapper",
    "_Default",
    "log_multitask_performance",
    "log_performance",
    "make_optimizer",
    "obtain_evaluation_episodes",
    "rollout",
    "wrap_experiment",
]
