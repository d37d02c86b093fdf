"""Copies of an env for samplers, which reset each with a seed of its own."""

from typing import TypeVar

from garage_lite.core import pickling, seeding
from garage_lite.core.protocols import EnvSource
from garage_lite.envs import streams
from garage_lite.envs.gym_env import GymEnv, as_gym_env
from garage_lite.envs.state import deep_copy, leaving_out_episodes

_E = TypeVar("_E")


def copy_env(env: _E) -> _E:
    """An independent copy that must be reset before use.

    It keeps changes made to the env, such as to a MuJoCo model, except that an env from a factory
    is made again by that factory. A sampler that starts it seeds the generators that were copied.
    Raises `StateError` if there is no way to copy it.
    """
    with leaving_out_episodes(), seeding.isolated():
        twin = deep_copy(env)
    streams.note_copy(twin, env)
    return twin


def dump_env(env: EnvSource) -> bytes:
    """A pickle for other processes. Each load gives a `GymEnv` copied as by `copy_env`."""
    with leaving_out_episodes():
        return pickling.dumps(_Sent(as_gym_env(env)))


def receive(env: GymEnv, is_original: bool) -> GymEnv:
    """Stored pickles call this by its full name, so it must stay here."""
    streams.note_copy(env, stands_for_original=is_original)
    return env


class _Sent:
    """Pickles an env so that loading it calls `receive`."""

    def __init__(self, env: GymEnv) -> None:
        self.env = env

    def __reduce__(self) -> tuple[object, ...]:
        return receive, (self.env, not streams.is_unstarted_copy(self.env))
