"""Reads what a user's `get_action` or `get_actions` takes and returns."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError
from garage_lite.core.protocols import Action


def takes_deterministic(method: Callable[..., object]) -> bool:
    """Whether the method can be called with the keyword `deterministic`."""
    return any(
        parameter.name == "deterministic" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(method).parameters.values()
    )


def has_own_method(policy: object, name: str) -> bool:
    """Whether a policy has a method of this name that the user wrote."""
    method = getattr(policy, name, None)
    is_ours = getattr(method, "__module__", "").startswith("garage_lite.components.")
    return method is not None and not is_ours


def split_answer(
    answer: object, space: spaces.Space, source: str
) -> tuple[Action, Mapping[str, Any]]:
    """The action and the info in what a policy returned. A missing info becomes an empty one.

    Args:
        source: The method that returned it, for the error message.
    """
    match answer:
        case (action, Mapping() | None as info):
            return action, info or {}
    if answer is None:
        found = "None"
    elif isinstance(answer, tuple) and not isinstance(space, spaces.Tuple):
        found = f"a tuple of {len(answer)} other values"  # Such as an action and its probability.
    else:
        return answer, {}
    raise ConfigError(
        f"{source} must return the action, or the action and an info dict, but it returned {found}."
    )
