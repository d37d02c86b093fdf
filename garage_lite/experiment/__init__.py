"""Running experiments: the runner, snapshots, logs and evaluation."""

from garage_lite.core import logger, set_seed, tabular
from garage_lite.experiment.context import ExperimentContext, wrap_experiment
from garage_lite.experiment.files.policy_file import load_policy, save_policy, stored_statistics
from garage_lite.experiment.meta import MetaEvaluator, adapt
from garage_lite.experiment.runner import LocalRunner, Trainer
from garage_lite.experiment.warm_start import init_from
from garage_lite.sampler.evaluation import evaluate, evaluation_scores

__all__ = [
    "ExperimentContext",
    "LocalRunner",
    "MetaEvaluator",
    "Trainer",
    "adapt",
    "evaluate",
    "evaluation_scores",
    "init_from",
    "load_policy",
    "logger",
    "save_policy",
    "set_seed",
    "stored_statistics",
    "tabular",
    "wrap_experiment",
]
