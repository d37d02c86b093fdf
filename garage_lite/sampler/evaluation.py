"""Scores a policy on envs of its own."""

from typing import Any

import numpy as np
from gymnasium.vector import VectorEnv

from garage_lite.core import ConfigError, EnvSpec, seeding
from garage_lite.core.env_spec import same_observation_shapes
from garage_lite.envs import GymEnv, as_gym_env
from garage_lite.sampler.env_source import new_env
from garage_lite.sampler.local import LocalSampler

#: Where an env has no time limit, a deterministic policy could circle in it for ever.
_DEFAULT_STEP_LIMIT = 30_000


def evaluate(
    policy: Any,
    env: Any,
    n_episodes: int = 10,
    *,
    deterministic: bool = True,
    seed: int = 0,
    n_envs: int | None = None,
) -> np.ndarray:
    """The return of each of `n_episodes` episodes; for Atari, whole games with raw scores.

    It changes neither the policy nor the env. Episodes of an env with no time limit are cut off
    after 30,000 steps.

    Args:
        env: An id, a function that makes an env, or an env to copy.
        seed: The same seed gives the same starts.
    """

    def make_env() -> Any:
        made = new_env(env)
        return made if isinstance(made, VectorEnv) else with_time_limit(made)

    with seeding.isolated(), LocalSampler(make_env, n_envs=n_envs, seed=seed) as sampler:
        scores = sampler.play(policy, n_episodes, deterministic=deterministic)
    return np.array([score.value for score in scores])


def with_time_limit(env: Any) -> GymEnv:
    """The env with its own limit, or else with a generous one."""
    env = as_gym_env(env)
    return env if env.spec.max_episode_length else GymEnv(env, False, _DEFAULT_STEP_LIMIT)


def check_policy_fits(policy: Any, spec: EnvSpec) -> None:
    built = getattr(policy, "env_spec", None)
    if not isinstance(built, EnvSpec):
        return
    if built.action_space != spec.action_space or not same_observation_shapes(built, spec):
        raise ConfigError(
            f"The policy was built for {built}, but the env is {spec}. "
            "Use a policy that was built from this env's spec."
        )
