"""Names the wrappers around an env, so that a tool can tell when it does without them."""

from garage_lite.envs import chain
from garage_lite.envs.gym_env import GarageEnv, GymEnv
from garage_lite.envs.tasks.multi_task import MultiTaskEnv
from garage_lite.envs.team import TeamEnv

# `gymnasium.make` adds these by itself. They change no observation, action or reward.
_BOOKKEEPERS = ("TimeLimit", "OrderEnforcing", "PassiveEnvChecker")
# PettingZoo's envs come with these.
_OF_PETTINGZOO = ("aec_to_parallel_wrapper", "OrderEnforcingWrapper", "AssertOutOfBoundsWrapper")


def wrapper_names(env: object) -> list[str]:
    """The wrappers' class names, innermost first, without the wrappers that an id brings."""
    names: list[str] = []
    for layer in chain.layers(env):
        if isinstance(layer, MultiTaskEnv):  # Its first task stands for all.
            names += reversed(wrapper_names(layer._env(0)))
        if chain.inner_env(layer) is None:
            break
        if not is_plain_adapter(layer):
            names.append(type(layer).__name__)
        if isinstance(chain.attributes(layer).get("env_or_id"), str):
            break
    return names[::-1]


def is_plain_adapter(layer: object) -> bool:
    """Whether a layer only converts an interface or keeps books, and so changes no step.

    A user's subclass of an adapter may do more, so it does not count.
    """
    cls = type(layer)
    package = cls.__module__.partition(".")[0]
    if package == "garage_lite":
        return issubclass(cls, GymEnv | GarageEnv | TeamEnv | chain.HoldsAdapter)
    if package == "pettingzoo":
        return cls.__name__ in _OF_PETTINGZOO
    return package in ("gymnasium", "gym") and cls.__name__ in _BOOKKEEPERS
