"""The recipes of this library's algorithms."""

import dataclasses
from collections.abc import Callable
from typing import Any

from garage_lite import algos, spaces
from garage_lite.algos.offline.base import check_bases
from garage_lite.core import ConfigError
from garage_lite.core.action_masks import MASKABLE
from garage_lite.recipes.meta import context_parts, trial_parts
from garage_lite.recipes.multi_task import MultiTaskOffPolicyRecipe, MultiTaskOnPolicyRecipe
from garage_lite.recipes.networks import takes_actions
from garage_lite.recipes.offline import OfflineRecipe, cloning_parts
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.presets import load_preset
from garage_lite.recipes.recipe import (
    A2CRecipe,
    EnsembleRecipe,
    MAMLRecipe,
    MetaRecipe,
    OffPolicyRecipe,
    OnPolicyRecipe,
    PEARLRecipe,
    QLearningRecipe,
    Recipe,
    RL2Recipe,
    first_line_of_doc,
)
from garage_lite.recipes.task_embeddings import EmbeddingRecipe, embedding_parts
from garage_lite.recipes.teams import (
    TeamDDPGRecipe,
    TeamPPORecipe,
    actors_and_baselines,
    actors_and_critics,
)

_MakeParts = Callable[[Parts], tuple[Any, ...]]

_DISCRETE, _CONTINUOUS = (spaces.Discrete,), (spaces.Box,)
_ANY = (
    *_DISCRETE,
    *_CONTINUOUS,
    spaces.MultiDiscrete,
    spaces.MultiBinary,
    spaces.Tuple,
    spaces.Dict,
)
#: What a run needs to be planned, for an algorithm that has no preset.
GENERIC_PRESET = {"default": {"steps": 100_000, "batch_size": 2000}}


def _actor_and_baseline(parts: Parts) -> tuple[Any, ...]:
    policy = parts.stochastic_policy()
    return policy, parts.baseline(policy)


def _greedy(parts: Parts) -> tuple[Any, ...]:
    policy = parts.greedy_policy()
    return policy, policy.qf


def _actor_and_critic(parts: Parts) -> tuple[Any, ...]:
    return parts.policy("Deterministic"), parts.critic()


def _two_critics(parts: Parts, **arguments: int) -> tuple[Any, Any]:
    """The algorithm makes any critics beyond the second itself."""
    first, wants_one = parts.critic(**arguments), parts.settings.peek("n_critics") == 1
    return first, None if wants_one else parts.critic(**arguments)


def _actor_and_critics(parts: Parts) -> tuple[Any, ...]:
    return parts.policy("Deterministic"), *_two_critics(parts)


def _soft_actor_and_critics(parts: Parts) -> tuple[Any, ...]:
    return parts.soft_policy(), *_two_critics(parts)


def _soft_actor_and_quantile_critics(parts: Parts) -> tuple[Any, ...]:
    n_quantiles = parts.settings.get("n_quantiles", 25)
    return parts.soft_policy(), *_two_critics(parts, n_quantiles=n_quantiles)


def _actor_critics_and_value(parts: Parts) -> tuple[Any, ...]:
    policy, *critics = _soft_actor_and_critics(parts)
    try:
        return policy, *critics, parts.baseline(policy)
    except ConfigError as error:
        if not (parts.settings.has("value_network") and takes_actions(critics[0].network)):
            raise
        raise ConfigError(
            "IQL also builds V from value_network, and V sees no action. Give a network of the "
            "observations alone, to whose output the critics add the action, or build IQL from "
            f"parts. {error}"
        ) from error


def _policy_alone(parts: Parts) -> tuple[Any, ...]:
    space = parts.spec.action_space
    is_squashed = isinstance(space, spaces.Box) and space.is_bounded()
    return (parts.policy("Deterministic") if is_squashed else parts.stochastic_policy(),)


def _stochastic_policy_alone(parts: Parts) -> tuple[Any, ...]:
    return (parts.stochastic_policy(),)


def _with_dynamics(make_parts: _MakeParts) -> _MakeParts:
    return lambda parts: (*make_parts(parts), parts.dynamics())


def _on_policy(cls: type, kind: type[Recipe] = OnPolicyRecipe) -> Recipe:
    return kind(cls, _ANY, _actor_and_baseline, stepwise="rollouts")


def _off_policy(cls: type, actions: tuple[type, ...], make_parts: _MakeParts | None) -> Recipe:
    return OffPolicyRecipe(cls, actions, make_parts, stepwise="replay")


def _q_learning(cls: type) -> Recipe:
    return QLearningRecipe(cls, _DISCRETE, _greedy, stepwise="replay")


BUILT_IN = [
    dataclasses.replace(
        recipe,
        name=name,
        is_built_in=True,
        base=recipe.algorithm,
        summary=first_line_of_doc(recipe.algorithm),
        preset=load_preset(name),
    )
    for name, recipe in {
        "vpg": _on_policy(algos.VPG),
        "a2c": _on_policy(algos.A2C, A2CRecipe),
        "trpo": _on_policy(algos.TRPO),
        "ppo": _on_policy(algos.PPO),
        "tnpg": _on_policy(algos.TNPG),
        "erwr": _on_policy(algos.ERWR),
        "reps": _on_policy(algos.REPS),
        "dqn": _q_learning(algos.DQN),
        "rainbow": _q_learning(algos.Rainbow),
        "qrdqn": _q_learning(algos.QRDQN),
        "ddpg": _off_policy(algos.DDPG, _CONTINUOUS, _actor_and_critic),
        "td3": _off_policy(algos.TD3, _CONTINUOUS, _actor_and_critics),
        "sac": _off_policy(algos.SAC, (*_CONTINUOUS, *_DISCRETE), _soft_actor_and_critics),
        "crossq": _off_policy(algos.CrossQ, _CONTINUOUS, _soft_actor_and_critics),
        "tqc": _off_policy(algos.TQC, _CONTINUOUS, _soft_actor_and_quantile_critics),
        "bc": OfflineRecipe(algos.BC, _ANY, cloning_parts),
        "td3-bc": OfflineRecipe(algos.TD3BC, _CONTINUOUS, _actor_and_critics),
        "iql": OfflineRecipe(algos.IQL, (*_CONTINUOUS, *_DISCRETE), _actor_critics_and_value),
        "cql": OfflineRecipe(algos.CQL, (*_CONTINUOUS, *_DISCRETE), _soft_actor_and_critics),
        "mtppo": MultiTaskOnPolicyRecipe(algos.MTPPO, _ANY, _actor_and_baseline),
        "mttrpo": MultiTaskOnPolicyRecipe(algos.MTTRPO, _ANY, _actor_and_baseline),
        "mtsac": MultiTaskOffPolicyRecipe(algos.MTSAC, _CONTINUOUS, _soft_actor_and_critics),
        "te-ppo": EmbeddingRecipe(algos.TEPPO, _ANY, embedding_parts),
        "ippo": TeamPPORecipe(algos.IPPO, _ANY, actors_and_baselines(central=False)),
        "mappo": TeamPPORecipe(algos.MAPPO, _ANY, actors_and_baselines(central=True)),
        "maddpg": TeamDDPGRecipe(algos.MADDPG, (*_CONTINUOUS, *MASKABLE), actors_and_critics),
        "me-ppo": EnsembleRecipe(algos.MEPPO, _ANY, _with_dynamics(_actor_and_baseline)),
        "me-trpo": EnsembleRecipe(algos.METRPO, _ANY, _with_dynamics(_actor_and_baseline)),
        "mb-mpo": Recipe(algos.MBMPO, _ANY, _with_dynamics(_actor_and_baseline)),
        "mbpo": OffPolicyRecipe(algos.MBPO, _CONTINUOUS, _with_dynamics(_soft_actor_and_critics)),
        "svg1": Recipe(algos.SVG1, _CONTINUOUS, _with_dynamics(_actor_and_baseline)),
        "cem": Recipe(algos.CEM, _ANY, _policy_alone),
        "cmaes": Recipe(algos.CMAES, _ANY, _policy_alone),
        "maml-vpg": MAMLRecipe(algos.MAMLVPG, _ANY, _actor_and_baseline),
        "maml-ppo": MAMLRecipe(algos.MAMLPPO, _ANY, _actor_and_baseline),
        "maml-trpo": MAMLRecipe(algos.MAMLTRPO, _ANY, _actor_and_baseline),
        "promp": MAMLRecipe(algos.ProMP, _ANY, _actor_and_baseline),
        "rl2": RL2Recipe(algos.RL2, _ANY, trial_parts),
        "rl2-trpo": RL2Recipe(algos.RL2TRPO, _ANY, trial_parts),
        "pearl": PEARLRecipe(algos.PEARL, _CONTINUOUS, context_parts),
    }.items()
]
# For users' classes that extend the base of a family, and none of its algorithms.
_FAMILIES = [
    dataclasses.replace(recipe, base=recipe.algorithm, preset=preset)
    for recipe, preset in (
        (_on_policy(algos.OnPolicyAlgorithm), GENERIC_PRESET),
        (_off_policy(algos.OffPolicyAlgorithm, (), None), GENERIC_PRESET),
        (OfflineRecipe(algos.OfflineAlgorithm, _ANY, _stochastic_policy_alone), GENERIC_PRESET),
        (Recipe(algos.ModelBased), GENERIC_PRESET),
        (Recipe(algos.Evolution, _ANY, _policy_alone), GENERIC_PRESET),
        (MAMLRecipe(algos.MAML, _ANY, _actor_and_baseline), {"default": {"steps": 100_000}}),
        (MetaRecipe(algos.MetaAlgorithm), GENERIC_PRESET),
    )
]


def recipe_of_class(cls: type) -> Recipe:
    """That of the nearest built-in class that it extends, or else one that assumes nothing."""
    if issubclass(cls, algos.OfflineAlgorithm):
        check_bases(cls)
    by_class = {recipe.base: recipe for recipe in (*BUILT_IN, *_FAMILIES)}
    known = [by_class[base] for base in cls.__mro__ if base in by_class]
    if known and known[0].base is algos.OfflineAlgorithm and not known[1].is_function:
        return OfflineRecipe.from_online(known[1])  # As for `class Mine(OfflineAlgorithm, SAC)`.
    return known[0] if known else Recipe(cls)
