"""Vector envs of every origin, behind Gymnasium's interface."""

from typing import Any

from gymnasium.vector import AutoresetMode, VectorEnv

from garage_lite.envs import chain
from garage_lite.envs.vector.pool import adapt_pool


def is_vector_env(env: object) -> bool:
    """Isaac Lab's envs say so by an attribute, and have the class of a single env."""
    if isinstance(env, VectorEnv):
        return True
    return chain.is_env(env) and getattr(chain.base_env(env), "is_vector_env", False) is True


def as_vector_env(env: Any) -> VectorEnv:
    """One for which `is_vector_env` holds, as a `VectorEnv` that a snapshot can keep."""
    return adapt_pool(env) if isinstance(env, VectorEnv) else _Batched(env)


class _Batched(VectorEnv):
    def __init__(self, env: Any) -> None:
        self.env, base = env, chain.base_env(env)
        self.num_envs = base.num_envs
        self.single_observation_space = base.single_observation_space
        self.single_action_space = base.single_action_space
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP, **base.metadata}

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: Any) -> Any:
        return self.env.step(actions)

    def close_extras(self, **options: Any) -> None:
        self.env.close()
