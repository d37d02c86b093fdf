"""garage's CMA-ES."""

from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite import algos
from garage_lite.compat._attributes import Table, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat.np.algos._evolution import TranslatedEvolution
from garage_lite.core import EnvSpec
from garage_lite.core.settings import PopulationSize, Positive, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class CMAES(TranslatedEvolution):
    """Adapts a normal with a full covariance matrix to the ranking of each generation.

    Args:
        n_samples: Candidates in a generation.
        discount: Only for the logged discounted return.
        sigma0: The first spread of each parameter.
    """

    _garage_attributes: ClassVar[Table] = {
        "_sigma0": "core.search_std",
        **refused("_es"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Any,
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
