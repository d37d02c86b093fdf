"""garage's cross-entropy method."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

from garage_lite import algos
from garage_lite.compat._attributes import Table, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._refusals import refuse
from garage_lite.compat.np.algos._evolution import TranslatedEvolution
from garage_lite.core import EnvSpec
from garage_lite.core.settings import Fraction, NonNegative, PopulationSize, Positive, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class CEM(TranslatedEvolution):
    """Fits independent normals to the best candidates of each generation.

    Args:
        n_samples: Candidates in a generation. The very first is the policy as it was given.
        discount: Only for the logged discounted return.
        init_std: The first spread of each parameter.
        best_frac: The share of the candidates that the normals are fitted to, rounded down.
        extra_std: Its square is added to their variance, from the first generation on.
        extra_decay_time: The number of epochs over which that addition fades to nothing.
    """

    _garage_attributes: ClassVar[Table] = {
        "_extra_std": "core.extra_std",
        "_extra_decay_time": "core.extra_generations",
        **refused("_best_frac _n_best _init_std _cur_std _cur_mean _n_params"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: Any,
        sampler: "Sampler | None" = None,
        n_samples: int | None = None,
        discount: float = 0.99,
        init_std: float = 1,
        best_frac: float = 0.05,
        extra_std: float = 1.0,
        extra_decay_time: float = 100,
        max_path_length: int | None = None,
    ) -> None:
        super().__init__(env_spec, policy, sampler, discount, max_path_length)
        size = check("n_samples", n_samples, PopulationSize)
        if not (n_best := int(size * check("best_frac", best_frac, Fraction))):
            advice = f"That is less than one of n_samples={size} candidates: raise either."
            refuse(self, "best_frac", best_frac, advice)
        spreads = {"init_std": init_std, "extra_std": extra_std}
        first_std = math.hypot(*(check(name, std, NonNegative) for name, std in spreads.items()))
        self.core = algos.CEM(
            env_spec,
            core_of(policy),
            population_size=size,
            search_std=first_std,
            elite_fraction=n_best / size,
            extra_std=extra_std,
            extra_generations=math.ceil(check("extra_decay_time", extra_decay_time, Positive)),
            try_start=True,
        )
