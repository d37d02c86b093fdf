"""garage's interface, over this library: replace `garage` by `garage_lite.compat` in a script."""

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
