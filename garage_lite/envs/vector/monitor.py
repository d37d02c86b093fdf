"""Returns and lengths of a vector env's episodes."""

import collections

import numpy as np
from gymnasium.vector import VectorEnv

from garage_lite.core.protocols import Info
from garage_lite.core.settings import Count, check
from garage_lite.core.tree import Tree
from garage_lite.envs.scores import GAME_CONTINUES, RAW_RETURN
from garage_lite.envs.vector.resets import EpisodeAwareWrapper, InfosByEnv, with_final_entry


class VecMonitor(EpisodeAwareWrapper):
    """Puts `info["episode"] = {"r": return, "l": length}` on the step that ends an episode.

    Returns are the env's own: whole Atari games, with rewards neither clipped nor scaled.

    Attributes:
        return_queue: The returns of the last `deque_size` episodes.
        length_queue: Their lengths.
    """

    def __init__(self, env: VectorEnv, deque_size: int = 100) -> None:
        super().__init__(env)
        size = check("deque_size", deque_size, Count)
        self.return_queue: collections.deque[float] = collections.deque(maxlen=size)
        self.length_queue: collections.deque[int] = collections.deque(maxlen=size)
        self._returns, self._lengths = np.zeros(self.num_envs), np.zeros(self.num_envs, np.int64)
        self._game_goes_on = np.zeros(self.num_envs, bool)

    def _after_reset(self, observations: Tree, envs: np.ndarray) -> Tree:
        abandoned = envs & ~self._game_goes_on
        self._returns[abandoned] = self._lengths[abandoned] = 0
        return observations

    def _after_step(
        self,
        observations: Tree,
        rewards: np.ndarray,
        infos: Info,
        ends: np.ndarray,
        is_real: np.ndarray,
    ) -> tuple[Tree, np.ndarray, Info]:
        self._returns += np.where(is_real, rewards, 0.0)
        self._lengths[is_real] += 1
        self._game_goes_on[:] = False
        for env in np.flatnonzero(ends).tolist():
            info = InfosByEnv(infos, self.num_envs)[env]
            self._returns[env] = info.get(RAW_RETURN, self._returns[env])
            self._game_goes_on[env] = info.get(GAME_CONTINUES, False)
        if (finished := ends & ~self._game_goes_on).any():
            self.return_queue.extend(self._returns[finished].tolist())
            self.length_queue.extend(self._lengths[finished].tolist())
            episode = {
                "r": np.where(finished, self._returns, 0.0),
                "l": np.where(finished, self._lengths, 0),
            }
            infos = with_final_entry(infos, "episode", episode, finished)
            self._returns[finished] = self._lengths[finished] = 0
        return observations, rewards, infos
