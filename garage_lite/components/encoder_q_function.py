"""A continuous Q-function on a user's network that sees observations alone."""

import math
from collections.abc import Sequence

from garage_lite.components.q_functions import ContinuousQFunction
from garage_lite.core import ConfigError, Tensor, configurable


@configurable
class EncoderQFunction(ContinuousQFunction):
    """Encodes the observation with `network`, and adds the action before the hidden layers."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.hidden_sizes:
            raise ConfigError(
                "A critic whose network sees only observations needs hidden layers after it, or "
                "its values would be linear in the action. Give it some, as value_hidden_sizes."
            )

    def _call_network(self, encoded: list[Tensor], extra: Sequence[Tensor]) -> Tensor:
        b, features = self.backend, super()._call_network(encoded, ())
        return b.concat([b.reshape(features, (-1, math.prod(features.shape[1:]))), *extra])
