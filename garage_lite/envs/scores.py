"""How the true score of a game gets past wrappers that change rewards or cut episodes."""

from collections.abc import Callable
from typing import Any

from garage_lite.envs import chain, protocol

#: Info key: the sum of the env's own rewards since its real reset.
RAW_RETURN = "raw_return"

#: Info key: true when this step ends the learner's episode, but not the game.
GAME_CONTINUES = "game_continues"

#: Info key: whether the task is solved now. An episode's last value counts, as in Fetch.
IS_SUCCESS = "is_success"

#: Info key: an episode in which it is true at any step is a success, as in Meta-World.
SUCCESS = "success"

#: Info key: a text. At an episode's last step, it names the task that the score is logged under.
TASK_NAME = "task_name"

# Gymnasium and gym use the same names. The last one is where users ask for returns to be measured.
_SCORED_BELOW = {
    "RewardWrapper",
    "VectorRewardWrapper",
    "NormalizeReward",
    "RecordEpisodeStatistics",
}


def is_scored_below(layer: Any) -> bool:
    """Whether it is another package's wrapper whose inner env gives the rewards to report."""
    return any(
        base.__name__ in _SCORED_BELOW and base.__module__.startswith(("gymnasium.", "gym."))
        for base in type(layer).__mro__
    )


class RewardTap:
    """Adds `RAW_RETURN` to the infos beneath the innermost wrapper that rescales rewards.

    It stands in for that wrapper's inner env only during `run`, so the user's chain of wrappers,
    its pickles and its state stay as they are.

    Attributes:
        total: The return so far, or None if the episode began before the tap did.
    """

    def __init__(self, wrapper: Any) -> None:
        self._wrapper, self._env = wrapper, wrapper.env
        self.total: float | None = None

    @classmethod
    def find(cls, env: Any) -> "RewardTap | None":
        """The tap for a chain of layers, if it needs one."""
        outer = []
        for layer in chain.layers(env):
            if hasattr(type(layer), "step_values"):  # An adapter has a tap of its own.
                break
            outer.append(layer)
        found = [layer for layer in outer if is_scored_below(layer)]
        return cls(found[-1]) if found else None

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        """Call a function that steps or resets the chain."""
        wrapper = self._wrapper
        self._env, wrapper.env = wrapper.env, self
        try:
            return function(*args)
        finally:
            if wrapper.env is self:
                wrapper.env = self._env

    def step(self, action: Any) -> Any:
        result = self._env.step(action)
        if self.total is None or type(result) is not tuple or type(result[-1]) is not dict:
            return result
        self.total += protocol.read_reward(result[1])
        # An inner wrapper's total wins, since it is nearer to the game.
        return *result[:-1], {RAW_RETURN: self.total, **result[-1]}

    def reset(self, *args: Any, **kwargs: Any) -> Any:
        self.total = 0.0
        return self._env.reset(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_env"), name)
