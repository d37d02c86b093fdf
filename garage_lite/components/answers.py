"""Reads what a user's `get_action` or `get_actions` takes and returns."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from garage_lite import spaces
from garage_lite.core import ConfigError


def takes_deterministic(method: Callable[..., Any]) -> bool:
    return any(
        parameter.name == "deterministic" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in inspect.signature(method).parameters.values()
    )


def has_own_method(policy: object, name: str) -> bool:
    """Whether it has this method, and not from one of the library's components."""
    method = getattr(policy, name, None)
    is_ours = getattr(method, "__module__", "").startswith("garage_lite.components.")
    return method is not None and not is_ours


def split_answer(answer: Any, space: spaces.Space, source: str) -> tuple[Any, Mapping[str, Any]]:
    """The action and the info, which may have been left out."""
    match answer:
        case (action, Mapping() | None as info):
            return action, info or {}
    # Another tuple may be an action beside something else, such as its log-probability.
    if answer is None or (isinstance(answer, tuple) and not isinstance(space, spaces.Tuple)):
        raise ConfigError(
            f"{source} must return the action, or the action and an info dict, but it returned "
            f"{'None' if answer is None else f'a tuple of {len(answer)} other values'}."
        )
    return answer, {}
