"""Baselines with no network, which go with either back end, and value networks for predicting."""

from collections.abc import Mapping, Sequence
from dataclasses import field
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.components import baselines
from garage_lite.components.baselines import join_paths
from garage_lite.components.component import parameter_vector
from garage_lite.core import Configurable, EnvSpec, configurable, tree
from garage_lite.core.env_spec import check_env_spec
from garage_lite.core.settings import Positive
from garage_lite.core.tree import Tree
from garage_lite.np.native import NumpyModule
from garage_lite.spaces.nested import NestedSpace

__all__ = [
    "ContinuousMLPBaseline",
    "GaussianCNNBaseline",
    "GaussianGRUBaseline",
    "GaussianLSTMBaseline",
    "GaussianMLPBaseline",
    "LinearFeatureBaseline",
    "ZeroBaseline",
]


class ContinuousMLPBaseline(NumpyModule, baselines.ValueNetwork):
    __doc__ = baselines.ValueNetwork.__doc__


class GaussianCNNBaseline(NumpyModule, baselines.GaussianCNNBaseline):
    __doc__ = baselines.GaussianCNNBaseline.__doc__


class GaussianMLPBaseline(NumpyModule, baselines.GaussianMLPBaseline):
    __doc__ = baselines.GaussianMLPBaseline.__doc__


class GaussianGRUBaseline(NumpyModule, baselines.GaussianGRUBaseline):
    __doc__ = baselines.GaussianGRUBaseline.__doc__


class GaussianLSTMBaseline(NumpyModule, baselines.GaussianLSTMBaseline):
    __doc__ = baselines.GaussianLSTMBaseline.__doc__


@configurable
class ZeroBaseline(Configurable):
    """Always predicts 0."""

    env_spec: EnvSpec = field(kw_only=False)
    name: str | None = None

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        super().__post_init__()
        self.name = self.name or type(self).__name__

    def fit(self, paths: Sequence[Mapping[str, Any]]) -> None:
        """There is nothing to learn."""

    def predict(self, path: Mapping[str, Any]) -> np.ndarray:
        return np.zeros(tree.length(self.env_spec.observation_space.batch(path["observations"])))


@configurable
class LinearFeatureBaseline(Configurable):
    """Ridge regression on the observation, its square and the time (Duan et al. 2016).

    A path that starts in the middle of an episode must give its "timesteps".
    """

    env_spec: EnvSpec = field(kw_only=False)
    reg_coeff: Positive = 1e-5
    name: str | None = None

    state_fields: ClassVar[tuple[str, ...]] = ("_coefficients",)

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        super().__post_init__()
        self.name = self.name or type(self).__name__
        self._coefficients = np.zeros(2 * self.env_spec.observation_space.flat_dim + 4)

    def fit(self, paths: Sequence[Mapping[str, Any]]) -> None:
        _, returns = join_paths(self.env_spec.observation_space, paths)
        features = np.concatenate([self._features(path) for path in paths])
        # Solve the smaller of the two equivalent systems: images have more features than samples.
        if len(features) < features.shape[1]:
            self._coefficients = features.T @ self._solve(features @ features.T, returns)
        else:
            self._coefficients = self._solve(features.T @ features, features.T @ returns)

    def predict(self, path: Mapping[str, Any]) -> np.ndarray:
        return self._features(path) @ self._coefficients

    def get_param_values(self) -> np.ndarray:
        return self._coefficients.copy()

    def set_param_values(self, values: ArrayLike) -> None:
        vector = parameter_vector(self.name, values, len(self._coefficients))
        self._coefficients = vector.astype(np.float64)

    def _solve(self, gram: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(gram + self.reg_coeff * np.eye(len(gram)), targets)[0]

    @property
    def _observation_bounds(self) -> tuple[float, float]:
        return -10, 10

    def _features(self, path: Mapping[str, Any]) -> np.ndarray:
        space = self.env_spec.observation_space
        rows = _scaled_rows(space, space.batch(path["observations"]))
        rows = np.clip(rows, *self._observation_bounds)
        time = np.asarray(path.get("timesteps", np.arange(len(rows))))[:, None] / 100
        return np.hstack([rows, rows**2, time, time**2, time**3, np.ones_like(time)])


def _scaled_rows(space: spaces.Space, batch: Tree) -> np.ndarray:
    """The flattened observations, with pixels divided by 255."""
    if isinstance(space, NestedSpace):
        return np.hstack([_scaled_rows(part, batch[key]) for key, part in space.parts()])
    rows = space.flatten_n(batch).astype(np.float64)
    return rows / 255 if isinstance(space, spaces.Image) else rows
