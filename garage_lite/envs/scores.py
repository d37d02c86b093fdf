"""How the true score of a game gets past wrappers that change rewards or cut episodes."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from garage_lite.core.protocols import Action
from garage_lite.envs import chain, protocol

_T = TypeVar("_T")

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

# Wrappers of Gymnasium and gym whose inner env gives the rewards to report. The first three change
# rewards, and with the last a user marks where returns are to be measured.
_SCORED_BELOW = {
    "RewardWrapper",
    "VectorRewardWrapper",
    "NormalizeReward",
    "RecordEpisodeStatistics",
}


class _Wrapper(Protocol):
    env: Any


def is_scored_below(layer: object) -> bool:
    """Whether a layer is another package's wrapper whose inner env gives the rewards to report."""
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

    def __init__(self, wrapper: _Wrapper) -> None:
        self._wrapper, self._env = wrapper, wrapper.env
        self.total: float | None = None

    @classmethod
    def find(cls, env: object) -> "RewardTap | None":
        """The tap for a chain of layers, if it needs one."""
        outer = []
        for layer in chain.layers(env):
            if isinstance(layer, chain.Adapter):  # An adapter has a tap of its own.
                break
            outer.append(layer)
        found = [layer for layer in outer if is_scored_below(layer)]
        return cls(found[-1]) if found else None

    def run(self, function: Callable[..., _T], *args: object) -> _T:
        """Call a function that steps or resets the chain."""
        wrapper = self._wrapper
        self._env, wrapper.env = wrapper.env, self
        try:
            return function(*args)
        finally:
            if wrapper.env is self:
                wrapper.env = self._env

    def step(self, action: Action) -> object:
        result = self._env.step(action)
        if self.total is None or type(result) is not tuple or type(result[-1]) is not dict:
            return result
        self.total += protocol.read_reward(result[1])
        # An inner wrapper's total wins, since it is nearer to the game.
        return *result[:-1], {RAW_RETURN: self.total, **result[-1]}

    def reset(self, *args: object, **kwargs: object) -> object:
        self.total = 0.0
        return self._env.reset(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_env"), name)
