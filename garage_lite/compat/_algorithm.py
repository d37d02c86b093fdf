"""The base of garage's algorithms, each of which drives one of the core's."""

from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite.algos import Algorithm
from garage_lite.compat._facade import Facade
from garage_lite.compat.np.algos.rl_algorithm import RLAlgorithm
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.sampler import Sampler as CoreSampler

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class TranslatedAlgorithm(RLAlgorithm, Facade):
    """Builds an algorithm of the core from garage's arguments, and runs garage's epochs with it.

    Attributes:
        core: The algorithm that learns. A subclass's constructor makes it.
    """

    core: Algorithm

    #: garage's private methods that users override. Here nothing would call them.
    private_hooks: ClassVar[tuple[str, ...]] = ()

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Any,
        sampler: "Sampler | None",
        max_path_length: int | None = None,
    ) -> None:
        self._refuse_private_hooks()
        self.env_spec = env_spec
        self.policy = policy
        self.max_episode_length = max_path_length or env_spec.max_episode_length
        self._sampler = sampler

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

    def _refuse_private_hooks(self) -> None:
        users_classes = [
            cls for cls in type(self).__mro__ if not cls.__module__.startswith("garage_lite.")
        ]
        for cls in users_classes:
            for name in vars(cls).keys() & set(self.private_hooks):
                raise ConfigError(
                    f"{cls.__name__} overrides {name}, a private method of garage's algorithm that "
                    "is never called here. Subclass the algorithm in garage_lite.algos instead, "
                    "and override one of its hooks: see 'Changing an algorithm' in the manual."
                )
