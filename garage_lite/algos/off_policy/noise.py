"""The setting `noise`, by which a deterministic policy explores."""

from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.sampler import Exploration, GaussianNoise, OrnsteinUhlenbeckNoise

_NOISES = {"gaussian": GaussianNoise, "ou": OrnsteinUhlenbeckNoise}

ActionNoise = str | Exploration


def check_noise(noise: ActionNoise) -> None:
    if not isinstance(noise, Exploration) and str(noise) not in _NOISES:
        raise ConfigError(unknown_name("noise", noise, _NOISES))


def exploration_by(noise: ActionNoise, std: float) -> Exploration:
    return noise if isinstance(noise, Exploration) else _NOISES[noise](std)
