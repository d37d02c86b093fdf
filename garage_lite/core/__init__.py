"""The basics that all higher layers use: specs, batches, seeding, state and `Backend`."""

from garage_lite.core import tree
from garage_lite.core._dowel import logger, tabular
from garage_lite.core.adjustable import Adjustable
from garage_lite.core.backend import Backend, Tensor, get_backend
from garage_lite.core.batches import EpisodeBatch, Score, StepBatch
from garage_lite.core.blueprint import Configurable, configurable
from garage_lite.core.env_spec import EnvSpec, EnvStep, StepType
from garage_lite.core.errors import (
    ConfigError,
    EnvError,
    GarageLiteError,
    MissingExtraError,
    NonFiniteError,
    StateError,
    StorageError,
)
from garage_lite.core.optimizer import Optimizer
from garage_lite.core.schedules import Linear, Schedule
from garage_lite.core.seeding import new_generator, set_seed
from garage_lite.core.state import State, Stateful

__all__ = [
    "Adjustable",
    "Backend",
    "ConfigError",
    "Configurable",
    "EnvError",
    "EnvSpec",
    "EnvStep",
    "EpisodeBatch",
    "GarageLiteError",
    "Linear",
    "MissingExtraError",
    "NonFiniteError",
    "Optimizer",
    "Schedule",
    "Score",
    "State",
    "StateError",
    "Stateful",
    "StepBatch",
    "StepType",
    "StorageError",
    "Tensor",
    "configurable",
    "get_backend",
    "logger",
    "new_generator",
    "set_seed",
    "tabular",
    "tree",
]
