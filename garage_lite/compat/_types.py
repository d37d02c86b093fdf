"""The types of the arguments that many of garage's constructors share.

The types of `envs` and `env_update` are in `sampler.env_update`, beside `EnvUpdate`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from garage_lite import components
from garage_lite.compat.np.policies.policy import Policy
from garage_lite.core.protocols import Action, Info, Observation

_T = TypeVar("_T")


class Agent(Protocol):
    """Whatever can play an episode: a policy, an exploration policy, or a user's own class."""

    def get_action(self, observation: Observation, /) -> tuple[Action, Info]: ...

    def reset(self) -> object: ...


class HasTrain(Protocol):
    """Whatever a `Trainer` can train. It need not inherit from `RLAlgorithm`."""

    def train(self, trainer: Any, /) -> Any: ...


class ReplayBufferLike(Protocol):
    """A `PathBuffer`, or a user's class with those of its methods that the algorithm calls."""

    @property
    def n_transitions_stored(self) -> int: ...


#: The `policy` of a built-in algorithm: one in garage's style, or one of the core's.
TrainablePolicy: TypeAlias = Policy | components.Policy

#: What an agent's `get_param_values` returns.
ParamValues: TypeAlias = Mapping[str, object] | tuple[object, ...] | np.ndarray
#: Another agent, new parameters for the present agent, or None to change nothing.
AgentUpdate: TypeAlias = Agent | ParamValues | None
#: One update for all workers, or a list with one for each.
AgentUpdates: TypeAlias = AgentUpdate | Sequence[AgentUpdate]

#: A class, or a pair of a class and its arguments, as in `(torch.optim.Adam, {"lr": 1e-3})`.
ClassOrPair: TypeAlias = Callable[..., _T] | tuple[Callable[..., _T], Mapping[str, object]]
#: How garage's constructors take an optimizer.
OptimizerChoice: TypeAlias = ClassOrPair[object]
#: Keywords of `Backend.optimizer`, such as `{"kind": "adam", "lr": 1e-3}`.
OptimizerSettings: TypeAlias = dict[str, Any]
