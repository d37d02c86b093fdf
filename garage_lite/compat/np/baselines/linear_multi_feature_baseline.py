"""A linear baseline on any of a path's entries."""

from collections.abc import Sequence

import numpy as np

from garage_lite.compat.np.baselines.baseline import Path
from garage_lite.compat.np.baselines.linear_feature_baseline import LinearFeatureBaseline
from garage_lite.core import ConfigError, EnvSpec


class LinearMultiFeatureBaseline(LinearFeatureBaseline):
    """Ridge regression on some entries of the paths and on their squares, without the time.

    Args:
        features: The keys, by default "observations". `TEPPO` adds "tasks" and "latents".
    """

    def __init__(
        self,
        env_spec: EnvSpec,
        features: Sequence[str] | None = None,
        reg_coeff: float = 1e-5,
        name: str = "LinearMultiFeatureBaseline",
    ) -> None:
        super().__init__(env_spec, reg_coeff, name)
        self._keys = tuple(features or ["observations"])

    def _features(self, path: Path) -> np.ndarray:
        if missing := [key for key in self._keys if key not in path]:
            raise ConfigError(
                f"{self.name} needs the features {missing}, but a path has only {list(path)}. "
                "Choose its features from those."
            )
        n_steps = len(path["observations"])
        rows = np.hstack([np.reshape(path[key], (n_steps, -1)) for key in self._keys], dtype=float)
        rows = rows.clip(*self._observation_bounds)
        return np.column_stack([rows, np.square(rows), np.ones(n_steps)])
