"""The recipes of this library's algorithms."""

import dataclasses

from garage_lite import algos, spaces
from garage_lite.algos.offline.base import check_bases
from garage_lite.components.q_functions import QFunction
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
    MakeParts,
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

# The action spaces that an algorithm takes.
_DISCRETE = (spaces.Discrete,)
_CONTINUOUS = (spaces.Box,)
_ALL_SPACES = (
    *_DISCRETE,
    *_CONTINUOUS,
    spaces.MultiDiscrete,
    spaces.MultiBinary,
    spaces.Tuple,
    spaces.Dict,
)
#: The preset of an algorithm that has none: the least that a run needs.
GENERIC_PRESET = {"default": {"steps": 100_000, "batch_size": 2000}}


def _actor_and_baseline(parts: Parts) -> tuple[object, ...]:
    policy = parts.stochastic_policy()
    return policy, parts.baseline(policy)


def _greedy_policy_and_qf(parts: Parts) -> tuple[object, ...]:
    qf = parts.discrete_qf()
    return parts.greedy_policy(qf), qf


def _actor_and_critic(parts: Parts) -> tuple[object, ...]:
    return parts.policy("Deterministic"), parts.critic()


def _two_critics(parts: Parts, **arguments: int) -> tuple[QFunction, QFunction | None]:
    """The second is None if `n_critics` is 1. The algorithm makes any further ones itself."""
    first = parts.critic(**arguments)
    wants_one = parts.settings.peek("n_critics") == 1
    return first, None if wants_one else parts.critic(**arguments)


def _actor_and_critics(parts: Parts) -> tuple[object, ...]:
    return parts.policy("Deterministic"), *_two_critics(parts)


def _soft_actor_and_critics(parts: Parts) -> tuple[object, ...]:
    return parts.soft_policy(), *_two_critics(parts)


def _soft_actor_and_quantile_critics(parts: Parts) -> tuple[object, ...]:
    n_quantiles = parts.settings.get("n_quantiles", 25)
    return parts.soft_policy(), *_two_critics(parts, n_quantiles=n_quantiles)


def _actor_critics_and_value(parts: Parts) -> tuple[object, ...]:
    policy = parts.soft_policy()
    critics = _two_critics(parts)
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


def _policy_alone(parts: Parts) -> tuple[object, ...]:
    space = parts.spec.action_space
    is_bounded = isinstance(space, spaces.Box) and space.is_bounded()
    return (parts.policy("Deterministic") if is_bounded else parts.stochastic_policy(),)


def _stochastic_policy_alone(parts: Parts) -> tuple[object, ...]:
    return (parts.stochastic_policy(),)


def _with_dynamics(make_parts: MakeParts) -> MakeParts:
    return lambda parts: (*make_parts(parts), parts.dynamics())


def _on_policy(cls: type, kind: type[Recipe] = OnPolicyRecipe) -> Recipe:
    return kind(cls, _ALL_SPACES, _actor_and_baseline, stepwise="rollouts")


def _off_policy(cls: type, actions: tuple[type, ...], make_parts: MakeParts | None) -> Recipe:
    return OffPolicyRecipe(cls, actions, make_parts, stepwise="replay")


def _q_learning(cls: type) -> Recipe:
    return QLearningRecipe(cls, _DISCRETE, _greedy_policy_and_qf, stepwise="replay")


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
        "bc": OfflineRecipe(algos.BC, _ALL_SPACES, cloning_parts),
        "td3-bc": OfflineRecipe(algos.TD3BC, _CONTINUOUS, _actor_and_critics),
        "iql": OfflineRecipe(algos.IQL, (*_CONTINUOUS, *_DISCRETE), _actor_critics_and_value),
        "cql": OfflineRecipe(algos.CQL, (*_CONTINUOUS, *_DISCRETE), _soft_actor_and_critics),
        "mtppo": MultiTaskOnPolicyRecipe(algos.MTPPO, _ALL_SPACES, _actor_and_baseline),
        "mttrpo": MultiTaskOnPolicyRecipe(algos.MTTRPO, _ALL_SPACES, _actor_and_baseline),
        "mtsac": MultiTaskOffPolicyRecipe(algos.MTSAC, _CONTINUOUS, _soft_actor_and_critics),
        "te-ppo": EmbeddingRecipe(algos.TEPPO, _ALL_SPACES, embedding_parts),
        "ippo": TeamPPORecipe(algos.IPPO, _ALL_SPACES, actors_and_baselines(central=False)),
        "mappo": TeamPPORecipe(algos.MAPPO, _ALL_SPACES, actors_and_baselines(central=True)),
        "maddpg": TeamDDPGRecipe(algos.MADDPG, (*_CONTINUOUS, *MASKABLE), actors_and_critics),
        "me-ppo": EnsembleRecipe(algos.MEPPO, _ALL_SPACES, _with_dynamics(_actor_and_baseline)),
        "me-trpo": EnsembleRecipe(algos.METRPO, _ALL_SPACES, _with_dynamics(_actor_and_baseline)),
        "mb-mpo": Recipe(algos.MBMPO, _ALL_SPACES, _with_dynamics(_actor_and_baseline)),
        "mbpo": OffPolicyRecipe(algos.MBPO, _CONTINUOUS, _with_dynamics(_soft_actor_and_critics)),
        "svg1": Recipe(algos.SVG1, _CONTINUOUS, _with_dynamics(_actor_and_baseline)),
        "cem": Recipe(algos.CEM, _ALL_SPACES, _policy_alone),
        "cmaes": Recipe(algos.CMAES, _ALL_SPACES, _policy_alone),
        "maml-vpg": MAMLRecipe(algos.MAMLVPG, _ALL_SPACES, _actor_and_baseline),
        "maml-ppo": MAMLRecipe(algos.MAMLPPO, _ALL_SPACES, _actor_and_baseline),
        "maml-trpo": MAMLRecipe(algos.MAMLTRPO, _ALL_SPACES, _actor_and_baseline),
        "promp": MAMLRecipe(algos.ProMP, _ALL_SPACES, _actor_and_baseline),
        "rl2": RL2Recipe(algos.RL2, _ALL_SPACES, trial_parts),
        "rl2-trpo": RL2Recipe(algos.RL2TRPO, _ALL_SPACES, trial_parts),
        "pearl": PEARLRecipe(algos.PEARL, _CONTINUOUS, context_parts),
    }.items()
]
# Recipes for users' classes that extend a base such as `OnPolicyAlgorithm`, and no named algorithm.
_FAMILIES = [
    dataclasses.replace(recipe, base=recipe.algorithm, preset=preset)
    for recipe, preset in (
        (_on_policy(algos.OnPolicyAlgorithm), GENERIC_PRESET),
        (_off_policy(algos.OffPolicyAlgorithm, (), None), GENERIC_PRESET),
        (
            OfflineRecipe(algos.OfflineAlgorithm, _ALL_SPACES, _stochastic_policy_alone),
            GENERIC_PRESET,
        ),
        (Recipe(algos.ModelBased), GENERIC_PRESET),
        (Recipe(algos.Evolution, _ALL_SPACES, _policy_alone), GENERIC_PRESET),
        (MAMLRecipe(algos.MAML, _ALL_SPACES, _actor_and_baseline), {"default": {"steps": 100_000}}),
        (MetaRecipe(algos.MetaAlgorithm), GENERIC_PRESET),
    )
]


def recipe_of_class(cls: type) -> Recipe:
    """The recipe of a class's nearest built-in base, or else one that assumes nothing."""
    if issubclass(cls, algos.OfflineAlgorithm):
        check_bases(cls)
    by_class = {recipe.base: recipe for recipe in (*BUILT_IN, *_FAMILIES)}
    known = [by_class[base] for base in cls.__mro__ if base in by_class]
    if known and known[0].base is algos.OfflineAlgorithm and not known[1].is_function:
        return OfflineRecipe.from_online(known[1])  # As for `class Mine(OfflineAlgorithm, SAC)`.
    return known[0] if known else Recipe(cls)
