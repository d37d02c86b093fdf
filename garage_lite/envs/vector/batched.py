"""Gives vector envs of other packages, such as Isaac Lab, the interface of Gymnasium's."""

from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv

from garage_lite.core.protocols import Info
from garage_lite.core.tree import Tree
from garage_lite.envs import chain
from garage_lite.envs.vector.pool import adapt_pool
from garage_lite.envs.vector.values import VectorStep


def is_vector_env(env: object) -> bool:
    """Whether an env steps several copies at once.

    Isaac Lab's envs have the class of a single env, and say so by an attribute.
    """
    if isinstance(env, VectorEnv):
        return True
    return chain.is_env(env) and getattr(chain.base_env(env), "is_vector_env", False) is True


def as_vector_env(env: object) -> VectorEnv:
    """Turn an env that passes `is_vector_env` into a `VectorEnv` that a snapshot can save."""
    return adapt_pool(env) if isinstance(env, VectorEnv) else _Batched(env)


class _Batched(VectorEnv):
    """Adapts a vector env that does not inherit from `VectorEnv`."""

    def __init__(self, env: Any) -> None:
        self.env, base = env, chain.base_env(env)
        self.num_envs = base.num_envs
        self.single_observation_space = base.single_observation_space
        self.single_action_space = base.single_action_space
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, **base.metadata}

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Tree, Info]:
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Tree) -> VectorStep:
        return self.env.step(actions)

    def close_extras(self, **options: object) -> None:
        self.env.close()
