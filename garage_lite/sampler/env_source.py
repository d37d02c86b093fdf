"""Makes envs from whatever a user gave: an env, a vector env, an id or a function."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from garage_lite.core import ConfigError
from garage_lite.core.env_spec import check_same_env
from garage_lite.core.protocols import EnvSource
from garage_lite.core.stored_code import current_reading
from garage_lite.envs import GymEnv, as_gym_env, copy_env
from garage_lite.envs.gym_env import take_adopted
from garage_lite.envs.vector.batched import is_vector_env
from garage_lite.sampler.env_copies import EnvCopies
from garage_lite.sampler.env_group import EnvGroup, EnvList
from garage_lite.sampler.rollouts.simulator import SimulatorGroup
from garage_lite.sampler.rollouts.tensor_group import WrappedTensorGroup, is_plain_tensor_env

#: What a sampler in this process takes: an env, an id or a function, or a list of them.
EnvSources: TypeAlias = EnvSource | Sequence[EnvSource]


def is_recipe(source: object) -> bool:
    """Whether it is a way to make envs (an id, a function or a class), and not an env itself."""
    return isinstance(source, str | type) or (callable(source) and not hasattr(source, "step"))


def is_rebuilt_object(source: object) -> bool:
    """Whether it is an env object that comes out of the snapshot which is being read now."""
    return current_reading().builds_parts and not is_recipe(source)


def new_env(source: Any) -> Any:
    """A new env that shares nothing with any other: a copy, or one made by the id or function."""
    if is_vector_env(source):
        raise ConfigError("A vector env cannot be copied: pass a function that makes it.")
    if isinstance(source, list):
        return new_env(source[0])
    if not is_recipe(source):
        return copy_env(source)
    if (made := take_adopted(source)) is not None:
        return made
    return as_gym_env(source) if isinstance(source, str) else source()


def make_group(source: Any, n_envs: int | None, first_index: int = 0) -> EnvGroup:
    """The kind of group that suits the source. An env that is passed becomes its first env."""
    if isinstance(source, list):
        if n_envs not in (None, len(source)):
            raise ConfigError(f"n_envs is {n_envs}, but the list has {len(source)} envs.")
        return _list_of(source, first_index)
    first = new_env(source) if is_recipe(source) else source
    if is_vector_env(first):
        group = SimulatorGroup(first)
        if n_envs not in (None, group.n_envs):
            raise ConfigError(
                f"n_envs is {n_envs}, but the vector env has {group.n_envs}. Leave n_envs out."
            )
        return group
    if is_plain_tensor_env(first):
        return WrappedTensorGroup(as_gym_env(first), n_envs or 1, first_index, _maker(source))
    envs = [first, *(new_env(source) for _ in range((n_envs or 1) - 1))]
    return _list_of(envs, first_index, _maker(source))


def _maker(source: EnvSource) -> Callable[[], GymEnv] | None:
    """A function that makes one more env, or None if the source is an env itself."""
    if not is_recipe(source):
        return None
    return lambda: as_gym_env(new_env(source))


def _list_of(
    sources: Sequence[EnvSource], first_index: int, make_another: Callable[[], GymEnv] | None = None
) -> EnvList:
    given = [id(source) for source in sources if not is_recipe(source)]
    if len(set(given)) < len(given):
        raise ConfigError("The same env twice cannot be stepped together: make a new one for each.")
    envs = [as_gym_env(source) for source in sources]
    for i, env in enumerate(envs):
        check_same_env(f"Env {first_index + i}", env.spec, envs[0].spec)
    return EnvCopies(envs, first_index, make_another)
