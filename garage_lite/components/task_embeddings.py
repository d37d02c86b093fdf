"""Policies that act on an observation and a latent: a vector that stands for a task."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, ClassVar, cast

import numpy as np

from garage_lite import spaces
from garage_lite.components.component import common_backend
from garage_lite.components.named_inputs import space_with, space_without_id, with_input, without_id
from garage_lite.components.policies import GaussianMLPPolicy, TanhGaussianMLPPolicy
from garage_lite.components.policy import Info, Policy
from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, configurable, tree
from garage_lite.core.backend import backend_module
from garage_lite.core.env_spec import check_env_spec, check_same_spaces
from garage_lite.core.settings import Width, check
from garage_lite.core.tree import Tree
from garage_lite.envs.tasks.extra_input import is_flat_box
from garage_lite.envs.tasks.task_ids import task_one_hots
from garage_lite.functional import Distribution, Gaussian
from garage_lite.spaces.base import to_array

#: The latent's key in a skill's observations, and in a `TaskEmbeddingPolicy`'s info.
LATENT = "latent"


def latent_space(size: int) -> spaces.Box:
    return spaces.Box(-np.inf, np.inf, (size,))


def bare_spec(owner: str, spec: EnvSpec, n_tasks: int) -> EnvSpec:
    """The spec of the tasks' own envs, whose observations have no task id."""
    space = space_without_id(owner, spec.observation_space, n_tasks)
    return EnvSpec(space, spec.action_space, spec.max_episode_length)


def skill_spec(bare: EnvSpec, latent_size: int) -> EnvSpec:
    """The spec of a skill, whose observations are those of `bare` and a latent."""
    space = space_with(bare.observation_space, LATENT, latent_space(latent_size))
    return EnvSpec(space, bare.action_space, bare.max_episode_length)


def with_latents(
    backend: Backend,
    skill_space: spaces.Space,
    space: spaces.Space,
    observations: Tree,
    latents: Tensor,
) -> Tree:
    """Join observations of `space` with latents: in a `Dict`, or as vectors that end in them."""
    if isinstance(skill_space, spaces.Dict):
        return with_input(space, observations, LATENT, latents)
    b = backend
    rows = b.reshape(b.to_float(b.tensor(observations)), (-1, int(space.flat_dim)))
    joined = b.concat([rows, b.reshape(latents, (-1, latents.shape[-1]))])
    return joined if len(latents.shape) == 2 else b.reshape(joined, (*latents.shape[:-1], -1))


def check_latent_network(role: str, network: object) -> None:
    """Refuse a network that does not give a plain Gaussian over a vector."""
    if (
        not isinstance(network, GaussianMLPPolicy)
        or isinstance(network, TanhGaussianMLPPolicy)
        or network.memory_size
        or len(network.action_space.shape) != 1
    ):
        raise ConfigError(
            f"The {role} must be a GaussianMLPPolicy without a memory, whose actions are the "
            f"latent. Build it from TEPPO.specs_for(...).{role}."
        )


@configurable
class SkillHolder(Policy):
    """Acts through a `skill`: a policy that sees an observation and a latent."""

    skill: Policy = field(kw_only=False)

    if TYPE_CHECKING:
        _bare_spec: EnvSpec = field(init=False)  # The spec of an env without task ids.

    def __post_init__(self) -> None:
        check_env_spec(self, self.env_spec)
        if not isinstance(self.skill, Policy) or self.skill.memory_size:
            raise ConfigError(
                "The skill, which acts on the latent, must be an MLP or CNN policy without a "
                "memory: leave recurrent out."
            )
        if self.skill.backend_name == self.backend_name:
            self.device = self.skill.device
        super().__post_init__()
        common_backend(type(self).__name__, policy=self, **self._networks())

    @property
    def is_built_in(self) -> bool:
        return super().is_built_in and all(n.is_built_in for n in self._networks().values())

    @property
    def has_built_in_forward(self) -> bool:
        networks = self._networks().values()
        return super().has_built_in_forward and all(n.has_built_in_forward for n in networks)

    @property
    def clip_actions(self) -> bool:  # type: ignore[override]
        return self.skill.clip_actions

    def with_latent(self, latent: Sequence[float] | np.ndarray) -> "FixedLatentPolicy":
        """An ordinary policy for observations without an id. It shares the skill's weights."""
        native = backend_module(self.backend_name, "task_embeddings")
        return native.FixedLatentPolicy(self._bare_spec, self.skill, latent)

    def distribution(self, backend: Backend, **parameters: Tensor) -> Distribution:
        return self.skill.distribution(backend, **parameters)

    def _networks(self) -> dict[str, Policy]:
        return {"skill": self.skill}

    def _is_convolutional(self) -> bool:
        return self.skill._is_convolutional()


@configurable
class TaskEmbeddingPolicy(SkillHolder):
    """Draws a latent for the task when an episode starts, and acts on it until `reset`.

    Its observations hold a one-hot task id, as `MultiTaskEnv(envs, one_hot=True)` gives them. With
    `deterministic`, the latent is the task's `embedding`. `TEPPO` trains it.

    Attributes:
        skill: Any stochastic policy. It sees the latent and the observation, without the id.
        encoder: A `GaussianMLPPolicy` that sees the id alone, and whose action is the latent.
    """

    encoder: GaussianMLPPolicy = field(kw_only=False)

    recorded_info: ClassVar[tuple[str, ...]] = (LATENT,)

    def __post_init__(self) -> None:
        check_latent_network("encoder", self.encoder)
        super().__post_init__()
        self._bare_spec = bare_spec(type(self).__name__, self.env_spec, self.n_tasks)
        wanted = skill_spec(self._bare_spec, self.latent_size)
        check_same_spaces("The skill", self.skill.env_spec, wanted)

    @property
    def n_tasks(self) -> int:
        return int(self.encoder.observation_space.flat_dim)

    @property
    def latent_size(self) -> int:
        return int(self.encoder.action_space.flat_dim)

    @property
    def bare_space(self) -> spaces.Space:
        """The observation space of the tasks' own envs."""
        return self._bare_spec.observation_space

    @property
    def memory_size(self) -> int:
        """The memory is a flag, which is 1 once the latent is drawn, followed by the latent."""
        return 1 + self.latent_size

    def forward(self, observations: Tree, latents: Tensor | None = None) -> Distribution:
        """The skill's distribution for these latents, by default the tasks' embeddings."""
        if latents is None:
            latents = self.encode(observations).mean
        return self.skill(self.skill_inputs(observations, latents))

    def encode(self, observations: Tree) -> Gaussian:
        """The distribution of the latent for each observation's task. It is differentiable."""
        return cast(Gaussian, self.encoder(task_one_hots(observations, self.n_tasks)))

    def without_id(self, observations: Tree) -> Tree:
        """A batch of observations as the tasks' own envs gave them."""
        return without_id(self.bare_space, observations, self.n_tasks)

    def skill_inputs(self, observations: Tree, latents: Tensor) -> Tree:
        """What the skill sees: the observations with latents in place of their ids."""
        return with_input(self.bare_space, self.without_id(observations), LATENT, latents)

    def embedding(self, task: int) -> np.ndarray:
        """The mean latent of the task with this number."""
        if not (isinstance(task, numbers.Integral) and 0 <= task < self.n_tasks):
            raise ConfigError(f"A task is a number from 0 to {self.n_tasks - 1}, not {task!r}.")
        one_hot = np.eye(self.n_tasks, dtype=np.float32)[int(task)]
        return self.encoder.get_action(one_hot, deterministic=True)[0]

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        memory: Tensor = None,
        **options: bool,
    ) -> tuple[Tree, Info]:
        actions, info = super().act(observations, rng, memory=memory, **options)
        if options.get("with_info"):
            info = {**info, LATENT: memory[:, 1:].copy()}
        return actions, info

    def memories(self, inputs: Tree) -> Tensor:
        """Refuse algorithms for recurrent policies, which call this to recompute the memory."""
        raise ConfigError(
            f"A {type(self).__name__} draws its latent by chance, so only TEPPO can train it."
        )

    def _networks(self) -> dict[str, Policy]:
        return {"skill": self.skill, "encoder": self.encoder}

    def _acting_noise(
        self, observations: Tree, rng: np.random.Generator, deterministic: bool
    ) -> tuple[np.ndarray, ...]:
        shape = tree.length(observations), self.latent_size
        if deterministic:
            return (np.zeros(shape, np.float32),)
        return (rng.standard_normal(shape, np.float32),)

    def _step(self, *inputs: Tree) -> tuple[Distribution, Tensor | None]:
        b = self.backend
        with_memory, noise = inputs
        observations, memory, _ = with_memory
        is_drawn = memory[:, :1]
        latents = b.where(is_drawn > 0, memory[:, 1:], self.encode(observations).sample(noise))
        return self(observations, latents), b.concat([b.zeros_like(is_drawn) + 1, latents])


@configurable
class FixedLatentPolicy(SkillHolder):
    """A skill with one fixed latent, for an env whose observations have no task id.

    `PEARL` trains one, and `with_latent` makes one. Build the skill from `spec_for`. If the env's
    observations are a `Box`, the skill may instead take one vector: the flattened observation,
    followed by the latent.

    Attributes:
        latent: By default all zeros.
    """

    latent: Sequence[float] | np.ndarray | None = field(default=None, kw_only=False)

    @staticmethod
    def spec_for(env_spec: EnvSpec, latent_size: int) -> EnvSpec:
        """What to build the skill from. Its observations are a `Dict` with the key "latent"."""
        if not isinstance(env_spec, EnvSpec):
            raise ConfigError(f"spec_for takes GymEnv(env).spec, not a {type(env_spec).__name__}.")
        return skill_spec(env_spec, check("latent_size", latent_size, Width))

    def __post_init__(self) -> None:
        super().__post_init__()
        self._bare_spec = self.env_spec
        seen = self.skill.observation_space
        is_flat = isinstance(self.observation_space, spaces.Box) and is_flat_box(seen)
        has_key = isinstance(seen, spaces.Dict) and LATENT in seen.spaces
        if not (has_key or (is_flat and self.latent_size > 0)):
            raise ConfigError(
                "The skill sees no latent. Build it from FixedLatentPolicy.spec_for(env.spec, "
                "latent_size)."
            )
        shape = (self.latent_size,)
        values = np.zeros(shape) if self.latent is None else to_array(self.latent)
        if values.ndim != 1 or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
            raise ConfigError(f"latent must be a vector of finite numbers, not {self.latent!r}.")
        if values.shape != shape:
            raise ConfigError(f"latent has the shape {values.shape}, but the skill takes {shape}.")
        self.latent = tuple(values.astype(float).tolist())
        wanted = EnvSpec(seen, self.action_space) if is_flat else skill_spec(self.env_spec, *shape)
        check_same_spaces("The skill", self.skill.env_spec, wanted)
        self.add_variable("latent_values", values, trainable=False)

    @property
    def latent_size(self) -> int:
        seen = self.skill.observation_space
        if isinstance(seen, spaces.Dict):
            return int(seen.spaces[LATENT].flat_dim)
        return int(seen.flat_dim - self.observation_space.flat_dim)

    def forward(self, observations: Tree) -> Distribution:
        # Adding a column of zeros repeats the latent for each row. An exported graph has no fixed
        # batch size to repeat it by.
        b = self.backend
        part = max(tree.leaves(b.tensors(observations)), key=lambda x: math.prod(x.shape[1:]))
        zeros = b.to_float(b.reshape(part, (-1, math.prod(part.shape[1:])))[:, :1]) * 0.0
        latents = zeros + self._get("latent_values")
        seen = self.skill.observation_space
        return self.skill(with_latents(b, seen, self.observation_space, observations, latents))
