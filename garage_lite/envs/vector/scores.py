"""How a vector env's own returns get past the vector wrappers that rescale rewards."""

from typing import Any

import numpy as np

from garage_lite.core.protocols import Action
from garage_lite.envs.scores import RAW_RETURN, RewardTap
from garage_lite.envs.vector.resets import InfosByEnv, with_final_entry
from garage_lite.spaces.base import to_array


class VectorRewardTap(RewardTap):
    """A `RewardTap` whose `total` has a return for each env.

    It puts each return into the last info of its episode.
    """

    total: Any

    def step(self, action: Action) -> Any:
        *values, infos = self._env.step(action)
        if self.total is None or not isinstance(infos, dict):
            return *values, infos
        rewards, terminals, timeouts = map(to_array, values[1:])
        self.total = self.total + rewards
        if (ends := np.logical_or(terminals, timeouts)).any():
            by_env, totals = InfosByEnv(infos, len(ends)), self.total.copy()
            for env in np.flatnonzero(ends).tolist():
                # If an inner wrapper reports a total, keep that.
                totals[env] = by_env[env].get(RAW_RETURN, totals[env])
            infos = with_final_entry(infos, RAW_RETURN, totals, ends)
            self.total[ends] = 0.0
        return *values, infos

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        mask = (kwargs.get("options") or {}).get("reset_mask")
        if mask is None or self.total is None:
            self.total = np.zeros(self.num_envs)
        else:
            self.total = np.where(mask, 0.0, self.total)
        return self._env.reset(*args, **kwargs)
