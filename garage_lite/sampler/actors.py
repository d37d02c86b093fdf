"""Actors: the one interface through which a worker acts, whatever kind of policy it has."""

import abc
import contextlib
import functools
import inspect
from collections.abc import Sequence
from typing import TypeAlias, TypedDict, TypeGuard, Unpack

import numpy as np

from garage_lite.components import Policy
from garage_lite.components.answers import has_own_method, split_answer, takes_deterministic
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.protocols import Action, PolicyLike
from garage_lite.core.tree import Tree
from garage_lite.sampler.infos import Info, stack_infos
from garage_lite.spaces.base import to_array

#: The actions for a batch of observations, and the policy's info about them.
Acted: TypeAlias = tuple[Tree, dict[str, np.ndarray]]


class ActOptions(TypedDict, total=False):
    """The keyword arguments of `Policy.act`."""

    deterministic: bool
    with_info: bool
    memory: np.ndarray


class ActorAdapter(abc.ABC):
    """Stands in for a `Policy`, with the members of one that a worker uses.

    Attributes:
        policy: The policy that it acts with in the end.
    """

    policy: PolicyLike
    memory_size = 0
    clip_actions = True
    has_built_in_forward = False
    recorded_info: tuple[str, ...] = ()

    @abc.abstractmethod
    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        """As `Policy.act`."""

    @abc.abstractmethod
    def reset(self, do_resets: np.ndarray | None = None) -> None:
        """As `Policy.reset`."""


Actor: TypeAlias = Policy | ActorAdapter


class ActorWrapper(ActorAdapter):
    """The base of an actor that changes how another is called. It has no `recorded_info`."""

    def __init__(self, actor: Actor) -> None:
        self._actor = actor
        self.policy = policy_of(actor)
        self.memory_size = actor.memory_size
        self.clip_actions = actor.clip_actions
        self.has_built_in_forward = actor.has_built_in_forward

    def reset(self, do_resets: np.ndarray | None = None) -> None:
        self._actor.reset(do_resets)


class ForeignActor(ActorAdapter):
    """Acts through a policy's own `get_actions` or `get_action`, and so with its own randomness."""

    def __init__(self, policy: PolicyLike, spec: EnvSpec, *, is_batched: bool) -> None:
        self.policy, self._spec, self._is_batched = policy, spec, is_batched
        self._method = "get_actions" if is_batched else "get_action"
        self.clip_actions = getattr(policy, "clip_actions", True)
        self._source = f"{type(policy).__name__}.{self._method}"

    def act(
        self, observations: Tree, rng: np.random.Generator, **options: Unpack[ActOptions]
    ) -> Acted:
        values = self._spec.observation_space.unbatch(tree.copy(observations))
        deterministic, with_info = options.get("deterministic", False), options.get("with_info")
        if self._is_batched:
            actions, info = self._call_policy(values, deterministic)
        else:
            results = [self._call_policy(value, deterministic) for value in values]
            actions = [action for action, _ in results]
            info = stack_infos([info for _, info in results]) if with_info else {}
        space, n_envs = self._spec.action_space, len(values)
        # Copy into a dtype that can hold later actions too, should the first be whole numbers.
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

    def reset(self, do_resets: Sequence[bool] | np.ndarray | None = None) -> None:
        """Call the policy's `reset` if it has one, with the flags if it takes an argument."""
        if not hasattr(self.policy, "reset"):
            return
        if inspect.signature(self.policy.reset).parameters:
            self.policy.reset(do_resets)
        else:
            self.policy.reset()

    @functools.cached_property
    def _has_deterministic_mode(self) -> bool:
        return takes_deterministic(getattr(self.policy, self._method))

    def _call_policy(self, observations: object, deterministic: bool) -> tuple[Action, Info]:
        options = {"deterministic": True} if deterministic and self._has_deterministic_mode else {}
        answer = getattr(self.policy, self._method)(observations, **options)
        return split_answer(answer, self._spec.action_space, self._source)


def policy_of(actor: Actor) -> PolicyLike:
    """The policy that an actor is, or acts with."""
    return actor.policy if isinstance(actor, ActorAdapter) else actor


def can_act(value: object) -> TypeGuard[PolicyLike]:
    """Whether a sampler can use this value as a policy."""
    return hasattr(value, "get_action") or hasattr(value, "get_actions")


def actor_for(policy: PolicyLike, spec: EnvSpec) -> Actor:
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


def _rows_of(info: Info, n_envs: int) -> dict[str, np.ndarray]:
    """Copies of the entries that have a row for each env."""
    rows = {}
    for key, values in info.items():
        with contextlib.suppress(ValueError):  # Rows of unequal lengths make no array.
            if (array := to_array(values)).shape[:1] == (n_envs,):
                rows[key] = array.copy()
    return rows
