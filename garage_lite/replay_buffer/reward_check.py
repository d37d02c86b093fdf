"""Checks that hindsight would replay the reward that the env really gives."""

import itertools
from collections.abc import Mapping

import numpy as np

from garage_lite.core import ConfigError, Stateful, StepBatch, tree
from garage_lite.core.errors import warn_caller
from garage_lite.replay_buffer.hindsight import ABOUT_INFOS, HER
from garage_lite.replay_buffer.infos import InfoRows

_N_STEPS = 1_000
_TOLERANCE = 1e-4
#: How far, as a share of its size, a goal may be from the one that the env computed with.
_ROUNDING = 4 * np.finfo(np.float32).eps


class RewardCheck(Stateful):
    """Compares the env's rewards with those of `compute_reward`, over the first 1,000 steps.

    If all of those steps earn the same, as with a sparse reward, it also checks the first batch
    that has another reward.
    """

    state_fields = ("_n_left", "_only_reward")

    def __init__(self) -> None:
        self._n_left = _N_STEPS
        self._only_reward: float | None = None

    def __call__(self, her: HER, steps: StepBatch, infos: Mapping[str, np.ndarray]) -> None:
        if (self._n_left <= 0 and self._only_reward is None) or not her.check_rewards:
            return
        first = float(steps.rewards[0, 0]) if self._n_left == _N_STEPS else self._only_reward
        only_reward = first if (steps.rewards == first).all() else None
        if not her.ratio or (self._n_left <= 0 and only_reward is not None):
            return
        if (problem := _find_mismatch(her, steps, infos)) is None:
            self._n_left, self._only_reward = self._n_left - len(steps), only_reward
        elif her.ratio < 1:
            raise ConfigError(problem)
        else:  # Every reward is replaced, so the two kinds never mix.
            warn_caller(problem)
            self._n_left, self._only_reward = 0, None


def _find_mismatch(her: HER, steps: StepBatch, infos: Mapping[str, np.ndarray]) -> str | None:
    entries = [(k, tree.merge_leading(array), itertools.repeat(True)) for k, array in infos.items()]
    rows, given = InfoRows.of(len(steps), entries), steps.rewards.ravel()
    following = steps.next_observations
    achieved = tree.merge_leading(following["achieved_goal"])
    is_right = np.zeros(len(steps), bool)
    # If a step sets a new goal, its reward may be for the new goal or for the old one.
    for observations in (following, steps.observations):
        desired = tree.merge_leading(observations["desired_goal"])
        computed = her._rewards(achieved.copy(), desired.copy(), rows)
        # A NaN reward passes here, since it is reported elsewhere.
        is_right |= np.isclose(given, computed, _TOLERANCE, _TOLERANCE / 100) | np.isnan(given)
        if not is_right.all() and achieved.dtype.kind == "f":
            # The space may round the goals, even across the edge of a sparse reward.
            away = np.copysign(np.maximum(abs(achieved), abs(desired)), achieved - desired)
            for share in (_ROUNDING, -_ROUNDING):
                nudged = her._rewards(achieved + share * away, desired.copy(), rows)
                is_right |= abs(given - computed) <= 2 * abs(nudged - computed.astype(float))
        if is_right.all():
            return None
    row = np.argmin(is_right)
    problem = (
        f"The env gave a reward of {given[row]:.6g}, but for that step "
        f"{type(her._rewarding).__name__}.compute_reward gives {computed[row]:.6g}, so HER "
        "would replay another reward than the env's. Give HER the env with its wrappers, and "
        "each wrapper that changes rewards or goals a compute_reward of its own. To scale "
        "rewards, use the algorithm's reward_scale. If the difference is meant, pass "
        "HER(env, check_rewards=False), or set her_check_rewards=false."
    )
    return f"{problem} {ABOUT_INFOS}" if her._reads_infos else problem
