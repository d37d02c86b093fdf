"""How a vector env resets, and what that means for reading its steps."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from garage_lite.core import ConfigError
from garage_lite.envs.protocol import Info


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    # ALE's metadata is shared between its instances, so the attribute comes first.
    declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))


def takes_reset_mask(env: Any) -> bool:
    """Other vector envs and vector wrappers may ignore `reset_mask`, and restart every env."""
    while isinstance(env, EpisodeAwareWrapper):
        env = env.env
    return type(env) in (SyncVectorEnv, AsyncVectorEnv)


class InfosByEnv:
    """Gymnasium gives an array for each key, and a mask `_key` of the envs that have it.

    For a step that ended an episode, this gives that step's info and not the reset's.
    """

    def __init__(self, infos: Info, n_envs: int) -> None:
        self._infos, self._n_envs = infos, n_envs

    def __getitem__(self, env: int) -> Info:
        if "final_info" in self._infos and self._has("final_info", env):
            return InfosByEnv(self._infos["final_info"], self._n_envs)[env]
        info: Info = {}
        for key, values in self._infos.items():
            if str(key).startswith(("_", "final_")) or not self._has(key, env):
                continue
            if isinstance(values, dict):
                info[key] = InfosByEnv(values, self._n_envs)[env]
            elif isinstance(values, np.ndarray) and values.shape[:1] == (self._n_envs,):
                info[key] = values[env]
        return info

    def _has(self, key: str, env: int) -> bool:
        return f"_{key}" not in self._infos or bool(self._infos[f"_{key}"][env])


def with_final_entry(infos: Info, key: str, values: Any, ends: np.ndarray) -> Info:
    """Infos with an entry for the envs whose episodes ended, in their final info too."""
    entry = {key: values, f"_{key}": ends}
    if "final_info" in infos:
        entry["final_info"] = {**infos["final_info"], **entry}
    return {**infos, **entry}


class EpisodeAwareWrapper(VectorWrapper):
    """The base of wrappers that keep something for each env's episode, in any reset mode."""

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            raise ConfigError(
                f"{type(self).__name__} wraps a vector env, not {env!r}: see make_vec_env."
            )
        if getattr(env, "_is_outermost", False):
            raise ConfigError(f"{type(env).__name__} must be the outermost wrapper.")
        super().__init__(env)
        self._mode = autoreset_mode(env)
        self._is_resetting = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        envs = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        observations, infos = self.env.reset(seed=seed, options=options)
        self._is_resetting[envs] = False
        return self._after_reset(observations, envs), infos

    def step(self, actions: Any) -> Any:
        observations, rewards, terminals, timeouts, infos = self.env.step(actions)
        is_real, ends = ~self._is_resetting, np.logical_or(terminals, timeouts)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._is_resetting = ends.copy()
        observations, rewards, infos = self._after_step(observations, rewards, infos, ends, is_real)
        return observations, rewards, terminals, timeouts, infos

    def _after_reset(self, observations: Any, envs: np.ndarray) -> Any:
        return observations

    def _after_step(
        self, observations: Any, rewards: Any, infos: Info, ends: np.ndarray, is_real: np.ndarray
    ) -> tuple[Any, Any, Info]:
        """`is_real` is false for an env that spent this step on its reset."""
        return observations, rewards, infos
