"""How each family of algorithms is built from settings, and how its run is laid out."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from garage_lite import algos, spaces
from garage_lite.algos.trainable import AlgorithmLike
from garage_lite.core import ConfigError
from garage_lite.core.settings import BatchSize, check
from garage_lite.envs import TaskDistribution
from garage_lite.recipes import signatures
from garage_lite.recipes.meta import plan_tasks
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.presets import Preset, merge_tables
from garage_lite.recipes.settings import Settings

#: An algorithm's class, or a function that makes an algorithm.
Maker: TypeAlias = Callable[..., AlgorithmLike]
#: Builds the arguments that an algorithm's class takes after the env's spec, such as its policy.
MakeParts: TypeAlias = Callable[[Parts], tuple[object, ...]]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to build an algorithm by name. A subclass covers what a family does differently.

    The methods take the built algorithm as `Any`, since each subclass expects its own family.

    Attributes:
        algorithm: The algorithm's class, or the function that makes it.
        action_spaces: The action spaces that it takes. If this is empty, it checks them itself.
        make_parts: Builds its networks. It is None for a function, which builds its own.
        base: The built-in class that takes those parts, which `algorithm` is or extends.
        stepwise: How a step-wise agent feeds it: "rollouts" of many steps, or single steps for
            "replay". It is None if there is no such agent.
        preset: The preset of `base`. Settings in it that the algorithm does not take are ignored.
        own_preset: The user's preset, which wins. `train` refuses unknown settings in this one.
    """

    algorithm: Maker
    action_spaces: tuple[type, ...] = ()
    make_parts: MakeParts | None = None
    _: dataclasses.KW_ONLY
    base: Maker | None = None
    stepwise: Literal["rollouts", "replay"] | None = None
    name: str = ""
    is_built_in: bool = False
    summary: str = ""
    preset: Preset = dataclasses.field(default_factory=dict)
    own_preset: Preset = dataclasses.field(default_factory=dict)

    #: Whether it trains on any env that has fitting spaces.
    is_general = True
    #: Whether a list of envs must show it each task's id.
    reads_task_id = False
    #: Whether it gives the env its tasks, as meta-learning does.
    sets_tasks = False
    #: Whether it takes a PettingZoo parallel env, and no other.
    trains_teams = False
    #: Whether it plays episodes in training. If not, only evaluations give a learning curve.
    plays_in_training = True

    @property
    def is_function(self) -> bool:
        """Whether `algorithm` is called with the env's spec and a back end, and makes its parts."""
        return self.make_parts is None

    @property
    def needs_env(self) -> bool:
        """Whether `train` needs an env. For a function, that is known only once it is called."""
        return self.plays_in_training and not self.is_function

    @property
    def tables(self) -> list[str]:
        """The names of its presets' tables."""
        return list({**self.preset, **self.own_preset})

    @property
    def usual_env(self) -> str | list[str]:
        """A small env that it can train on, for listing its settings."""
        return self._small_env

    @property
    def _small_env(self) -> str:
        is_continuous = self.action_spaces and spaces.Discrete not in self.action_spaces
        return "Pendulum-v1" if is_continuous or "Pendulum" in self.tables else "CartPole-v1"

    def settings(self, tables: Sequence[str], given: Mapping[str, object]) -> Settings:
        """A user's settings over these tables of its presets."""
        own = merge_tables(self.own_preset, tables)
        return Settings(merge_tables(self.preset, tables), given, own)

    def build(self, parts: Parts) -> AlgorithmLike:
        """Build the networks, and then the algorithm."""
        if self.make_parts is None:
            return parts.settings.call(self.algorithm, parts.spec, parts.backend)
        taken = signatures.keyword_defaults(self.algorithm)
        # The class's default must be known now, so that only one critic is built.
        if taken.get("n_critics") == 1:
            parts.settings.suggest(n_critics=1)
        networks = self.make_parts(parts)
        values = (parts.spec, *networks)
        names = signatures.positional_names(self.base or self.algorithm)[: len(values)]
        n_args = signatures.count_by_position(self.algorithm, names)
        rest = zip(names[n_args:], values[n_args:], strict=True)
        fixed: dict[str, Any] = {name: part for name, part in rest if name in taken}
        fixed |= self._other_parts(parts)
        try:
            return parts.settings.build(self.algorithm, *values[:n_args], **fixed)
        except TypeError as error:
            if not self.is_built_in:
                error.add_note(
                    f"{self.name} is called with {', '.join(names)} and its preset's settings. "
                    "To give a setting another default, make it a keyword of your __init__."
                )
            raise

    def plan(self, algorithm: Any, env: object, n_envs: int, settings: Settings) -> tuple[Any, int]:
        """What the sampler gets as its env, and how many envs it steps."""
        if isinstance(env, TaskDistribution):
            raise ConfigError(
                "This env is a set of tasks for meta-learning: train it with promp, maml-trpo or "
                "rl2, or name an env of one task or of several."
            )
        return env, n_envs

    def batch_size(self, algorithm: AlgorithmLike, n_envs: int, settings: Settings) -> int:
        """`batch_size`, rounded up so that every env gives equally many steps or sequences."""
        unit = n_envs * self._sequence_length(algorithm)
        size = check("batch_size", settings.get("batch_size"), BatchSize)
        return int(unit * math.ceil(size / unit))

    def rollout_size(self, algorithm: Any, n_envs: int, settings: Settings) -> int:
        """The steps that a step-wise agent collects for each update."""
        return self.batch_size(algorithm, n_envs, settings)

    def critic_of(self, algorithm: Any) -> Any:
        """The algorithm's value network: its baseline, or its first Q-function."""
        return algorithm.baseline

    def _sequence_length(self, algorithm: Any) -> int:
        return 1

    def _other_parts(self, parts: Parts) -> dict[str, object]:
        """Further keyword arguments for the class, which no setting gives directly."""
        return {}


class OnPolicyRecipe(Recipe):
    def _sequence_length(self, algorithm: algos.OnPolicyAlgorithm) -> int:
        return algorithm.sequence_length if algorithm.policy.memory_size else 1


class A2CRecipe(OnPolicyRecipe):
    def rollout_size(self, algorithm: algos.A2C, n_envs: int, settings: Settings) -> int:
        return algorithm.n_steps * n_envs


class OffPolicyRecipe(Recipe):
    def critic_of(self, algorithm: Any) -> Any:
        return algorithm.critics[0]

    def _other_parts(self, parts: Parts) -> dict[str, object]:
        takes_her = "her" in signatures.keyword_defaults(self.algorithm)
        return {"her": parts.hindsight()} if takes_her else {}


class QLearningRecipe(OffPolicyRecipe):
    def build(self, parts: Parts) -> AlgorithmLike:
        own = signatures.keyword_defaults(self.algorithm)
        # `eval_epsilon` is now the policy's, but a user's subclass may have an argument of that
        # name.
        if "eval_epsilon" in own:
            parts.left_to_algorithm = {"eval_epsilon"}
            if not parts.settings.is_chosen("eval_epsilon"):
                parts.settings.offer({"eval_epsilon": own["eval_epsilon"]})
        return super().build(parts)

    def critic_of(self, algorithm: algos.DQN) -> Any:
        return algorithm.qf


class EnsembleRecipe(OnPolicyRecipe):
    def build(self, parts: Parts) -> AlgorithmLike:
        algorithm = super().build(parts)
        settings = parts.settings
        if check("asynchronous", settings.get("asynchronous", False), bool):
            return settings.build(algos.ParallelTrainer, algorithm)
        settings.pass_over("exchange_every", "timeout")
        return algorithm


class MetaRecipe(Recipe):
    is_general = False
    sets_tasks = True

    @property
    def usual_env(self) -> str:
        return "garage_lite/PointNavigation-v0"

    def plan(self, algorithm: Any, env: object, n_envs: int, settings: Settings) -> tuple[Any, int]:
        return plan_tasks(algorithm, env, settings)


class MAMLRecipe(MetaRecipe):
    def plan(
        self, algorithm: algos.MAML, env: object, n_envs: int, settings: Settings
    ) -> tuple[Any, int]:
        """By default an epoch has enough steps for one meta-update."""
        if limit := algorithm.env_spec.max_episode_length:
            n_episodes = algorithm.meta_batch_size * algorithm.rollouts_per_meta_task
            settings.suggest(batch_size=n_episodes * (algorithm.inner_steps + 1) * limit)
        return super().plan(algorithm, env, n_envs, settings)


class PEARLRecipe(MetaRecipe):
    def plan(
        self, algorithm: algos.PEARL, env: object, n_envs: int, settings: Settings
    ) -> tuple[Any, int]:
        """By default an epoch has enough steps to collect once from a meta-batch of tasks."""
        if limit := algorithm.env_spec.max_episode_length:
            counts = (
                algorithm.prior_episodes,
                algorithm.posterior_episodes,
                algorithm.extra_episodes,
            )
            settings.suggest(batch_size=algorithm.meta_batch_size * sum(counts) * limit)
        return super().plan(algorithm, env, n_envs, settings)

    def critic_of(self, algorithm: algos.PEARL) -> Any:
        return algorithm.critics[0]


class RL2Recipe(MetaRecipe, OnPolicyRecipe):
    pass


def first_line_of_doc(maker: Maker) -> str:
    return inspect.cleandoc(maker.__doc__ or "").partition("\n")[0]
