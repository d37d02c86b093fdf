"""How a vector env resets, and what that means for reading its steps."""

from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper

from garage_lite.core import ConfigError, EnvError, tree
from garage_lite.core.protocols import Info
from garage_lite.core.tree import Tree
from garage_lite.envs import chain
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.envs.vector.pool import PoolEnv
from garage_lite.envs.vector.values import VectorStep
from garage_lite.spaces.base import to_array

_FINAL_KEYS = ("final_obs", "final_observation", "final_info")


def autoreset_mode(env: VectorEnv) -> AutoresetMode:
    """Whether the env resets in the step that ends an episode, in the next step, or never."""
    # Some versions of ManiSkill's vector env declare no mode, but have this attribute.
    resets_at_once = any(
        chain.attributes(each).get("auto_reset") is True for each in chain.layers(env)
    )
    usual = AutoresetMode.SAME_STEP if resets_at_once else AutoresetMode.NEXT_STEP
    # ALE's metadata is shared between its instances, so the attribute comes first.
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared_mode(env) or usual))


def declared_mode(env: VectorEnv) -> AutoresetMode | None:
    """The mode in the env's metadata, or None if the env declares none."""
    if "autoreset_mode" not in env.metadata:
        return None
    mode = AutoresetMode(env.metadata["autoreset_mode"])
    # ALE writes its mode into the base class's dict, which every env without its own inherits.
    is_inherited = env.metadata is VectorEnv.metadata and mode is AutoresetMode.NEXT_STEP
    return None if is_inherited else mode


def takes_reset_mask(env: object) -> bool:
    """Whether the env is known to obey `reset_mask`. Others may ignore it and reset every env."""
    while isinstance(env, EpisodeAwareWrapper):
        env = env.env
    if type(env) is AsyncVectorEnv:
        return env.shared_memory  # Without it, the next step resets the env once more.
    return type(env) in (SyncVectorEnv, PoolEnv)


def final_observations(infos: Info | list[Info]) -> Tree:
    """The last observations of episodes, as a batch or as an entry for each env.

    It is None if the infos lack them, or are a list.
    """
    if isinstance(infos, list):
        return None
    return infos.get("final_obs", infos.get("final_observation"))


def final_observation(infos: Info | list[Info], env: int) -> Tree:
    """The observation that ended an env's episode, which a reset in the same step has replaced."""
    if isinstance(infos, list):
        final = infos[env].get("final_obs")
    else:
        finals = final_observations(infos)
        is_batch = isinstance(finals, dict | tuple)  # Otherwise it has an entry for each env.
        final = tree.index(finals, env) if is_batch or finals is None else finals[env]
    if final is None:
        raise EnvError(
            "The vector env resets within the step that ends an episode, but gives no "
            "info['final_obs'], so the episode's last observation is lost. Put each env's there "
            "before you reset it, or reset on the next step and declare AutoresetMode.NEXT_STEP. "
            "In Isaac Lab, set cfg.compute_final_obs = True."
        )
    return final


class InfosByEnv:
    """Reads the info of one env from the infos of a vector env.

    Gymnasium gives an array for each key, and a mask `_key` of the envs that have that key. If a
    step ended an episode, this class gives that step's info and not the reset's. It also reads the
    list that Gymnasium's `DictInfoToList` gives.
    """

    def __init__(self, infos: Any, n_envs: int) -> None:
        self._infos, self._n_envs = infos, n_envs

    def __getitem__(self, env: int) -> Info:
        if isinstance(self._infos, list):
            return self._infos[env].get("final_info", self._infos[env])
        if "final_info" in self._infos and self._has("final_info", env):
            finals = self._infos["final_info"]
            final = InfosByEnv(finals, self._n_envs)[env] if type(finals) is dict else finals[env]
            if final is not None:
                return final
        return self._outer_entries(env)

    def of_reset(self, env: int) -> Info:
        """For an env that the call has reset, the reset's info and not the last step's."""
        info = self._infos[env] if isinstance(self._infos, list) else self._outer_entries(env)
        return {key: value for key, value in info.items() if key not in (*_FINAL_KEYS, RAW_RETURN)}

    def _outer_entries(self, env: int) -> Info:
        info: Info = {}
        for key, values in self._infos.items():
            if key in _FINAL_KEYS or str(key).startswith("_") or not self._has(key, env):
                continue
            if isinstance(values, dict):
                info[key] = InfosByEnv(values, self._n_envs)[env]
            elif getattr(values, "shape", ())[:1] == (self._n_envs,):  # An array or a tensor.
                info[key] = to_array(values)[env]
        return info

    def may_have(self, *keys: str) -> bool:
        """A quick test, which is false only if no env's info has any of these keys."""
        infos = self._infos
        return type(infos) is list or "final_info" in infos or not infos.keys().isdisjoint(keys)

    def copy(self) -> "InfosByEnv":
        return InfosByEnv(_copied(self._infos), self._n_envs)

    def _has(self, key: str, env: int) -> bool:
        return f"_{key}" not in self._infos or bool(self._infos[f"_{key}"][env])


def _copied(infos: Any) -> Any:
    if type(infos) is dict:
        return {key: _copied(value) for key, value in infos.items()}
    return infos.copy() if isinstance(infos, np.ndarray) else infos


def with_final_entry(infos: Info, key: str, values: object, ends: np.ndarray) -> Info:
    """A copy of the infos with an entry for the envs whose episodes ended.

    The entry also goes into `final_info`, if there is one.
    """
    entry = {key: values, f"_{key}": ends}
    if isinstance(infos.get("final_info"), dict):
        entry["final_info"] = {**infos["final_info"], **entry}
    return {**infos, **entry}


class EpisodeAwareWrapper(VectorWrapper):
    """The base of wrappers that keep something for each env's episode, in any reset mode."""

    #: Whether its results are unlike Gymnasium's, so that no other wrapper can wrap it.
    _is_outermost = False

    def __init__(self, env: VectorEnv) -> None:
        if not isinstance(env, VectorEnv):
            raise ConfigError(
                f"{type(self).__name__} wraps a vector env, not {env!r}: see make_vec_env."
            )
        if isinstance(env, EpisodeAwareWrapper) and env._is_outermost:
            raise ConfigError(f"{type(env).__name__} must be the outermost wrapper.")
        super().__init__(env)
        self._mode = autoreset_mode(env)
        self._is_resetting = np.zeros(env.num_envs, bool)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Tree, Info]:
        envs = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), bool)
        observations, infos = self.env.reset(seed=seed, options=options)
        self._is_resetting[envs] = False
        return self._after_reset(observations, envs), infos

    def step(self, actions: Tree) -> VectorStep:
        observations, rewards, terminals, timeouts, infos = self.env.step(actions)
        is_real, ends = ~self._is_resetting, np.logical_or(terminals, timeouts)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._is_resetting = ends.copy()
        observations, rewards, infos = self._after_step(observations, rewards, infos, ends, is_real)
        return observations, rewards, terminals, timeouts, infos

    def _after_reset(self, observations: Tree, envs: np.ndarray) -> Tree:
        """The observations to return. `envs` is a mask of the envs that were reset."""
        return observations

    def _after_step(
        self,
        observations: Tree,
        rewards: np.ndarray,
        infos: Info,
        ends: np.ndarray,
        is_real: np.ndarray,
    ) -> tuple[Tree, np.ndarray, Info]:
        """The observations, rewards and infos to return.

        `ends` is true for an env whose episode ended. `is_real` is false for an env that spent this
        step on its reset.
        """
        return observations, rewards, infos
