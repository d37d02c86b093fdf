"""A network that infers a task from its transitions."""

import math
from dataclasses import field

import numpy as np

from garage_lite import spaces
from garage_lite.components.layers import Dense, Layered, Nonlinearity
from garage_lite.components.preprocessing import Preprocessor
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, configurable
from garage_lite.core.env_spec import check_env_spec
from garage_lite.core.protocols import NativeModule
from garage_lite.core.settings import Width
from garage_lite.core.tree import Tree
from garage_lite.functional import Gaussian

_LEAST_VARIANCE = 1e-7
_NORMALIZED_LIMIT = 10.0


@configurable
class ContextEncoder(Layered):
    """Infers a Gaussian over a latent vector from a context: any number of a task's transitions.

    An MLP gives a Gaussian for each transition, and the result is their normalised product, so
    the order of the transitions does not matter.

    Attributes:
        sees_next_observations: Needed where tasks differ in their dynamics, not in their rewards.
        normalize_obs: Standardise the inputs, rewards included, by running statistics.
        network: Your own module in place of the MLP. It maps a dict with a row for each transition
            to what `posterior_from` takes.
    """

    env_spec: EnvSpec = field(kw_only=False)
    latent_size: Width = field(default=5, kw_only=False)
    sees_next_observations: bool = False
    normalize_obs: bool = False
    hidden_nonlinearity: Nonlinearity = "relu"
    network: NativeModule = None

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        if self.network is not None and self.hidden_sizes:
            raise ConfigError("A ContextEncoder's network replaces its MLP: drop hidden_sizes.")
        if self.network is not None:
            self.hidden_sizes = ()
        super().__post_init__()
        parts = {
            "observations": self.env_spec.observation_space,
            "actions": self.env_spec.action_space,
            "rewards": spaces.Box(-np.inf, np.inf, ()),
        }
        if self.sees_next_observations:
            parts["next_observations"] = self.env_spec.observation_space
        self._preprocessor = Preprocessor(
            self, spaces.Dict(parts), normalize=self.normalize_obs, limit=_NORMALIZED_LIMIT
        )
        self._widths = tuple(math.prod(leaf.shape) for leaf in self._preprocessor.inputs)
        if self.network is None:
            self._hidden = self._hidden_layers(sum(self._widths))
            self._output = Dense(self, "output", self._hidden.n_outputs, 2 * self.latent_size)
        else:
            self.backend.place_network(self.network)

    def forward(self, context: dict[str, Tree]) -> Gaussian:
        """The Gaussian of each task.

        Args:
            context: "observations", "actions", "rewards" and "next_observations", each of shape
                (task, transition, ...).
        """
        b = self.backend
        encoded, leading = self._preprocessor(context)
        rows = [b.reshape(x, (-1, width)) for x, width in zip(encoded, self._widths, strict=True)]
        if self.network is None:
            outputs = self._output(self._hidden(b.concat(rows)))
        else:
            outputs = self._call_users_network(self.network, [self._preprocessor.nest(rows)])
        return posterior_from(b, b.reshape(outputs, (*leading, 2 * self.latent_size)))

    def update_obs_statistics(self, context: dict[str, Tree]) -> None:
        """With `normalize_obs`, add transitions with one leading axis to the statistics."""
        if self.normalize_obs:
            self._preprocessor.update_statistics(context)


def posterior_from(backend: Backend, outputs: Tensor) -> Gaussian:
    """The normalised product of one Gaussian for each transition.

    Args:
        outputs: Of shape (task, transition, 2 * latent_size): the means, and then the variances
            before a softplus.
    """
    b, size = backend, outputs.shape[-1] // 2
    precisions = 1 / b.maximum(b.softplus(outputs[..., size:]), _LEAST_VARIANCE)
    total = b.sum(precisions, -2)
    return Gaussian(b, b.sum(precisions * outputs[..., :size], -2) / total, -0.5 * b.log(total))
