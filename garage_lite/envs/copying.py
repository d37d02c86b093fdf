"""Copies of an env for samplers, which reset each with a seed of its own."""

from typing import Any

from garage_lite.core import pickling, seeding
from garage_lite.envs import streams
from garage_lite.envs.gym_env import as_gym_env
from garage_lite.envs.state import deep_copy, leaving_out_episodes


def copy_env(env: Any) -> Any:
    """An independent copy that must be reset before use.

    It keeps changes made to the env, such as to a MuJoCo model, except that an env from a factory
    is made again by that factory. A sampler that starts it seeds the generators that were copied.
    Raises `StateError` if there is no way to copy it.
    """
    with leaving_out_episodes(), seeding.isolated():
        twin = deep_copy(env)
    streams.note_copy(twin, env)
    return twin


def dump_env(env: Any) -> bytes:
    """A pickle for other processes. Each load gives a `GymEnv` copied as by `copy_env`."""
    with leaving_out_episodes():
        return pickling.dumps(_Sent(as_gym_env(env)))


def receive(env: Any, is_original: bool) -> Any:
    """Stored pickles call this by its full name, so it must stay here."""
    streams.note_copy(env, stands_for_original=is_original)
    return env


class _Sent:
    def __init__(self, env: Any) -> None:
        self.env = env

    def __reduce__(self) -> tuple[Any, ...]:
        return receive, (self.env, not streams.is_unstarted_copy(self.env))
