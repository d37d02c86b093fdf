"""Running standardisation of a vector env's observations and rewards."""

import numpy as np
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from garage_lite import spaces
from garage_lite.core import ConfigError
from garage_lite.core.hints import explains_keywords
from garage_lite.core.protocols import Info
from garage_lite.core.settings import Positive, check
from garage_lite.core.tree import Tree
from garage_lite.envs.scores import RAW_RETURN
from garage_lite.envs.vector.resets import EpisodeAwareWrapper, InfosByEnv, with_final_entry
from garage_lite.functional import RewardScaler, RunningMeanStd


class VecStandardizeObservation(EpisodeAwareWrapper):
    """Standardises observations by their running mean and deviation, and clips to ±`clip`.

    Args:
        statistics: Another wrapper's `statistics`, to share them with an evaluation env.
        frozen: Leave the statistics as they are. It can be changed at any time.
    """

    @explains_keywords
    def __init__(
        self,
        env: VectorEnv,
        clip: float = 10.0,
        *,
        statistics: RunningMeanStd | None = None,
        frozen: bool = False,
    ) -> None:
        super().__init__(env)
        space = spaces.from_gym(env.single_observation_space)
        if not isinstance(space, spaces.Box):
            raise ConfigError(
                f"VecStandardizeObservation needs Box observations, not {space}. "
                "For nested ones, build the networks with normalize_obs=True."
            )
        self.clip, self.frozen = check("clip", clip, Positive), frozen
        self.statistics = _shared_or_new(statistics, space.shape)
        self.single_observation_space = spaces.Box(-self.clip, self.clip, space.shape)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)

    def _after_reset(self, observations: Tree, envs: np.ndarray) -> Tree:
        self._update_statistics(observations[envs])
        return self._standardized(observations)

    def _after_step(
        self,
        observations: Tree,
        rewards: np.ndarray,
        infos: Info,
        ends: np.ndarray,
        is_real: np.ndarray,
    ) -> tuple[Tree, np.ndarray, Info]:
        self._update_statistics(observations)
        if "final_obs" in infos and ends.any():
            raw = np.stack(list(infos["final_obs"][ends]))
            self._update_statistics(raw)
            finals = np.full(self.num_envs, None)
            for env, final in zip(np.flatnonzero(ends), self._standardized(raw), strict=True):
                finals[env] = final
            infos = {**infos, "final_obs": finals}
        return self._standardized(observations), rewards, infos

    def _update_statistics(self, observations: np.ndarray) -> None:
        if not self.frozen and np.isfinite(observations).all():  # A NaN would stay for good.
            self.statistics.update(observations)

    def _standardized(self, observations: np.ndarray) -> np.ndarray:
        return self.statistics.normalize(observations, self.clip).astype(np.float32)


class VecStandardizeReward(EpisodeAwareWrapper):
    """Divides rewards by the running standard deviation of the discounted return.

    The result is clipped to ±`clip`, and is not centred. The unscaled return of each episode is in
    its last `info["raw_return"]`.

    Args:
        statistics: Another wrapper's `statistics`, to share them with an evaluation env.
        frozen: Leave the statistics as they are. It can be changed at any time.
    """

    @explains_keywords
    def __init__(
        self,
        env: VectorEnv,
        clip: float = 10.0,
        gamma: float = 0.99,
        *,
        statistics: RunningMeanStd | None = None,
        frozen: bool = False,
    ) -> None:
        super().__init__(env)
        self.frozen = frozen
        self._scaler = RewardScaler(discount=gamma, clip=clip)
        self._scaler.statistics = _shared_or_new(statistics, ())
        self._raw_returns = np.zeros(self.num_envs)

    @property
    def statistics(self) -> RunningMeanStd:
        return self._scaler.statistics

    def _after_reset(self, observations: Tree, envs: np.ndarray) -> Tree:
        self._scaler.restart(envs)
        self._raw_returns[envs] = 0.0
        return observations

    def _after_step(
        self,
        observations: Tree,
        rewards: np.ndarray,
        infos: Info,
        ends: np.ndarray,
        is_real: np.ndarray,
    ) -> tuple[Tree, np.ndarray, Info]:
        is_finite = np.isfinite(rewards)
        counted = is_real & is_finite & (not self.frozen)
        self._scaler.update(np.where(is_finite, rewards, 0.0)[None], ends[None], counted[None])
        self._raw_returns += rewards
        if ends.any():
            by_env = InfosByEnv(infos, self.num_envs)
            totals = [by_env[i].get(RAW_RETURN, own) for i, own in enumerate(self._raw_returns)]
            infos = with_final_entry(infos, RAW_RETURN, np.array(totals), ends)
            self._raw_returns[ends] = 0.0
        return observations, np.where(is_finite, self._scaler.scale(rewards), rewards), infos


def _shared_or_new(statistics: RunningMeanStd | None, shape: tuple[int, ...]) -> RunningMeanStd:
    if statistics is None:
        return RunningMeanStd(shape)
    if not isinstance(statistics, RunningMeanStd) or tuple(statistics.shape) != shape:
        raise ConfigError(
            f"statistics must be the `statistics` of a wrapper of the same kind, of shape {shape}."
        )
    return statistics
