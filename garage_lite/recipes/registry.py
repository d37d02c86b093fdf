"""The algorithms that `train` knows by name."""

import dataclasses
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any

from garage_lite import algos, spaces
from garage_lite.algos.model_based.ensemble import ModelEnsemble
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import check
from garage_lite.recipes.meta import trial_parts
from garage_lite.recipes.parts import Parts

_DISCRETE, _CONTINUOUS = (spaces.Discrete,), (spaces.Box,)
_ANY = (
    *_DISCRETE,
    *_CONTINUOUS,
    spaces.MultiDiscrete,
    spaces.MultiBinary,
    spaces.Tuple,
    spaces.Dict,
)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """`make_parts` gives the arguments that the algorithm takes after the env's spec."""

    algorithm: type
    action_spaces: tuple[type, ...]
    make_parts: Callable[[Parts], tuple[Any, ...]]

    def build(self, parts: Parts) -> Any:
        networks = self.make_parts(parts)
        is_off_policy = issubclass(self.algorithm, algos.OffPolicyAlgorithm)
        fixed: Any = {"her": parts.hindsight()} if is_off_policy else {}
        algorithm = parts.settings.build(self.algorithm, parts.spec, *networks, **fixed)
        if isinstance(algorithm, ModelEnsemble):
            if check("asynchronous", parts.settings.get("asynchronous", False), bool):
                return parts.settings.build(algos.ParallelTrainer, algorithm)
            parts.settings.pass_over("exchange_every", "timeout")
        return algorithm


def _actor_and_baseline(parts: Parts) -> tuple[Any, ...]:
    policy = parts.stochastic_policy()
    return policy, parts.baseline(policy)


def _greedy(parts: Parts) -> tuple[Any, ...]:
    policy = parts.greedy_policy()
    return policy, policy.qf


def _actor_and_critics(family: str, n_critics: int) -> Callable[[Parts], tuple[Any, ...]]:
    return lambda parts: (parts.policy(family), *(parts.critic() for _ in range(n_critics)))


def _policy_alone(parts: Parts) -> tuple[Any, ...]:
    space = parts.spec.action_space
    is_squashed = isinstance(space, spaces.Box) and space.is_bounded()
    return (parts.policy("Deterministic") if is_squashed else parts.stochastic_policy(),)


def _with_dynamics(
    make_parts: Callable[[Parts], tuple[Any, ...]],
) -> Callable[[Parts], tuple[Any, ...]]:
    return lambda parts: (*make_parts(parts), parts.dynamics())


ALGORITHMS: dict[str, Recipe] = {
    "vpg": Recipe(algos.VPG, _ANY, _actor_and_baseline),
    "a2c": Recipe(algos.A2C, _ANY, _actor_and_baseline),
    "trpo": Recipe(algos.TRPO, _ANY, _actor_and_baseline),
    "ppo": Recipe(algos.PPO, _ANY, _actor_and_baseline),
    "dqn": Recipe(algos.DQN, _DISCRETE, _greedy),
    "rainbow": Recipe(algos.Rainbow, _DISCRETE, _greedy),
    "qrdqn": Recipe(algos.QRDQN, _DISCRETE, _greedy),
    "ddpg": Recipe(algos.DDPG, _CONTINUOUS, _actor_and_critics("Deterministic", 1)),
    "td3": Recipe(algos.TD3, _CONTINUOUS, _actor_and_critics("Deterministic", 2)),
    "sac": Recipe(algos.SAC, _CONTINUOUS, _actor_and_critics("TanhGaussian", 2)),
    "me-ppo": Recipe(algos.MEPPO, _ANY, _with_dynamics(_actor_and_baseline)),
    "me-trpo": Recipe(algos.METRPO, _ANY, _with_dynamics(_actor_and_baseline)),
    "mbpo": Recipe(algos.MBPO, _CONTINUOUS, _with_dynamics(_actor_and_critics("TanhGaussian", 2))),
    "svg1": Recipe(algos.SVG1, _CONTINUOUS, _with_dynamics(_actor_and_baseline)),
    "cem": Recipe(algos.CEM, _ANY, _policy_alone),
    "cmaes": Recipe(algos.CMAES, _ANY, _policy_alone),
    "maml-vpg": Recipe(algos.MAMLVPG, _ANY, _actor_and_baseline),
    "maml-ppo": Recipe(algos.MAMLPPO, _ANY, _actor_and_baseline),
    "maml-trpo": Recipe(algos.MAMLTRPO, _ANY, _actor_and_baseline),
    "promp": Recipe(algos.ProMP, _ANY, _actor_and_baseline),
    "rl2": Recipe(algos.RL2, _ANY, trial_parts),
}


def algorithm_name(name: Any) -> str:
    """The name as the registry spells it. Case, dashes and underscores do not matter.

    A user's own algorithm is named by the function that makes it, as "module:function".
    """
    if ":" in str(name):
        _find_maker(name)
        return str(name)
    by_letters = {key.replace("-", ""): key for key in ALGORITHMS}
    letters = str(name).lower().replace("-", "").replace("_", "")
    if letters not in by_letters:
        raise ConfigError(unknown_name("algorithm", name, ALGORITHMS))
    return by_letters[letters]


def build(name: str, parts: Parts) -> Any:
    if name in ALGORITHMS:
        return ALGORITHMS[name].build(parts)
    return parts.settings.build(_find_maker(name), parts.spec, parts.backend)


def _find_maker(name: str) -> Callable[..., Any]:
    try:
        maker = pkgutil.resolve_name(name)
        inspect.signature(maker).bind_partial("env_spec", "backend")
    except (AttributeError, ImportError, TypeError, ValueError) as error:
        raise ConfigError(
            f"{name} must be a function of (env_spec, backend, ...) that can be imported: {error}."
        ) from None
    return maker


def check_action_space(name: str, spec: EnvSpec) -> None:
    if name not in ALGORITHMS:
        return
    space, accepted = spec.action_space, ALGORITHMS[name].action_spaces
    if not isinstance(space, accepted):
        others = [
            key for key, other in ALGORITHMS.items() if isinstance(space, other.action_spaces)
        ]
        kinds = " or ".join(kind.__name__ for kind in accepted)
        raise ConfigError(
            f"{name} needs {kinds} actions, but this env has {space}. "
            f"Use one of: {', '.join(others)}."
        )
