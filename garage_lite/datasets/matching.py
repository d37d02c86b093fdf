"""Decides whether a dataset was recorded in an env's spaces."""

import numpy as np

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.errors import warn_caller
from garage_lite.spaces.nested import NestedSpace

# Older envs give the largest float32 as their bound, where newer ones give infinity.
_AS_GOOD_AS_INFINITE = 1e37


def check_spaces(name: str, own: EnvSpec, wanted: EnvSpec) -> None:
    """Refuse a dataset whose `own` spaces do not fit the `wanted` ones."""
    observations = wanted.observation_space
    if needs_mask_from_infos(own, wanted):
        observations = observations["observation"]
    _compare(name, "observations", own.observation_space, observations)
    _compare(name, "actions", own.action_space, wanted.action_space)


def needs_mask_from_infos(own: EnvSpec, wanted: EnvSpec) -> bool:
    """Whether the env is in `ObserveActionMask`, and the dataset was recorded without it."""
    own_keys, keys = (
        set(space.spaces) if isinstance(space, spaces.Dict) else set()
        for space in (own.observation_space, wanted.observation_space)
    )
    return keys == {"observation", ACTION_MASK} and ACTION_MASK not in own_keys


def _compare(name: str, path: str, own: spaces.Space, wanted: spaces.Space) -> None:
    difference = f"The dataset {name} has {path} in {own}, but the env's are in {wanted}."
    if not _is_alike(own, wanted, is_action=path.startswith("actions")):
        raise ConfigError(
            f"{difference} Use the env that it was recorded in, with the same wrappers."
        )
    if isinstance(own, NestedSpace):
        for key, part in own.parts():
            _compare(name, f"{path}/{key}", part, wanted[key])
    elif (
        isinstance(own, spaces.Box)
        and isinstance(wanted, spaces.Box)
        and not np.allclose(_bounds(own), _bounds(wanted))
    ):
        warn_caller(f"{difference} It is used as it is: check that both have the same scale.")


def _is_alike(own: spaces.Space, wanted: spaces.Space, is_action: bool) -> bool:
    """Whether two spaces fit, apart from their parts. A float64 log fits a float32 env."""
    for kind in (spaces.Dict, spaces.Tuple):
        if isinstance(own, kind) and isinstance(wanted, kind):
            return dict(own.parts()).keys() == dict(wanted.parts()).keys()
    if isinstance(own, spaces.Box) and isinstance(wanted, spaces.Box):
        if own.shape != wanted.shape or (own.dtype.kind == "f") != (wanted.dtype.kind == "f"):
            return False
        first, second = _bounds(own), _bounds(wanted)
        # A log often leaves the bounds of observations open, which says nothing against the env's.
        fits = np.isclose(first, second)
        if not is_action:
            fits |= np.isinf(first) | np.isinf(second)
        return bool(fits.all())
    if isinstance(own, spaces.Discrete) and isinstance(wanted, spaces.Discrete):
        return bool(own.n == wanted.n and own.start == wanted.start)
    if isinstance(own, spaces.MultiDiscrete) and isinstance(wanted, spaces.MultiDiscrete):
        return np.array_equal([own.nvec, own.start], [wanted.nvec, wanted.start])
    are_binary = isinstance(own, spaces.MultiBinary) and isinstance(wanted, spaces.MultiBinary)
    return are_binary and own.shape == wanted.shape


def _bounds(space: spaces.Box) -> np.ndarray:
    bounds = np.array([space.low, space.high], np.float64)
    return np.where(abs(bounds) > _AS_GOOD_AS_INFINITE, np.copysign(np.inf, bounds), bounds)
