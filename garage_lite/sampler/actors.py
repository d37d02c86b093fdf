"""What a worker acts with."""

import contextlib
import functools
import inspect
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from garage_lite.components import Policy
from garage_lite.components.answers import has_own_method, split_answer, takes_deterministic
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.tree import Tree
from garage_lite.sampler.infos import stack_infos
from garage_lite.spaces.base import to_array


class Actor(Protocol):
    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
    ) -> tuple[Tree, dict[str, np.ndarray]]: ...

    def reset(self, do_resets: Any = None) -> None: ...


class ForeignActor:
    """Acts through a policy's own `get_actions` or `get_action`, and so with its own randomness."""

    def __init__(self, policy: Any, spec: EnvSpec, *, is_batched: bool) -> None:
        self.policy, self._spec, self._is_batched = policy, spec, is_batched
        self._method = "get_actions" if is_batched else "get_action"
        self.clip_actions: bool = getattr(policy, "clip_actions", True)
        self._source = f"{type(policy).__name__}.{self._method}"

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
    ) -> tuple[Tree, dict[str, np.ndarray]]:
        values = self._spec.observation_space.unbatch(tree.copy(observations))
        options = {"deterministic": True} if deterministic and self._has_deterministic_mode else {}
        if self._is_batched:
            actions, info = self._ask(values, options)
        else:
            results = [self._ask(value, options) for value in values]
            actions = [action for action, _ in results]
            info = stack_infos([info for _, info in results]) if with_info else {}
        space, n_envs = self._spec.action_space, len(values)
        # A copy, and wide enough for later actions if the first happen to be whole numbers.
        actions = tree.map_leaves(
            lambda given, own: given.astype(np.result_type(given, own)),
            space.batch(actions),
            space.zeros(),
        )
        if tree.length(actions) != n_envs:
            raise ConfigError(
                f"The policy gave {tree.length(actions)} actions for {n_envs} observations: "
                "get_actions must give one for each."
            )
        return actions, _rows_of(info, n_envs) if with_info else {}

    def reset(self, do_resets: Any = None) -> None:
        if hasattr(self.policy, "reset"):
            takes_mask = bool(inspect.signature(self.policy.reset).parameters)
            self.policy.reset(*[do_resets] * takes_mask)

    @functools.cached_property
    def _has_deterministic_mode(self) -> bool:
        return takes_deterministic(getattr(self.policy, self._method))

    def _ask(self, observations: Any, options: dict[str, bool]) -> tuple[Any, Mapping[str, Any]]:
        answer = getattr(self.policy, self._method)(observations, **options)
        return split_answer(answer, self._spec.action_space, self._source)


def can_act(value: Any) -> bool:
    """Whether `actor_for` takes it as a policy."""
    return hasattr(value, "get_action") or hasattr(value, "get_actions")


def actor_for(policy: Any, spec: EnvSpec) -> Actor:
    """The fastest way to act that still runs all of the policy's own code."""
    if isinstance(policy, Policy) and policy.has_built_in_forward:
        return policy._twin_or_self(for_samplers=True)
    own = [name for name in ("get_actions", "get_action") if has_own_method(policy, name)]
    if own:
        return ForeignActor(policy, spec, is_batched="get_actions" in own)
    if isinstance(policy, Policy):
        return policy
    raise ConfigError(
        f"A policy needs get_actions or get_action, and a {type(policy).__name__} has neither."
    )


def _rows_of(info: Mapping[str, Any], n_envs: int) -> dict[str, np.ndarray]:
    """Copies of the entries that have a row for each env."""
    rows = {}
    for key, values in info.items():
        with contextlib.suppress(ValueError):  # Ragged.
            if (array := to_array(values)).shape[:1] == (n_envs,):
                rows[key] = array.copy()
    return rows
