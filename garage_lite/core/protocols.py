"""What the library needs of the envs, policies and baselines that users bring.

These are for type annotations. An object fits a protocol by having its members, and need not
inherit from it. `Runner` and `AlgorithmLike` are in `garage_lite.algos`.
"""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias, runtime_checkable

from numpy.typing import ArrayLike

__all__ = [
    "Action",
    "ActsInOneEnv",
    "ActsInSeveralEnvs",
    "Env",
    "EnvSource",
    "FittedBaseline",
    "Info",
    "NativeModule",
    "Observation",
    "PolicyLike",
    "SpaceLike",
]

#: One observation. Its space decides whether it is an array, a number, or a dict or tuple of them.
Observation: TypeAlias = Any
#: One action, whose type likewise follows from its space.
Action: TypeAlias = Any
#: What an env reports beside an observation.
Info: TypeAlias = dict[str, Any]
#: A `torch.nn.Module`, a `tf.Module` or a Keras layer. Shared code can import none of these types.
NativeModule: TypeAlias = Any


class SpaceLike(Protocol):
    """A space of Gymnasium, gym, akro or this library."""

    def sample(self) -> Any: ...

    def contains(self, value: Any, /) -> bool: ...


class Env(Protocol):
    """An env of Gymnasium, gym, garage or PettingZoo's parallel API, or a vector env.

    Their members return different things. `garage_lite.envs.GymEnv` converts them to one form.
    """

    @property
    def observation_space(self) -> Any: ...

    @property
    def action_space(self) -> Any: ...

    def reset(self) -> Any: ...

    def step(self, action: Action, /) -> Any: ...


#: An env, a Gymnasium id such as "CartPole-v1", or a function or class that makes an env.
EnvSource: TypeAlias = Env | str | Callable[[], Env]


class ActsInOneEnv(Protocol):
    """A policy that takes one observation at a time."""

    def get_action(self, observation: Observation, /) -> Any:
        """The action, or a pair of the action and a dict of infos."""


class ActsInSeveralEnvs(Protocol):
    """A policy that takes an observation from each env at once."""

    def get_actions(self, observations: Any, /) -> Any:
        """An action for each observation, or a pair of those and a dict of infos."""


#: Whatever a sampler can act with: a built-in policy, or any object with one of these methods.
PolicyLike: TypeAlias = ActsInOneEnv | ActsInSeveralEnvs


@runtime_checkable
class FittedBaseline(Protocol):
    """Estimates returns, and fits itself to paths. A path is one episode as a dict of arrays."""

    def fit(self, paths: list[dict[str, Any]], /) -> object:
        """Learn to predict the "returns" of these paths."""

    def predict(self, path: dict[str, Any], /) -> ArrayLike:
        """The expected return from each step of the path."""
