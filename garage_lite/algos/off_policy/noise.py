"""Turns the settings `noise`, `noise_std` and `epsilon` into an `Exploration`."""

import functools
from collections.abc import Callable

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.sampler import Exploration, GaussianNoise, OrnsteinUhlenbeckNoise

_NOISES = {"gaussian": GaussianNoise, "ou": OrnsteinUhlenbeckNoise}

ActionNoise = str | Exploration


def check_noise(noise: ActionNoise) -> None:
    if not isinstance(noise, Exploration) and str(noise) not in _NOISES:
        raise ConfigError(unknown_name("noise", noise, _NOISES))


def exploration_by(noise: ActionNoise, std: float) -> Exploration:
    return noise if isinstance(noise, Exploration) else new_exploration(_NOISES[noise], std)


def new_exploration(kind: Callable[[float], Exploration], strength: float) -> Exploration:
    """The same as `kind(strength)`, but faster.

    An exploration is needed for every env step, and its constructor's checks are slow. So they run
    once for each strength, and the result is copied.
    """
    checked = _checked_exploration(kind, strength)
    new = object.__new__(type(checked))
    vars(new).update(vars(checked))  # A copy, since a subclass's `explore` may change it.
    return new


@functools.lru_cache(maxsize=16)
def _checked_exploration(kind: Callable[[float], Exploration], strength: float) -> Exploration:
    return kind(strength)
