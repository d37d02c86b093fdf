"""Actors that use other weights, or another latent vector, in each task's envs."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from garage_lite.components import Policy
from garage_lite.components.stacking import (
    broadcastable,
    rows_for_twin,
    takes_stacked_weights,
    unflatten,
)
from garage_lite.components.task_embeddings import with_latents
from garage_lite.core import ConfigError, get_backend, tree
from garage_lite.core.protocols import PolicyLike
from garage_lite.core.tree import Tree
from garage_lite.sampler.actors import (
    Acted,
    ActOptions,
    Actor,
    ActorWrapper,
    ForeignActor,
    actor_for,
    policy_of,
)
from garage_lite.spaces import Space


def checked_rows(
    policy: PolicyLike, param_values: ArrayLike, n_rows: int, owner: str
) -> np.ndarray:
    """The weights for `acting_by_task`, with a row for each `owner`, such as "task"."""
    rows = np.asarray(param_values, np.float32)
    shape = n_rows, len(_with_weights(policy).get_param_values())
    if rows.shape != shape:
        raise ConfigError(
            f"param_values has shape {rows.shape}, but needs {shape}: a row like "
            f"policy.get_param_values() for each {owner}."
        )
    return rows


@contextlib.contextmanager
def acting_by_task(actor: Actor, sizes: list[int], param_values: np.ndarray) -> Iterator[Actor]:
    """An actor that uses row i of the weights in the next `sizes[i]` envs.

    The policy has its own weights again when the scope ends.
    """
    policy = _with_weights(policy_of(actor))
    param_values = rows_for_twin(policy, param_values)
    is_direct = actor.has_built_in_forward and policy.backend_name == "np"
    if is_direct and takes_stacked_weights(policy):
        shared = policy.named_variables()
        # A NumPy policy's weights are plain attributes, which get a first axis for the tasks.
        vars(policy).update(broadcastable(unflatten(policy, param_values)))
        try:
            yield _AllAtOnce(actor, sizes)
        finally:
            vars(policy).update(shared)
    else:
        values = np.array(policy.get_param_values())
        try:
            yield _InTurn(actor, sizes, param_values)
        finally:
            policy.set_param_values(values)


def for_own_spec(actor: Actor) -> Actor:
    """An actor for the policy's own observation space, which has a latent that the env's lacks."""
    if isinstance(actor, ForeignActor):
        return actor_for(actor.policy, cast(Policy, actor.policy).env_spec)
    return actor


def _with_weights(policy: PolicyLike) -> Policy:
    """A policy that is given weights must get and set them as a `Policy` does."""
    return cast(Policy, policy)


class WithLatents(ActorWrapper):
    """Shows the policy a vector for each env beside the env's observation."""

    def __init__(self, actor: Actor, seen: Space, space: Space, latents: np.ndarray) -> None:
        """`seen` is the policy's observation space, and `space` the env's."""
        super().__init__(actor)
        self._spaces = seen, space
        self._latents = latents

    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        inputs = with_latents(get_backend("np"), *self._spaces, observations, self._latents)
        return self._actor.act(inputs, rng, **options)


class Remembering(ActorWrapper):
    """Keeps a recurrent policy's memory itself, so that the end of an episode does not clear it."""

    def __init__(self, actor: Actor, n_envs: int) -> None:
        super().__init__(actor)
        self._memory = np.zeros((n_envs, self.memory_size), np.float32)
        self.memory_size = 0  # So that the worker keeps none.

    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        options["memory"] = self._memory
        return self._actor.act(observations, rng, **options)


class _AllAtOnce(ActorWrapper):
    """Acts for all tasks in one forward pass, on a (task, env) grid with stacked weights.

    A task that has fewer envs in this worker is padded with copies of its last one.
    """

    def __init__(self, actor: Actor, sizes: list[int]) -> None:
        super().__init__(actor)
        counts, columns = np.array(sizes)[:, None], np.arange(max(sizes))
        self._grid = counts.cumsum(axis=0) - counts + np.minimum(columns, counts - 1)
        self._is_real = columns < counts

    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        chosen = self._actor.act(tree.index(observations, self._grid), rng, **options)
        return tree.index(chosen, self._is_real)


class _InTurn(ActorWrapper):
    """Acts for one task after another, loading its weights each time. It suits any policy."""

    def __init__(self, actor: Actor, sizes: list[int], param_values: np.ndarray) -> None:
        super().__init__(actor)
        self._policy = _with_weights(self.policy)
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        self._tasks = list(zip(itertools.starmap(slice, bounds), param_values, strict=True))

    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        chosen, memory = [], options.get("memory")
        for envs, values in self._tasks:
            self._policy.set_param_values(values)
            if memory is not None:
                options["memory"] = memory[envs]
            chosen.append(self._actor.act(tree.index(observations, envs), rng, **options))
        return tree.concatenate(chosen)
