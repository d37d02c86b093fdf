"""Acting with other weights, or on another latent vector, in each task's envs."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from garage_lite.components.stacking import (
    broadcastable,
    rows_for_twin,
    takes_stacked_weights,
    unflatten,
)
from garage_lite.components.task_embeddings import with_latents
from garage_lite.core import ConfigError, get_backend, tree
from garage_lite.core.tree import Tree
from garage_lite.sampler.actors import Actor, ForeignActor, actor_for
from garage_lite.spaces import Space


def checked_rows(policy: Any, param_values: Any, n_rows: int, owner: str) -> np.ndarray:
    """The weights for `acting_by_task`, with a row for each `owner`, such as "task"."""
    rows = np.asarray(param_values, np.float32)
    if rows.shape != (shape := (n_rows, len(policy.get_param_values()))):
        raise ConfigError(
            f"param_values has shape {rows.shape}, but needs {shape}: a row like "
            f"policy.get_param_values() for each {owner}."
        )
    return rows


@contextlib.contextmanager
def acting_by_task(actor: Actor, sizes: list[int], param_values: np.ndarray) -> Iterator[Actor]:
    """An actor for envs that lie task by task, `sizes` of each. The policy ends as it was."""
    policy: Any = getattr(actor, "policy", actor)
    param_values = rows_for_twin(policy, param_values)
    is_direct = getattr(actor, "has_built_in_forward", False) and policy.backend_name == "np"
    if is_direct and takes_stacked_weights(policy):
        shared = policy.named_variables()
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
    """An actor that takes what its policy was built for, where that is not what the env shows."""
    if isinstance(actor, ForeignActor):
        return actor_for(actor.policy, actor.policy.env_spec)
    return actor


class _ByTask:
    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self.memory_size = getattr(actor, "memory_size", 0)
        self.has_built_in_forward = getattr(actor, "has_built_in_forward", False)
        self.clip_actions = getattr(actor, "clip_actions", True)

    def reset(self, do_resets: Any = None) -> None:
        self._actor.reset(do_resets)


class WithLatents(_ByTask):
    """Shows the policy a vector for each env beside the env's observation."""

    def __init__(self, actor: Actor, seen: Space, space: Space, latents: np.ndarray) -> None:
        """`seen` is the policy's observation space, and `space` the env's."""
        super().__init__(actor)
        self._spaces, self._latents = (seen, space), latents

    def act(self, observations: Tree, rng: np.random.Generator, **options: Any) -> Any:
        inputs = with_latents(get_backend("np"), *self._spaces, observations, self._latents)
        return self._actor.act(inputs, rng, **options)


class Remembering(_ByTask):
    """Keeps a recurrent policy's memory itself, so that the end of an episode does not clear it."""

    def __init__(self, actor: Actor, n_envs: int) -> None:
        super().__init__(actor)
        self._memory, self.memory_size = np.zeros((n_envs, self.memory_size), np.float32), 0

    def act(self, observations: Tree, rng: np.random.Generator, **options: Any) -> Any:
        options["memory"] = self._memory
        return self._actor.act(observations, rng, **options)


class _AllAtOnce(_ByTask):
    """One call on a grid of (task, env). A task that a worker holds only in part is padded."""

    def __init__(self, actor: Actor, sizes: list[int]) -> None:
        super().__init__(actor)
        counts, columns = np.array(sizes)[:, None], np.arange(max(sizes))
        self._grid = counts.cumsum(axis=0) - counts + np.minimum(columns, counts - 1)
        self._is_real = columns < counts

    def act(self, observations: Tree, rng: np.random.Generator, **options: Any) -> Any:
        chosen = self._actor.act(tree.index(observations, self._grid), rng, **options)
        return tree.index(chosen, self._is_real)


class _InTurn(_ByTask):
    """For any policy: it is given each task's weights in turn."""

    def __init__(self, actor: Actor, sizes: list[int], param_values: np.ndarray) -> None:
        super().__init__(actor)
        self._policy: Any = getattr(actor, "policy", actor)
        bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
        self._tasks = list(zip(itertools.starmap(slice, bounds), param_values, strict=True))

    def act(self, observations: Tree, rng: np.random.Generator, **options: Any) -> Any:
        chosen, memory = [], options.get("memory")
        for envs, values in self._tasks:
            self._policy.set_param_values(values)
            if memory is not None:
                options["memory"] = memory[envs]
            chosen.append(self._actor.act(tree.index(observations, envs), rng, **options))
        return tree.concatenate(chosen)
