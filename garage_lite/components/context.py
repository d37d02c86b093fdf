"""Networks that infer a task from its transitions, and that act on what was inferred."""

import math
from dataclasses import field

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import common_backend
from garage_lite.components.layers import Dense, Layered, Nonlinearity
from garage_lite.components.policy import Policy
from garage_lite.components.preprocessing import Preprocessor
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, configurable, tree
from garage_lite.core.env_spec import check_env_spec, check_same_spaces
from garage_lite.core.settings import Width, check
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution, Gaussian

_LEAST_VARIANCE = 1e-7
_NORMALIZED_LIMIT = 10.0


def with_latents(observations: Tree, latents: Tensor) -> dict[str, Tree]:
    """What a network that was built from `ConditionedPolicy.spec_for` takes as observations."""
    return {"observation": observations, "latent": latents}


@configurable
class ConditionedPolicy(Policy):
    """An ordinary policy for the env, made of one that also sees a latent vector.

    Attributes:
        policy: Built from `spec_for(env_spec, latent_size)`. This one shares its weights.
        latent: The variable that holds the vector. It is 0 until `with_latent` gives another.
    """

    policy: Policy = field(kw_only=False)

    @staticmethod
    def spec_for(env_spec: EnvSpec, latent_size: int) -> EnvSpec:
        """The spec whose observations are dicts of the env's "observation" and the "latent"."""
        latents = spaces.Box(-np.inf, np.inf, (check("latent_size", latent_size, Width),))
        space = spaces.Dict(with_latents(env_spec.observation_space, latents))
        return EnvSpec(space, env_spec.action_space, env_spec.max_episode_length)

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        self._check_policy()
        if self.policy.backend_name == self.backend_name:
            self.device = self.policy.device
        super().__post_init__()
        common_backend(type(self).__name__, wrapper=self, policy=self.policy)
        self.add_variable("latent", np.zeros(self.latent_size), trainable=False)

    @property
    def latent_size(self) -> int:
        return int(self.policy.observation_space["latent"].flat_dim)

    def with_latent(self, latent: np.ndarray) -> "ConditionedPolicy":
        """A copy that acts on this vector."""
        values = np.array(latent, np.float32)
        if values.shape != (self.latent_size,) or not np.isfinite(values).all():
            raise ConfigError(f"A latent is {self.latent_size} finite numbers, not {latent!r}.")
        twin = self.clone()
        twin.backend.assign(twin._get("latent"), values)
        return twin

    def forward(self, observations: Tree) -> Distribution:
        """The observations have one leading axis."""
        b, observations = self.backend, self.backend.tensors(observations)
        shape = (b.shape(tree.leaves(observations)[0])[0], self.latent_size)
        return self.policy(with_latents(observations, b.broadcast_to(self._get("latent"), shape)))

    def distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        return self.policy.distribution(backend, **parameters)

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and self.policy.is_built_in

    @property
    def has_built_in_forward(self) -> bool:
        return super().has_built_in_forward and self.policy.has_built_in_forward

    def _is_convolutional(self) -> bool:
        return self.policy._is_convolutional()

    def _check_policy(self) -> None:
        space = self.policy.observation_space if isinstance(self.policy, Policy) else None
        if not (isinstance(space, spaces.Dict) and "latent" in space.spaces):
            raise ConfigError(
                f"{type(self).__name__} needs a policy that was built from "
                "ConditionedPolicy.spec_for(env.spec, latent_size)."
            )
        wanted = self.spec_for(self.env_spec, self.latent_size)
        check_same_spaces(f"{type(self).__name__}'s policy", self.policy.env_spec, wanted)
        if self.policy.memory_size:
            raise ConfigError(f"{type(self).__name__} takes a policy without memory.")


@configurable
class ContextEncoder(Layered):
    """Infers a Gaussian over a latent vector from a context: any number of a task's transitions.

    An MLP gives a Gaussian for each transition, and the result is their normalised product, so
    the order of the transitions does not matter.

    Attributes:
        sees_next_observations: Needed where tasks differ in their dynamics, not in their rewards.
        normalize_obs: Standardise the inputs, rewards included, by running statistics.
    """

    env_spec: EnvSpec = field(kw_only=False)
    latent_size: Width = field(default=5, kw_only=False)
    sees_next_observations: bool = False
    normalize_obs: bool = False
    hidden_nonlinearity: Nonlinearity = "relu"

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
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
        self._hidden = self._hidden_layers(sum(self._widths))
        self._output = Dense(self, "output", self._hidden.n_outputs, 2 * self.latent_size)

    def forward(self, context: dict[str, Tree]) -> Gaussian:
        """The Gaussian of each task.

        Args:
            context: "observations", "actions", "rewards" and "next_observations", each of shape
                (task, transition, ...).
        """
        b, size = self.backend, self.latent_size
        encoded, leading = self._preprocessor(context)
        rows = [b.reshape(x, (-1, width)) for x, width in zip(encoded, self._widths, strict=True)]
        outputs = b.reshape(self._output(self._hidden(b.concat(rows))), (*leading, 2 * size))
        precisions = 1 / b.maximum(b.softplus(outputs[..., size:]), _LEAST_VARIANCE)
        total = b.sum(precisions, -2)
        return Gaussian(b, b.sum(precisions * outputs[..., :size], -2) / total, -0.5 * b.log(total))

    def update_obs_statistics(self, context: dict[str, Tree]) -> None:
        """Take in transitions with one leading axis. Without `normalize_obs` it does nothing."""
        if self.normalize_obs:
            self._preprocessor.update_statistics(context)
