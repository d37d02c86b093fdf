"""Copies of an env for samplers, which reset each with a seed of its own."""

from typing import Any

from garage_lite.core import pickling, seeding
from garage_lite.envs.gym_env import as_gym_env
from garage_lite.envs.state import deep_copy, leaving_out_episodes


def copy_env(env: Any) -> Any:
    """An independent copy that must be reset before use.

    It keeps changes made to the env, such as to a MuJoCo model, except that an env from a factory
    is made again by that factory. Raises `StateError` if there is no way to copy it.
    """
    with leaving_out_episodes(), seeding.isolated():
        return deep_copy(env)


def dump_env(env: Any) -> bytes:
    """A pickle for other processes. Each load gives a `GymEnv` copied as by `copy_env`."""
    with leaving_out_episodes():
        return pickling.dumps(as_gym_env(env))
