"""A policy and an exploration as a function of tensors, with the noise drawn beforehand."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from garage_lite import spaces
from garage_lite.components import Policy, WithMemory
from garage_lite.core import Backend, EnvSpec, Tensor, seeding, tree
from garage_lite.core.action_masks import has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.tree import Tree
from garage_lite.functional import Distribution
from garage_lite.sampler.behaviour import Behaviour
from garage_lite.sampler.exploration import Exploration
from garage_lite.spaces.nested import map_spaces

_T = TypeVar("_T")
#: Enough for all the batch sizes and explorations that a model-based algorithm samples with.
_MOST_CACHED = 16


class Memories(NamedTuple):
    """The memories of a recurrent policy and of correlated noise.

    Each is None, or has a row for each env that is 0 at the start of an episode.
    """

    policy: Tensor
    exploration: Tensor


class ActingNoise(NamedTuple):
    """The noise for a noisy network, for sampling from the distribution, and for exploring."""

    forward: tuple[Tensor, ...]
    sample: Tree
    exploration: Tree


def acts_by_forward_pass(actor: object, spec: EnvSpec) -> bool:
    """Whether the policy acts only by sampling from its forward pass, as a rollout does."""
    if not isinstance(actor, Policy) or type(actor).forward is Policy.forward:
        return False
    if actor.recorded_info:  # A rollout on tensors keeps none of a policy's info.
        return False
    if actor.has_built_in_forward:
        return True
    # Only users' code can ignore a mask, and the check for that runs on arrays.
    if has_action_mask(spec):
        return False
    return all(_is_inherited(actor, name) for name in ("act", "get_action", "get_actions", "reset"))


def _is_inherited(policy: Policy, method: str) -> bool:
    """Whether neither a subclass nor an assignment has replaced this method of `Policy`."""
    return getattr(getattr(policy, method), "__func__", None) is getattr(Policy, method)


class TensorActing:
    """Chooses actions for `n_envs` envs.

    Args:
        exploration: Only its class counts here. Its settings come with the noise.
    """

    def __init__(
        self, policy: Policy, spec: EnvSpec, n_envs: int, exploration: Exploration | None
    ) -> None:
        self.policy, self._spec, self._n_envs = policy, spec, n_envs
        self._exploration = exploration
        b, rng = policy.backend, np.random.default_rng(0)
        observations = spec.observation_space.zeros(n_envs)
        memory = np.zeros((n_envs, policy.memory_size)) if policy.memory_size else None
        noise = policy._acting_noise(observations, rng, False)
        # One forward pass shows the kind and the shape of the distribution. A resumed run makes
        # it again, so it must not advance the global generators.
        with seeding.preserved(), b.no_grad():
            self._distribution, _ = self._forward(*b.tensors((observations, memory, noise)))

    @property
    def is_possible(self) -> bool:
        """Whether all that the policy and the exploration do can run on noise drawn beforehand."""
        exploration = self._exploration
        if self.policy._n_action_inputs:  # Only `Policy.act` writes the action into the memory.
            return False
        # Only `Policy.act` takes the random actions of `eval_epsilon`.
        if exploration is None and self.policy._chance_of_random_action():
            return False
        return self._distribution.takes_noise and (exploration is None or exploration.takes_noise)

    def draw_noise(
        self, rng: np.random.Generator, n_rows: int, exploration: Exploration | None
    ) -> ActingNoise:
        """The noise for a whole rollout, with time as the first axis."""
        shape = n_rows, self._n_envs
        forward = self.policy._acting_noise(np.empty((n_rows * self._n_envs, 0)), rng, False)
        sample = self._distribution.draw_noise(rng, n_rows)
        of_exploration = None
        if exploration is not None:
            of_exploration = exploration.draw_noise(rng, shape, self._spec.action_space)
        by_time = tuple(each.reshape(*shape, -1) for each in forward)
        return ActingNoise(by_time, sample, of_exploration)

    def memories_in(self, behaviour: Behaviour) -> Memories:
        """The arrays in which the behaviour keeps the memories between batches."""
        size, n_envs, exploration = self.policy.memory_size, self._n_envs, self._exploration
        of_exploration = None
        if exploration is not None and exploration.has_memory:
            shape = n_envs, *self._spec.action_space.shape
            of_exploration = behaviour._memory("exploration", shape)
        return Memories(
            behaviour._memory("policy", (n_envs, size)) if size else None, of_exploration
        )

    def act(
        self, observations: Tree, memories: Memories, noise: ActingNoise
    ) -> tuple[Tree, Memories]:
        """The actions as they were sampled, and the next memories."""
        b = self.policy.backend
        noise_memory = memories.exploration
        distribution, memory = self._forward(observations, memories.policy, noise.forward)
        actions = distribution.sample(noise.sample)
        if self._exploration is not None:
            mask = observations[ACTION_MASK] if has_action_mask(self._spec) else None
            actions, noise_memory = self._exploration.disturb(
                b,
                actions,
                self._spec.action_space,
                noise.exploration,
                mask=mask,
                memory=noise_memory,
            )
        return actions, Memories(memory, noise_memory)

    def _forward(
        self, observations: Tree, memory: Tensor, noise: tuple[Tensor, ...]
    ) -> tuple[Distribution, Tensor]:
        inputs = observations if memory is None else WithMemory(observations, memory)
        return self.policy._step(inputs, *noise)


def acting_for(
    policy: Policy, spec: EnvSpec, n_envs: int, exploration: Exploration | None
) -> TensorActing:
    key = n_envs, type(exploration), policy.has_built_in_forward
    return cached_on(policy, key, lambda: TensorActing(policy, spec, n_envs, exploration))


def cached_on(policy: Policy, key: tuple[object, ...], make: Callable[[], _T]) -> _T:
    """What `make` gives, cached on the policy so that it outlives a sampler.

    The policy drops the cache when its weights move to another device.
    """
    cache: dict[tuple[object, ...], _T] = policy._keep_prepared("rollouts", dict)
    cache[key] = cache.pop(key) if key in cache else make()
    if len(cache) > _MOST_CACHED:
        del cache[next(iter(cache))]  # The one that was used least recently.
    return cache[key]


def within_bounds(b: Backend, space: spaces.Space, actions: Tree) -> Tree:
    """As `space.clip`, on tensors."""

    def clip(leaf: spaces.Space, values: Tensor) -> Tensor:
        if not isinstance(leaf, spaces.Box):
            return values
        low, high = (b.tensor(np.float32(bound)) for bound in (leaf.low, leaf.high))
        values = b.clip(values, low, high)
        if leaf.dtype.kind == "f":
            return values
        return b.cast_like(b.floor(values + 0.5), b.tensor(leaf.low))

    return tree.map_leaves(clip, map_spaces(lambda leaf: leaf, space), actions)


def where_rows(b: Backend, flags: Tensor, chosen: Tree, others: Tree) -> Tree:
    """The rows of `chosen` where a flag is set, and elsewhere those of `others`."""

    def choose(other: Tensor, own: Tensor) -> Tensor:
        n_axes = len(other.shape) - 1
        return b.where(b.reshape(flags, (-1, *[1] * n_axes)) if n_axes else flags, own, other)

    return tree.map_leaves(choose, others, chosen)


def cleared_at_ends(b: Backend, ends: Tensor, memories: Memories) -> Memories:
    """The memories, with zeros for the envs whose episodes ended."""
    return where_rows(b, ends, tree.map_leaves(b.zeros_like, memories), memories)
