"""The base of garage's algorithms, each of which drives one of the core's."""

from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite.algos import Algorithm
from garage_lite.compat._attributes import GarageAttributes, Refusal, Table, table_of
from garage_lite.compat._facade import Facade
from garage_lite.compat.np.algos.rl_algorithm import RLAlgorithm
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.env_spec import check_same_spaces
from garage_lite.sampler import Sampler as CoreSampler

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler

NETWORK = Refusal(
    "is a network that the algorithm was built around, and cannot be replaced. Build a new "
    "algorithm, or copy the weights in, with load_state_dict or set_param_values."
)
UNCALLED = Refusal(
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

    _garage_attributes: ClassVar[Table] = {"_env_spec": "env_spec", "policy": NETWORK}

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Any,
        sampler: "Sampler | None",
        max_path_length: int | None = None,
    ) -> None:
        for name, entry in table_of(type(self)).items():
            if entry is UNCALLED and hasattr(self, name):
                raise ConfigError(self._refusal_of(name))
        self.env_spec = env_spec
        self.policy = policy
        self.max_episode_length = max_path_length or env_spec.max_episode_length
        self._sampler = sampler

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "env_spec" and self._is_built:
            check_same_spaces("The algorithm", self.env_spec, value)
        super().__setattr__(name, value)
        if name == "core":  # As in garage, the constructor's values replace any from before it.
            for alias, entry in table_of(type(self)).items():
                if isinstance(entry, str):
                    vars(self).pop(alias, None)

    def to_core(self) -> Algorithm:
        return self.core

    def sampler_for_run(self, env: Any, sampler: "Sampler", batch_size: int | None) -> CoreSampler:
        """The core's sampler that the run steps, counts and saves.

        Args:
            env: What `Trainer.setup` was given.
            sampler: The algorithm's own, or else the one that `Trainer.setup` made.
            batch_size: What `Trainer.train` was given.
        """
        del env  # The sampler has envs of its own.
        return sampler.sized_for(batch_size)

    def steps_in_epoch(self, batch_size: int | None) -> int | None:
        """About how many env steps an epoch takes, given the `batch_size` of `Trainer.train`."""
        return batch_size

    @property
    def _is_built(self) -> bool:
        return "core" in vars(self)
