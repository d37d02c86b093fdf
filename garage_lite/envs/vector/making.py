"""Makes a vector env from any kind of single env."""

import functools
from collections.abc import Callable

import gymnasium
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from garage_lite.core import ConfigError
from garage_lite.core.hints import explains_keywords
from garage_lite.core.protocols import Action, Env, EnvSource, Info, Observation
from garage_lite.core.settings import EnvCount, Natural, check
from garage_lite.core.tree import Tree
from garage_lite.envs.gym_env import GymEnv
from garage_lite.envs.protocol import StepValues
from garage_lite.envs.wrappers.base import Wrapper


class _AsGymnasium(Wrapper):
    """Gives a `GymEnv` Gymnasium's protocol. Stored pickles name this class, so it must stay."""

    env: GymEnv

    def step(self, action: Action) -> StepValues:
        return self.env.step_values(action)


class SeededVectorEnv(SyncVectorEnv):
    """A `SyncVectorEnv` whose first reset uses `initial_seed`, unless it is given a seed."""

    initial_seed: int | None = None
    _was_reset = False

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: Info | None = None
    ) -> tuple[Tree, Info]:
        if seed is None and not self._was_reset:
            seed = self.initial_seed
        self._was_reset = True
        return super().reset(seed=seed, options=options)


@explains_keywords
def make_vec_env(
    make_env: str | Callable[[], Env], n: int, seed: int | None = None
) -> gymnasium.vector.VectorEnv:
    """Make `n` envs that step together. Each resets within the step that ends its episode.

    Args:
        make_env: An id, or a function that makes any env that `GymEnv` takes.
        seed: Env `i` is seeded with `seed + i`.
    """
    if not (isinstance(make_env, str) or callable(make_env)):
        raise ConfigError(
            f"make_vec_env takes an id or a function that makes an env, not {make_env}."
        )
    makers = [functools.partial(_make, make_env)] * check("n", n, EnvCount)
    env = SeededVectorEnv(makers, autoreset_mode=AutoresetMode.SAME_STEP)
    env.initial_seed = check("seed", seed, Natural | None)
    return env


def _make(source: EnvSource) -> gymnasium.Env[Observation, Action]:
    """Make one of the envs. Stored pickles call this by its full name, so it must stay here."""
    return _AsGymnasium(GymEnv(source))
