"""What the built-in algorithms share."""

import abc
import collections
import functools
from collections.abc import Iterator, Mapping
from dataclasses import field
from typing import Any, ClassVar, Protocol

import numpy as np

from garage_lite.algos.trainable import Trainable
from garage_lite.components import Component, Policy
from garage_lite.components.component import common_backend
from garage_lite.core import (
    Backend,
    ConfigError,
    Configurable,
    EnvSpec,
    NonFiniteError,
    StepBatch,
    Tensor,
    configurable,
    get_backend,
    new_generator,
    tabular,
    tree,
)
from garage_lite.core.backend import Compiled
from garage_lite.core.env_spec import check_env_spec, check_same_spaces
from garage_lite.core.foreign_state import as_stateful
from garage_lite.sampler import Exploration

Metrics = dict[str, Tensor]


class Runner(Protocol):
    """What an algorithm uses of `LocalRunner`."""

    @property
    def batch_size(self) -> int: ...

    @property
    def progress(self) -> float: ...

    @property
    def n_epochs(self) -> int: ...

    @property
    def total_env_steps(self) -> int: ...

    @property
    def sampler(self) -> Any: ...

    def step_epochs(self) -> Iterator[int]: ...

    def obtain_steps(
        self, batch_size: int | None = None, *, exploration: Exploration | None = None
    ) -> StepBatch: ...


@configurable
class Algorithm(Configurable, Trainable, abc.ABC):
    """The base of the built-in algorithms. Your own needs only `policy` and `train(runner)`.

    Attributes:
        compile: Whether to optimise the update: see `optimize` at `Backend.compile`.
    """

    env_spec: EnvSpec = field(kw_only=False)
    policy: Policy = field(kw_only=False)
    compile: bool | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("_policy", "_rng")

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        super().__post_init__()
        self._check_policy()
        self._policy = as_stateful(self.policy)
        for name, part in self.arguments().items():
            if isinstance(spec := getattr(part, "env_spec", None), EnvSpec):
                check_same_spaces(f"The {name}", spec, self.env_spec)
        self._rng = new_generator()
        self._metrics: dict[str, list[Tensor]] = collections.defaultdict(list)

    @functools.cached_property
    def backend(self) -> Backend:
        return getattr(self.policy, "backend", get_backend("np"))

    def __setattr__(self, name: str, value: Any) -> None:
        """A setting that is changed in mid-run must reach the compiled update too."""
        super().__setattr__(name, value)
        if name in self.__dataclass_fields__:
            for part in tree.leaves(vars(self)):
                if isinstance(part, Compiled):
                    part.reset()

    @abc.abstractmethod
    def train(self, runner: Runner) -> None: ...

    def take_metrics(self) -> dict[str, float]:
        """The mean of each metric since the last call."""
        b, collected = self.backend, self._metrics
        self._metrics = collections.defaultdict(list)
        means = {
            name: float(np.concatenate([b.numpy(value).ravel() for value in values]).mean())
            for name, values in collected.items()
        }
        for name, value in means.items():
            if not np.isfinite(value):
                raise NonFiniteError(
                    f"{type(self).__name__} diverged: its {name} is {value}. Try a lower lr, "
                    "or scale down the env's rewards and observations."
                )
        return means

    def _note(self, metrics: Mapping[str, Tensor]) -> None:
        """Keep metrics as they are until the epoch ends, so that a GPU need not be waited for."""
        for name, value in metrics.items():
            self._metrics[name].append(value)

    def _record_metrics(self) -> None:
        for name, value in sorted(self.take_metrics().items()):
            tabular.record(name, value)

    def _check_policy(self) -> None:
        self._require("policy", Policy, "a policy from garage_lite.torch or garage_lite.tf")
        common_backend(type(self).__name__, **self._networks_that_learn())

    def _networks_that_learn(self) -> dict[str, Any]:
        return self.arguments()

    def _shuffled(self, n_rows: int, rows_each: float, n_passes: int) -> np.ndarray:
        """Row numbers in equal minibatches of about `rows_each`. A pass omits any remainder."""
        count = min(n_rows, max(1, round(n_rows / rows_each)))
        passes = np.stack([self._rng.permutation(n_rows) for _ in range(n_passes)])
        return passes[:, : n_rows - n_rows % count].reshape(count * n_passes, -1)

    def _require(self, name: str, kind: Any, expected: str) -> None:
        part = getattr(self, name)
        if not isinstance(part, kind):
            raise ConfigError(
                f"{type(self).__name__}'s {name} must be {expected}, not a {type(part).__name__}."
            )

    def _update_obs_statistics(self, observations: Any, *parts: Any) -> None:
        for part in parts:
            if isinstance(part, Component) and hasattr(part, "update_obs_statistics"):
                part.update_obs_statistics(observations)
