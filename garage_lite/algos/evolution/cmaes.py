"""Covariance matrix adaptation, on the `cma` package."""

import warnings
from typing import ClassVar

import numpy as np

from garage_lite.algos.evolution.base import Evolution
from garage_lite.core import ConfigError, State, configurable, pickling
from garage_lite.core.errors import import_extra

_MOST_PARAMETERS_FOR_FULL_COVARIANCE = 1_000


@configurable
class CMAES(Evolution):
    """Adapts a multivariate normal to the ranking of each generation.

    Covariance matrix adaptation (Hansen 2016, arXiv:1604.00772), by the `cma` package. Candidates
    are drawn from N(mean, step_size² C). With x_i the i-th best, and weights w_i that fall with i
    and sum to 1 over the better half,

        mean ← Σ_i w_i x_i

    C then grows along the steps that led to good candidates. The step size starts at `search_std`,
    and grows while consecutive moves of the mean point the same way.

    Attributes:
        diagonal: Adapt only the variances. This is the default above 1,000 parameters, where a full
            covariance matrix is slow to learn and to factor.
    """

    diagonal: bool | None = None

    _smallest_population: ClassVar[int] = 3

    def check_settings(self) -> None:
        super().check_settings()
        if self.diagonal is None:
            n_parameters = np.size(self.policy.get_param_values())
            self.diagonal = n_parameters > _MOST_PARAMETERS_FOR_FULL_COVARIANCE

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name in ("population_size", "search_std", "diagonal"):
            if self.generation or self._returns:
                raise ConfigError(
                    f"{name} cannot change once CMAES has begun, since its covariance depends on "
                    "it. Make a new CMAES from the same policy."
                )
            self.build_parts()

    def build_parts(self) -> None:
        super().build_parts()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About plotting, if matplotlib is missing.
            cma = import_extra("cma", "evolution")
        options = {
            "popsize": self.population_size,
            "CMA_diagonal": self.diagonal,
            "CMA_mirrors": 0,  # These two would draw from NumPy's global generator.
            "AdaptSigma": cma.sigma_adaptation.CMAAdaptSigmaCSA,
            "randn": _Normals(self._rng),
            "seed": np.nan,
            "verbose": -9,
            "signals_filename": "",
        }
        self._strategy = cma.CMAEvolutionStrategy(self.mean, self.search_std, options)

    def ask(self) -> np.ndarray:
        return np.array(self._strategy.ask())

    def tell(self, candidates: np.ndarray, returns: np.ndarray) -> None:
        self._strategy.tell(list(candidates), (-returns).tolist())
        self.mean = np.array(self._strategy.mean)
        self.record_metrics({"SearchStd": np.mean(self._strategy.stds)})

    def get_state(self) -> State:
        strategy = pickling.dump(
            self._strategy, lambda value: "rng" if value is self._rng else None
        )
        return {**super().get_state(), "strategy": strategy}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        self._strategy = pickling.load(state["strategy"], lambda key: self._rng)


class _Normals:
    """`np.random.randn` on the algorithm's own generator.

    Stored pickles call this by its full name, so it must stay here.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def __call__(self, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape)
