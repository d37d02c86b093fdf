"""Tells the APIs of Gymnasium, old gym and garage apart by what `reset` and `step` return."""

import copy
import enum
import inspect
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from garage_lite.core import EnvError, EnvStep
from garage_lite.core.protocols import Action, Env, Info, Observation
from garage_lite.envs import chain

#: Observation, reward, terminal, timeout and info.
StepValues: TypeAlias = tuple[Observation, float, bool, bool, Info]

#: The usual types of action that no env can change in place.
IMMUTABLE_ACTIONS = frozenset({int, np.int64, np.int32})

_TRUNCATED = "TimeLimit.truncated"


class Protocol(enum.Enum):
    GYMNASIUM = "reset gives (observation, info), step gives five values"
    OLD_GYM = "reset gives the observation, step gives four values"
    GARAGE = "reset gives (observation, info), step gives an EnvStep"


def read_step(result: Any) -> tuple[Protocol, StepValues]:
    """Read the result of any env's `step`. Returns its protocol and its five values."""
    if isinstance(result, EnvStep):
        values = result.observation, result.reward, result.terminal, result.timeout, result.env_info
        return Protocol.GARAGE, values
    size = len(result) if isinstance(result, tuple | list) else None
    if size == 5:
        if type(result[4]) is not dict:
            check_info(result[4], "step")
        return Protocol.GYMNASIUM, result
    if size == 4:
        observation, reward, done, info = result
        info = info or {}
        check_info(info, "step")
        timeout = bool(done and info.get(_TRUNCATED))
        return Protocol.OLD_GYM, (observation, reward, bool(done) and not timeout, timeout, info)
    found = f"a {type(result).__name__}" if size is None else f"{size} values"
    raise EnvError(
        f"The env's step returned {found}. It must return (observation, reward, terminated, "
        "truncated, info), (observation, reward, done, info) or an EnvStep."
    )


def copy_action(action: Action) -> Action:
    """Copy an action and keep its type, because an env may change its action in place."""
    if type(action) in IMMUTABLE_ACTIONS:
        return action
    if isinstance(action, np.ndarray):
        return action.copy()
    if type(action) is dict:
        return {key: copy_action(part) for key, part in action.items()}
    if type(action) in (tuple, list):
        return type(action)(map(copy_action, action))
    if hasattr(action, "detach"):  # torch refuses a deep copy of a tensor that has a gradient.
        return action.clone()
    return copy.deepcopy(action) if isinstance(action, Mapping | tuple | list) else action


def read_reward(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        raise EnvError(f"The env's step gave the reward {reward!r}, not one number.") from None


def to_four_values(values: StepValues) -> tuple[Observation, float, bool, Info]:
    """Convert a step to old gym's (observation, reward, done, info)."""
    observation, reward, terminal, timeout, info = values
    if timeout or _TRUNCATED in info:
        info = {**info, _TRUNCATED: bool(timeout and not terminal)}
    return observation, reward, bool(terminal or timeout), info


def reset(env: Env, seed: int | None, options: Info | None) -> tuple[Protocol, Observation, Info]:
    """Reset any env. A garage env resets as a Gymnasium env does, so it counts as GYMNASIUM."""
    keywords: dict[str, object] = {}
    if options is not None:
        if not _reset_takes(env, "options"):
            raise EnvError(f"The reset of {type(env).__name__} takes no options: leave them out.")
        keywords["options"] = options
    if seed is not None:
        seed = int(seed)  # Gymnasium refuses NumPy's integers.
        if _reset_takes(env, "seed"):
            keywords["seed"] = seed
        else:
            seed_without_reset(env, seed)
    result = env.reset(**keywords)
    if _has_info(result, env.observation_space):
        return Protocol.GYMNASIUM, result[0], result[1]
    is_pair = isinstance(result, tuple) and len(result) == 2
    if is_pair and (result[1] is None or _is_shaped_as(result[0], env.observation_space)):
        check_info(result[1], "reset")
    return Protocol.OLD_GYM, result, {}


def check_info(info: object, method: str) -> None:
    if not isinstance(info, Mapping):
        raise EnvError(
            f"The env's {method} gave {info!r:.40} as its info, which must be a dict: return "
            "{} if there is nothing to report."
        )


def _is_shaped_as(value: Observation, space: Any) -> bool:
    """Whether a value is a whole observation, and not just the first part of a Tuple one."""
    parts = getattr(space, "spaces", None)
    if isinstance(parts, Mapping):
        return isinstance(value, Mapping)
    if isinstance(parts, tuple | list):
        is_as_long = isinstance(value, tuple | list) and len(value) == len(parts)
        return is_as_long and all(map(_is_shaped_as, value, parts))
    try:
        return bool(np.shape(value) == space.shape)
    except ValueError:  # The value is a ragged sequence.
        return False


def _has_info(result: object, space: object) -> bool:
    """Whether `reset` returned (observation, info), and not an observation alone."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        return False
    # An old env's observation looks the same if its space is a Tuple that ends in a Dict.
    parts = getattr(space, "spaces", None)
    if not (isinstance(parts, tuple | list) and len(parts) == 2):
        return True
    keys = getattr(parts[1], "spaces", None)
    return not (isinstance(keys, Mapping) and keys.keys() == result[1].keys())


def _reset_takes(env: Env, keyword: str) -> bool:
    """Whether `reset` accepts a keyword. A wrapper with `**kwargs` leaves it to the next layer."""
    for layer in chain.layers(env):
        parameters = inspect.signature(layer.reset).parameters
        if keyword in parameters:
            return True
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
            return False
    return not callable(getattr(layer, "seed", None))


def seed_without_reset(env: Env, seed: int) -> None:
    """Seed an env through old gym's `seed` method, or else by replacing its `np_random`."""
    for layer in chain.layers(env):
        if callable(getattr(layer, "seed", None)):
            layer.seed(seed)
            return
    if isinstance(getattr(layer, "np_random", None), np.random.Generator):
        layer.np_random = np.random.default_rng(seed)
