"""The core's linear baseline, with garage's signature."""

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.compat.np.baselines.baseline import Baseline, Path
from garage_lite.core import EnvSpec
from garage_lite.np import baselines


class LinearFeatureBaseline(baselines.LinearFeatureBaseline, Baseline):
    """Ridge regression on the observation, its square and the time (Duan et al. 2016).

    It has no parameters until it is fitted, so a subclass's `_features` may have any width.

    Attributes:
        lower_bound: Observations are clipped to this and to `upper_bound`.
    """

    state_fields = ("lower_bound", "upper_bound")

    def __init__(
        self, env_spec: EnvSpec, reg_coeff: float = 1e-5, name: str = "LinearFeatureBaseline"
    ) -> None:
        super().__init__(env_spec, reg_coeff=reg_coeff, name=name)
        self.lower_bound, self.upper_bound = super()._observation_bounds
        self.set_param_values(None)

    def predict(self, paths: Path) -> np.ndarray:
        """A value for each step of one episode: 0 until it is fitted."""
        return super().predict(paths) if self._is_fitted else np.zeros(len(self._features(paths)))

    def get_param_values(self) -> np.ndarray | None:  # type: ignore[override]
        return super().get_param_values() if self._is_fitted else None

    def set_param_values(self, flattened_params: ArrayLike | None) -> None:
        self._coefficients = np.array([] if flattened_params is None else flattened_params, float)

    @property
    def _is_fitted(self) -> bool:
        return bool(self._coefficients.size)

    @property
    def _observation_bounds(self) -> tuple[float, float]:
        return self.lower_bound, self.upper_bound
