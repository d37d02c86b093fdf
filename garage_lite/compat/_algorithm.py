"""The base of garage's algorithms. Each holds one of the core's, which does the learning."""

from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite.algos import Algorithm
from garage_lite.compat._attributes import (
    AttributeTable,
    GarageAttributes,
    Refusal,
    attribute_table,
)
from garage_lite.compat._core_spec import core_spec
from garage_lite.compat._facade import Facade
from garage_lite.compat._types import Agent
from garage_lite.compat.np.algos.rl_algorithm import RLAlgorithm
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.env_spec import check_same_spaces
from garage_lite.sampler import Sampler as CoreSampler

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler

FIXED_NETWORK = Refusal(
    "is a network that the algorithm was built around, and cannot be replaced. Build a new "
    "algorithm, or copy the weights in, with load_state_dict or set_param_values."
)
NEVER_CALLED = Refusal(
    "is a method of garage's algorithm that is never called here, so it can be neither used nor "
    "overridden. Subclass the algorithm in garage_lite.algos instead, and override one of its "
    "hooks: see 'Changing an algorithm' in the manual."
)


class TranslatedAlgorithm(GarageAttributes, RLAlgorithm, Facade):
    """Builds an algorithm of the core from garage's arguments, and runs garage's epochs with it.

    Attributes:
        core: The algorithm that learns. A subclass's constructor makes it.
    """

    core: Algorithm

    _env_spec: EnvSpec
    _garage_attributes: ClassVar[AttributeTable] = {
        "_env_spec": "env_spec",
        "policy": FIXED_NETWORK,
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Agent,
        sampler: "Sampler | None",
        max_path_length: int | None = None,
    ) -> None:
        for name, entry in attribute_table(type(self)).items():
            if entry is NEVER_CALLED and hasattr(self, name):
                raise ConfigError(self._refusal_message(name))
        self.env_spec = env_spec
        self.policy: Any = policy  # Subclasses declare their framework's class of policy.
        self.max_episode_length = max_path_length or env_spec.max_episode_length
        self._sampler = sampler

    def __setattr__(self, name: str, value: object) -> None:
        if name == "env_spec" and self._is_built:
            check_same_spaces("The algorithm", self.env_spec, core_spec(value))
        super().__setattr__(name, value)
        if name == "core":
            # A subclass may assign `self._discount` before it calls our constructor. That value
            # would hide the core's, so drop it. In garage the constructor overwrites it too.
            for alias, entry in attribute_table(type(self)).items():
                if isinstance(entry, str):
                    vars(self).pop(alias, None)

    def to_core(self) -> Algorithm:
        return self.core

    def sampler_for_run(
        self, env: object, sampler: "Sampler", batch_size: int | None
    ) -> CoreSampler:
        """The core's sampler for a run. The runner counts its steps, and saves it in snapshots.

        Args:
            env: The env that `Trainer.setup` was given.
            sampler: The algorithm's own sampler, or else the one that `Trainer.setup` made.
            batch_size: The batch size that `Trainer.train` was given.
        """
        del env  # The sampler has envs of its own.
        return sampler.sized_for(batch_size)

    def steps_in_epoch(self, batch_size: int) -> int:
        """About how many env steps an epoch takes, or 0 if that is not known.

        Args:
            batch_size: The batch size that `Trainer.train` was given, or 0 if it was given none.
        """
        return batch_size

    @property
    def _is_built(self) -> bool:
        return "core" in vars(self)
