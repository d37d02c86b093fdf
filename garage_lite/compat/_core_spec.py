"""A network is built on the core's spec, so that its policy file names no class of this layer."""

from typing import Any

from garage_lite.core import ConfigError, EnvSpec


def core_spec(env_spec: Any) -> EnvSpec:
    """The core's own kind of spec. garage reads only the two spaces, so an env serves too."""
    try:
        observations, actions = env_spec.observation_space, env_spec.action_space
    except AttributeError:
        raise ConfigError(f"env_spec must be an env's spec, not {env_spec!r}.") from None
    limit = env_spec.max_episode_length if isinstance(env_spec, EnvSpec) else None
    return EnvSpec(observations, actions, limit)
