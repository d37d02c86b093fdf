"""The baseline that does nothing."""

from collections.abc import Sequence

import numpy as np

from garage_lite.compat.np.baselines.baseline import Baseline, Path
from garage_lite.core import EnvSpec


class ZeroBaseline(Baseline):
    """Always predicts 0."""

    def __init__(self, env_spec: EnvSpec | None) -> None:
        del env_spec  # The prediction is the same for every env.

    def fit(self, paths: Sequence[Path]) -> None:
        del paths  # There is nothing to learn.

    def predict(self, path: Path) -> np.ndarray:
        return np.zeros(np.shape(path["rewards"]))

    def predict_n(self, paths: Sequence[Path]) -> list[np.ndarray]:
        return list(map(self.predict, paths))

    def get_param_values(self, **kwargs: object) -> None:
        del kwargs  # It has no parameters.

    def set_param_values(self, val: object, **kwargs: object) -> None:
        del val, kwargs  # It has no parameters.
