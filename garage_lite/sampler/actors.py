"""What a worker acts with."""

import inspect
from typing import Any, Protocol

import numpy as np

from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.tree import Tree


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

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
    ) -> tuple[Tree, dict[str, np.ndarray]]:
        values = self._spec.observation_space.unbatch(tree.copy(observations))
        options = {"deterministic": True} if deterministic else {}
        if self._is_batched:
            actions, info = self.policy.get_actions(values, **options)
        else:
            results = [self.policy.get_action(value, **options) for value in values]
            actions, info = [action for action, _ in results], tree.stack([i for _, i in results])
        return self._spec.action_space.batch(actions), info

    def reset(self, do_resets: Any = None) -> None:
        if hasattr(self.policy, "reset"):
            takes_mask = bool(inspect.signature(self.policy.reset).parameters)
            self.policy.reset(*[do_resets] * takes_mask)


def actor_for(policy: Any, spec: EnvSpec) -> Actor:
    """The fastest way to act that still runs all of the policy's own code."""
    if isinstance(policy, Policy) and policy.is_built_in:
        return policy.actor()
    own = [name for name in ("get_actions", "get_action") if _is_users_method(policy, name)]
    if own:
        return ForeignActor(policy, spec, is_batched="get_actions" in own)
    if isinstance(policy, Policy):
        return policy
    raise ConfigError(
        f"A policy needs get_actions or get_action, and a {type(policy).__name__} has neither."
    )


def _is_users_method(policy: Any, name: str) -> bool:
    method = getattr(policy, name, None)
    is_ours = getattr(method, "__module__", "").startswith("garage_lite.components.")
    return method is not None and not is_ours
