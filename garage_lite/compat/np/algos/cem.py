"""garage's cross-entropy method."""

import math
from typing import TYPE_CHECKING, ClassVar

from garage_lite import algos
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import TrainablePolicy
from garage_lite.compat.np.algos._evolution import TranslatedEvolution
from garage_lite.core import EnvSpec
from garage_lite.core.settings import Fraction, NonNegative, PopulationSize, Positive, check

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class CEM(TranslatedEvolution):
    """Fits independent normals to the best candidates of each generation.

    Szita and Lőrincz 2006, "Learning Tetris using the noisy cross-entropy method".

    Args:
        n_samples: The number of candidates in a generation. The first candidate of a run is the
            policy as it was given.
        discount: Used only for the discounted return in the log.
        init_std: The initial standard deviation of each parameter.
        best_frac: The share of the candidates that the normals are fitted to, rounded down.
        extra_std: Its square is added to the normals' variance, from the first generation on.
        extra_decay_time: The number of epochs over which that addition fades to 0.
    """

    _garage_attributes: ClassVar[AttributeTable] = {
        "_extra_std": "core.extra_std",
        "_extra_decay_time": "core.extra_generations",
        **refused("_best_frac _n_best _init_std _cur_std _cur_mean _n_params"),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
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
        n_best = int(size * check("best_frac", best_frac, Fraction))
        if not n_best:
            advice = f"That is less than one of n_samples={size} candidates: raise either."
            refuse(self, "best_frac", best_frac, advice)
        first_std = math.hypot(
            check("init_std", init_std, NonNegative), check("extra_std", extra_std, NonNegative)
        )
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
