"""Converts a spec in garage's style to the core's own class.

Networks are built on the core's class, so that their policy files name no class of this package.
"""

from typing import Any

from garage_lite.core import ConfigError, EnvSpec


def core_spec(env_spec: Any) -> EnvSpec:
    """Takes anything with the two spaces, such as an env, because garage reads nothing else."""
    try:
        observation_space = env_spec.observation_space
        action_space = env_spec.action_space
    except AttributeError:
        raise ConfigError(f"env_spec must be an env's spec, not {env_spec!r}.") from None
    limit = env_spec.max_episode_length if isinstance(env_spec, EnvSpec) else None
    return EnvSpec(observation_space, action_space, limit)
