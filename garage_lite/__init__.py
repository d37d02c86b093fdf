"""Reinforcement-learning parts and algorithms, written once for torch and TensorFlow."""

import importlib
from typing import TYPE_CHECKING

from garage_lite.core import EnvSpec, EnvStep, EpisodeBatch, StepBatch, StepType

if TYPE_CHECKING:
    from garage_lite.experiment import adapt, load_policy, wrap_experiment
    from garage_lite.recipes import register_algorithm, resume, train
    from garage_lite.sampler import rollout
    from garage_lite.tools import (
        export,
        import_sb3,
        list_algorithms,
        list_settings,
        play,
        plot,
        record,
    )

__all__ = [
    "EnvSpec",
    "EnvStep",
    "EpisodeBatch",
    "StepBatch",
    "StepType",
    "adapt",
    "export",
    "import_sb3",
    "list_algorithms",
    "list_settings",
    "load_policy",
    "play",
    "plot",
    "record",
    "register_algorithm",
    "resume",
    "rollout",
    "train",
    "wrap_experiment",
]

# The package of each name that is imported on first use, so that workers and deployed policies
# start fast.
_LAZY = {
    "adapt": "experiment",
    "export": "tools",
    "import_sb3": "tools",
    "list_algorithms": "tools",
    "list_settings": "tools",
    "load_policy": "experiment",
    "play": "tools",
    "plot": "tools",
    "record": "tools",
    "register_algorithm": "recipes",
    "resume": "recipes",
    "rollout": "sampler",
    "train": "recipes",
    "wrap_experiment": "experiment",
}


# Hidden from type checkers, which would otherwise accept a misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'garage_lite' has no attribute {name!r}")
        return getattr(importlib.import_module(f"garage_lite.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
