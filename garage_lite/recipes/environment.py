"""Opens the env that a user named."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeGuard

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, tree
from garage_lite.core.action_masks import MASKABLE, has_action_mask
from garage_lite.core.backend import is_torch_tensor
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.protocols import Env
from garage_lite.core.settings import Count, check
from garage_lite.envs import GymEnv, MultiTaskEnv, TaskDistribution
from garage_lite.envs.families import find_family
from garage_lite.envs.gym_env import adopting
from garage_lite.envs.hidden_masks import hidden_mask
from garage_lite.envs.tasks.distribution import set_any_task
from garage_lite.envs.tasks.multi_task import default_task_names
from garage_lite.envs.vector.batched import as_vector_env, is_vector_env
from garage_lite.envs.wrappers import ObserveActionMask
from garage_lite.envs.wrappers.atari import is_atari

# Stored pickles of this class, and of its subclasses, look for it in this module.
from garage_lite.recipes.env_maker import AtariMaker as AtariMaker
from garage_lite.recipes.env_maker import EnvMaker, wrap
from garage_lite.recipes.env_names import find_function, read_kwargs, read_wrappers
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.vector_group import vector_spec
from garage_lite.spaces import Space
from garage_lite.spaces.box import is_raw_picture
from garage_lite.spaces.nested import map_spaces

#: The settings that `open_env` takes.
ENV_SETTINGS = ("env_kwargs", "env_wrappers", "is_image", "max_episode_length")

# Smaller uint8 grids are usually symbols, such as MiniGrid's, and not pixels.
_SMALLEST_PICTURE = 32


#: An env, an id, or a function that makes an env. The function may take `env_kwargs`.
_OneEnv: TypeAlias = Env | str | Callable[..., Env | TaskDistribution]
#: What `train` takes as its env. A list holds the tasks of a multi-task env.
EnvRequest: TypeAlias = _OneEnv | Sequence[_OneEnv]


class OpenedEnv(NamedTuple):
    """An env that is ready for a sampler, with what was found out about it.

    Attributes:
        source: A `GymEnv`, a `TaskDistribution`, a vector env or a function that makes one. It is
            None for a run that has only a dataset.
        wrapper: The name of the wrapper that was added automatically, if any.
        n_envs: The size of a vector env whose size is fixed, and otherwise None.
        takes_n_envs: Whether `source` makes vector envs of any size.
        simulator: The vector env of torch tensors that was made to find out the spaces, if any.
    """

    source: Any
    spec: EnvSpec
    wrapper: str | None
    is_image: bool
    n_envs: int | None
    takes_n_envs: bool = False
    simulator: object = None

    def reusing_simulator(self) -> contextlib.AbstractContextManager[None]:
        """In this scope a sampler takes `simulator`, as a process may be unable to have two."""
        return adopting(self.source, self.simulator)

    def source_for(self, n_envs: int) -> Any:
        """What a sampler of so many envs gets."""
        if not self.takes_n_envs:
            return self.source
        arguments = self.source.arguments()
        arguments["env_kwargs"] = {**arguments["env_kwargs"], "num_envs": n_envs}
        return EnvMaker(**arguments)

    def close(self) -> None:
        """Close the env. Call it only if the env was made here, and is not the user's own."""
        if isinstance(self.source, TaskDistribution):
            self.source.close()
            self.source.env.close()
        elif isinstance(self.source, GymEnv):
            self.source.close()


def open_env(
    env: object,
    *,
    env_kwargs: object = None,
    env_wrappers: object = None,
    is_image: bool | None = None,
    max_episode_length: float | None = None,
    vectorized: bool = True,
    looks_for_mask: bool = True,
    one_hot: bool = False,
    needs_task: bool = False,
) -> OpenedEnv:
    """Make an env as the settings say, and find out its spec.

    Args:
        is_image: By default, uint8 boxes of the size of a picture count as images.
        vectorized: Whether to make a vector env, if the env's family can.
        looks_for_mask: Whether to move an action mask into the observation, if it is elsewhere.
        one_hot: Whether a list of envs adds the task's id to the observation.
        needs_task: Whether the env is for meta-learning, and so gets a task before any reset.
    """
    is_image = check("is_image", is_image, bool | None)
    if max_episode_length == math.inf:
        max_episode_length = None
    limit: int | None = check("max_episode_length", max_episode_length, Count | None)
    if isinstance(env, TaskDistribution):
        raise ConfigError("Pass the env itself, and the split as test_tasks and train_tasks.")
    kwargs = read_kwargs(env_kwargs)
    family = find_family(env) if is_id(env) else None
    takes_n_envs = family is not None and family.makes_vector_envs
    if takes_n_envs and "num_envs" in kwargs:
        raise ConfigError(f"{env} takes its number of envs from the setting n_envs, not num_envs.")
    if takes_n_envs and vectorized:
        kwargs["num_envs"] = 1
    wrappers = [each.as_entry() for each in read_wrappers(env_wrappers)]
    source = _source_of(env, kwargs, wrappers, limit, one_hot=one_hot)
    maker = EnvMaker(source, max_episode_length=limit) if isinstance(source, str) else source
    probe = maker() if is_recipe(maker) else maker
    if is_vector_env(probe):
        return _open_vector(maker, probe, is_image, limit, takes_n_envs)
    if isinstance(probe, TaskDistribution):
        return _open_tasks(probe, is_image, limit)
    adapted = GymEnv(probe)
    atari = is_id(env) and is_atari(env)
    may_hide_mask = looks_for_mask and not atari and _may_hide_mask(adapted.spec)
    if may_hide_mask and needs_task:
        set_any_task(adapted)
    has_hidden_mask = may_hide_mask and hidden_mask(adapted.spec, adapted, adapted.reset(seed=0)[1])
    wrapper = "make_atari" if atari else None
    is_image = has_pixels(adapted.spec) if is_image is None else is_image
    if may_hide_mask and probe is not source:  # A run starts from an env that was never reset.
        adapted.close()
        wrapped = GymEnv(source, is_image, limit)
    else:
        with adopting(source, probe):
            wrapped = GymEnv(source, is_image, limit)
    if has_hidden_mask:
        wrapped = GymEnv(ObserveActionMask(wrapped))
        wrapper = "ObserveActionMask"
    return OpenedEnv(wrapped, wrapped.spec, wrapper, is_image, None)


def steps_in_this_process(config: Mapping[str, object]) -> bool:
    """Whether the sampler is local. Only then can it step a vector env."""
    return config.get("sampler") not in ("multiprocessing", "ray")


def is_id(env: object) -> TypeGuard[str]:
    """Whether it is an env's id, as opposed to "module:function" or an object."""
    return isinstance(env, str) and find_function(env) is None


def _source_of(
    env: Any,
    kwargs: Mapping[str, object],
    wrappers: Sequence[object],
    limit: int | None,
    one_hot: bool = False,
) -> Any:
    """What makes the env with its arguments and wrappers: an env, a plain id, or a function."""
    is_as_given = not (kwargs or wrappers)
    if isinstance(env, list | tuple):
        if not is_as_given and any(is_id(each) and is_atari(each) for each in env):
            raise ConfigError(
                "A list of Atari ids takes no env_kwargs or env_wrappers: list functions instead."
            )
        return MultiTaskEnv(
            [e if is_as_given and is_id(e) else _source_of(e, kwargs, wrappers, None) for e in env],
            one_hot=one_hot,
            task_names=default_task_names(env),
        )
    if not is_recipe(env):
        if kwargs:
            raise ConfigError(
                "env_kwargs cannot reach an env that is made already: pass its id or its class."
            )
        return wrap(env, wrappers)
    if is_as_given and (not isinstance(env, str) or (is_id(env) and not is_atari(env))):
        return env
    return EnvMaker(env, env_kwargs=kwargs, env_wrappers=wrappers, max_episode_length=limit)


def _open_vector(
    source: object, probe: Any, is_image: bool | None, limit: int | None, takes_n_envs: bool
) -> OpenedEnv:
    made = probe
    probe = as_vector_env(made)
    spec = vector_spec(probe)
    needs_reset = _may_hide_mask(spec) or is_recipe(source)
    observations, infos = probe.reset(seed=0) if needs_reset else (None, {})
    has_hidden_mask = _may_hide_mask(spec) and ACTION_MASK in infos
    n_envs = None if takes_n_envs else probe.num_envs
    simulator = made if any(map(is_torch_tensor, tree.leaves(observations))) else None
    # A function other than an `EnvMaker` may give the same env every time.
    if simulator is None and isinstance(source, EnvMaker):
        probe.close()
    if has_hidden_mask:
        raise ConfigError(
            f"The vector env has an {ACTION_MASK} in its infos, which the policy cannot see. "
            "Wrap each of its envs in ObserveActionMask."
        )
    if not takes_n_envs and limit not in (None, spec.max_episode_length):
        raise ConfigError(
            "max_episode_length cannot end the episodes of a vector env: give its envs the limit."
        )
    is_image = has_pixels(spec) if is_image is None else is_image
    space = spaces.from_gym(spec.observation_space, is_image)
    spec = EnvSpec(space, spec.action_space, spec.max_episode_length)
    return OpenedEnv(source, spec, None, is_image, n_envs, takes_n_envs, simulator)


def _open_tasks(tasks: TaskDistribution, is_image: bool | None, limit: int | None) -> OpenedEnv:
    is_image = has_pixels(tasks.spec) if is_image is None else is_image
    if is_image or limit not in (None, tasks.spec.max_episode_length):
        env = GymEnv(tasks.env.env_or_id, is_image, limit or tasks.env.max_episode_length)
        tasks = TaskDistribution(**{**tasks.arguments(), "env": env})
    return OpenedEnv(tasks, tasks.spec, None, is_image, None)


def has_pixels(spec: EnvSpec) -> bool:
    return any(tree.leaves(map_spaces(_looks_like_pixels, spec.observation_space)))


def image_sides(space: Space) -> list[int]:
    """The shorter side of each image in an observation space."""
    shapes = map_spaces(lambda s: _side(s) if isinstance(s, spaces.Image) else None, space)
    return tree.leaves(shapes)


def _may_hide_mask(spec: EnvSpec) -> bool:
    """Whether it takes a reset to tell if there is a mask outside the observation."""
    return isinstance(spec.action_space, MASKABLE) and not has_action_mask(spec)


def _side(space: spaces.Box) -> int:
    """The shorter side of a frame, whose sides are taken to be the two longest axes."""
    return int(sorted(space.shape)[-2:][0])


def _looks_like_pixels(space: Space) -> bool:
    return (
        isinstance(space, spaces.Box)
        and is_raw_picture(space)
        and _side(space) >= _SMALLEST_PICTURE
    )
