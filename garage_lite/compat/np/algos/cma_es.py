"""garage's CMA-ES."""

from typing import TYPE_CHECKING, ClassVar

from garage_lite import algos
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._types import TrainablePolicy
from garage_lite.compat.np.algos._evolution import TranslatedEvolution
from garage_lite.core import EnvSpec
from garage_lite.core.settings import PopulationSize, Positive, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class CMAES(TranslatedEvolution):
    """Adapts a normal with a full covariance matrix to the ranking of each generation.

    Hansen 2016, arXiv:1604.00772.

    Args:
        n_samples: The number of candidates in a generation.
        discount: Used only for the discounted return in the log.
        sigma0: The initial standard deviation of each parameter.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_sigma0": "core.search_std",
        **refused("_es"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        sampler: "Sampler | None" = None,
        n_samples: int | None = None,
        discount: float = 0.99,
        sigma0: float = 1.0,
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(env_spec, policy, sampler, discount, max_path_length)
        self.core = algos.CMAES(
            env_spec,
            core_of(policy),
            population_size=check("n_samples", n_samples, PopulationSize),
            search_std=check("sigma0", sigma0, Positive),
            diagonal=False,
        )
