"""The algorithms that `train` knows by name."""

import dataclasses
from collections.abc import Callable
from typing import Any

from garage_lite import algos, spaces
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name
from garage_lite.recipes.parts import Parts


@dataclasses.dataclass(frozen=True)
class Recipe:
    """`make_parts` gives the arguments that the algorithm takes after the env's spec."""

    algorithm: type
    action_spaces: tuple[type, ...]
    make_parts: Callable[[Parts], tuple[Any, ...]]

    def build(self, parts: Parts) -> Any:
        return parts.settings.build(self.algorithm, parts.spec, *self.make_parts(parts))


def _actor_and_baseline(parts: Parts) -> tuple[Any, ...]:
    policy = parts.stochastic_policy()
    return policy, parts.baseline(policy)


def _greedy(parts: Parts) -> tuple[Any, ...]:
    policy = parts.greedy_policy()
    return policy, policy.qf


ALGORITHMS: dict[str, Recipe] = {
    "dqn": Recipe(algos.DQN, (spaces.Discrete,), _greedy),
    "ppo": Recipe(algos.PPO, (spaces.Discrete, spaces.Box), _actor_and_baseline),
}


def algorithm_name(name: Any) -> str:
    """The name as the registry spells it."""
    key = str(name).lower().replace("_", "-")
    if key not in ALGORITHMS:
        raise ConfigError(unknown_name("algorithm", name, ALGORITHMS))
    return key


def check_action_space(name: str, spec: EnvSpec) -> None:
    space, accepted = spec.action_space, ALGORITHMS[name].action_spaces
    if not isinstance(space, accepted):
        others = [
            key for key, recipe in ALGORITHMS.items() if isinstance(space, recipe.action_spaces)
        ]
        fix = f"Use {' or '.join(others)}." if others else "Wrap the env to change its actions."
        kinds = " or ".join(kind.__name__ for kind in accepted)
        raise ConfigError(f"{name} needs {kinds} actions, but this env has {space}. {fix}")
