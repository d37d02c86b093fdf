"""Finds action masks that are not in the observation, and so are hidden from the policy."""

import warnings
from collections.abc import Mapping
from typing import Any, Protocol

from garage_lite.core import ConfigError, EnvError, EnvSpec
from garage_lite.core.action_masks import MASKABLE, MASKABLE_NAMES, has_action_mask
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.envs import chain

MASK_IN_INFO, MASK_METHOD = f"info[{ACTION_MASK!r}]", "action_masks()"


class HasMaskMethod(Protocol):
    """An env that gives its action mask as sb3-contrib expects."""

    def action_masks(self) -> Any: ...


def layer_with_mask_method(env: object) -> HasMaskMethod | None:
    """The outermost layer that has sb3-contrib's method `action_masks()` itself, or None."""
    for layer in chain.layers(env):
        if hasattr(type(layer), "action_masks") or "action_masks" in chain.attributes(layer):
            return layer if callable(layer.action_masks) else None
    return None


def hidden_mask(spec: EnvSpec, env: object, reset_info: Mapping[str, object]) -> str | None:
    """Where the env keeps a mask that needs `ObserveActionMask`, or None if it has no such mask.

    Raises:
        ConfigError: If the env's actions are of a kind that cannot be masked.
    """
    if has_action_mask(spec):
        return None
    if ACTION_MASK not in reset_info and layer_with_mask_method(env) is None:
        return None
    place = MASK_IN_INFO if ACTION_MASK in reset_info else MASK_METHOD
    if not isinstance(spec.action_space, MASKABLE):
        raise ConfigError(
            f"The env has a mask in {place}, but its actions are {spec.action_space}. A mask "
            f"needs {MASKABLE_NAMES} actions. Remove it, or rename it if it is not a mask."
        )
    return place


class HiddenMaskWatch:
    """Warns or raises if a sampler's env gives a mask that the policy does not see."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self._has_looked = self._expects_none = False

    def at_reset(self, env: object, info: Mapping[str, object]) -> None:
        """Warn of a hidden mask. Only the first call checks, so later calls cost nothing."""
        if self._has_looked:
            return
        place = hidden_mask(self._spec, env, info)
        self._has_looked = True
        self._expects_none = place is None and not has_action_mask(self._spec)
        if place is not None:
            warnings.warn(
                f"The env has a mask in {place}, which the policy does not see. To obey it, wrap "
                "the env in garage_lite.envs.wrappers.ObserveActionMask.",
                stacklevel=2,
            )

    def at_step(self, info: Mapping[str, object]) -> None:
        if self._expects_none and ACTION_MASK in info:
            raise EnvError(
                f"The env's step gave an {MASK_IN_INFO}, but its first reset gave none, so the "
                "policy does not obey it. Give one at every reset too, all ones if every action "
                "is legal."
            )
