"""Opens the env that a user named."""

from dataclasses import field
from typing import Any, NamedTuple

import gymnasium
from gymnasium.vector import VectorEnv

from garage_lite import spaces
from garage_lite.components.masks import has_action_mask
from garage_lite.core import ConfigError, Configurable, EnvSpec, configurable, tree
from garage_lite.core.env_spec import ACTION_MASK
from garage_lite.core.settings import check
from garage_lite.envs import GymEnv, MultiTaskEnv, TaskDistribution
from garage_lite.envs.wrappers import ObserveActionMask
from garage_lite.envs.wrappers.atari import is_atari, make_atari
from garage_lite.sampler.env_source import is_recipe
from garage_lite.sampler.vector_group import vector_spec
from garage_lite.spaces.nested import map_spaces

# Smaller uint8 grids are usually symbols, such as MiniGrid's, and not pixels.
_SMALLEST_PICTURE = 32


@configurable
class AtariMaker(Configurable):
    """`make_atari(env_id)` as a function that a snapshot can store by name."""

    env_id: str = field(kw_only=False)

    def __call__(self) -> gymnasium.Env:
        return make_atari(self.env_id)


class OpenedEnv(NamedTuple):
    source: Any
    spec: EnvSpec
    wrapper: str | None  # What was put around the env that the user named.
    is_image: bool
    n_envs: int | None  # Set for a vector env, which decides it.


def open_env(env: Any, *, is_image: Any = None, max_episode_length: Any = None) -> OpenedEnv:
    """With `is_image` left out, uint8 boxes of the size of a picture count as images."""
    is_image = check("is_image", is_image, bool | None)
    if isinstance(env, TaskDistribution):
        raise ConfigError("Pass the env itself, and the split as test_tasks and train_tasks.")
    env = MultiTaskEnv(env) if isinstance(env, list | tuple) else env
    atari = is_atari(env)
    source = AtariMaker(env) if atari else env
    probe: Any = (
        GymEnv(source) if isinstance(source, str) else source() if is_recipe(source) else source
    )
    is_vector = isinstance(probe, VectorEnv)
    spec = vector_spec(probe) if is_vector else GymEnv(probe).spec
    has_hidden_mask = not (atari or is_vector) and _has_mask_in_info_alone(GymEnv(probe))
    wrapper = "make_atari" if atari else "ObserveActionMask" if has_hidden_mask else None
    if probe is not source and not is_vector:
        probe.close()
    if is_image is None:
        is_image = any(tree.leaves(map_spaces(_looks_like_pixels, spec.observation_space)))
    if is_vector:
        if not has_action_mask(spec) and ACTION_MASK in probe.reset(seed=0)[1]:
            raise ConfigError(
                f"The vector env has an {ACTION_MASK} in its infos, which the policy cannot see. "
                "Wrap each of its envs in ObserveActionMask."
            )
        space = spaces.from_gym(spec.observation_space, is_image)
        spec = EnvSpec(space, spec.action_space, spec.max_episode_length)
        return OpenedEnv(source, spec, wrapper, is_image, probe.num_envs)
    wrapped = GymEnv(source, is_image, max_episode_length)
    if has_hidden_mask:
        wrapped = GymEnv(ObserveActionMask(wrapped))
    return OpenedEnv(wrapped, wrapped.spec, wrapper, is_image, None)


def image_sides(space: Any) -> list[int]:
    """The shorter side of each image in an observation space."""
    shapes = map_spaces(lambda s: _side(s) if isinstance(s, spaces.Image) else None, space)
    return tree.leaves(shapes)


def _has_mask_in_info_alone(env: GymEnv) -> bool:
    is_maskable = isinstance(env.action_space, spaces.Discrete | spaces.MultiDiscrete)
    return is_maskable and not has_action_mask(env.spec) and ACTION_MASK in env.reset(seed=0)[1]


def _side(space: Any) -> int:
    return int(sorted(space.shape)[-2:][0])


def _looks_like_pixels(space: Any) -> bool:
    if (
        not isinstance(space, spaces.Box)
        or space.dtype != "uint8"
        or len(space.shape) not in (2, 3)
    ):
        return False
    return _side(space) >= _SMALLEST_PICTURE and space.low.max() == 0 and space.high.min() == 255
