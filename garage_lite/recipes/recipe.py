"""How each family of algorithms is built from flat settings, and what else it needs by name."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from garage_lite import algos, spaces
from garage_lite.core import ConfigError
from garage_lite.core.settings import BatchSize, check
from garage_lite.envs import TaskDistribution
from garage_lite.recipes import signatures
from garage_lite.recipes.meta import plan_tasks
from garage_lite.recipes.parts import Parts
from garage_lite.recipes.presets import Preset, merge_tables
from garage_lite.recipes.settings import Settings


@dataclasses.dataclass(frozen=True)
class Recipe:
    """What is known about an algorithm under its name.

    Attributes:
        algorithm: Its class, or the function that makes it.
        action_spaces: Those that it takes. With none, it is left to refuse them itself.
        make_parts: Gives the arguments that the class takes after the env's spec.
        base: The built-in class that takes those parts, which `algorithm` is or extends.
        stepwise: How an agent feeds it: with "rollouts" of many steps, or each step for "replay".
        preset: That of the base. Its settings may have no use here.
        own_preset: The user's, which goes over it. `train` refuses what has no use in that.
    """

    algorithm: Callable[..., Any]
    action_spaces: tuple[type, ...] = ()
    make_parts: Callable[[Parts], tuple[Any, ...]] | None = None
    _: dataclasses.KW_ONLY
    base: Callable[..., Any] | None = None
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
        """Whether `train` refuses at once to go without. A function's algorithm decides itself."""
        return self.plays_in_training and not self.is_function

    @property
    def tables(self) -> list[str]:
        return list({**self.preset, **self.own_preset})

    @property
    def usual_env(self) -> str:
        """A small one that suits it."""
        is_continuous = self.action_spaces and spaces.Discrete not in self.action_spaces
        return "Pendulum-v1" if is_continuous or "Pendulum" in self.tables else "CartPole-v1"

    def settings(self, tables: Sequence[str], given: Mapping[str, Any]) -> Settings:
        """A user's settings over these tables of its presets."""
        own = merge_tables(self.own_preset, tables)
        return Settings(merge_tables(self.preset, tables), given, own)

    def build(self, parts: Parts) -> Any:
        if self.make_parts is None:
            return parts.settings.call(self.algorithm, parts.spec, parts.backend)
        taken = signatures.keyword_defaults(self.algorithm)
        if taken.get("n_critics") == 1:  # The parts depend on it.
            parts.settings.suggest(n_critics=1)
        networks = self.make_parts(parts)
        values = (parts.spec, *networks)
        names = signatures.positional_names(self.base or self.algorithm)[: len(values)]
        n_args = signatures.count_by_position(self.algorithm, names)
        rest = zip(names[n_args:], values[n_args:], strict=True)
        by_keyword: Any = {name: part for name, part in rest if name in taken}
        try:
            return parts.settings.build(
                self.algorithm, *values[:n_args], **by_keyword, **self._other_parts(parts)
            )
        except TypeError as error:
            if not self.is_built_in:
                error.add_note(
                    f"{self.name} is called with {', '.join(names)} and its preset's settings. "
                    "To give a setting another default, make it a keyword of your __init__."
                )
            raise

    def plan(self, algorithm: Any, env: Any, n_envs: int, settings: Settings) -> tuple[Any, int]:
        """What the sampler gets for an env, and how many of them it steps."""
        if isinstance(env, TaskDistribution):
            raise ConfigError(
                "This env is a set of tasks for meta-learning: train it with promp, maml-trpo or "
                "rl2, or name an env of one task or of several."
            )
        return env, n_envs

    def batch_size(self, algorithm: Any, n_envs: int, settings: Settings) -> int:
        """`batch_size`, rounded up so that every env gives equally many steps or sequences."""
        unit = n_envs * self._sequence_length(algorithm)
        size = check("batch_size", settings.get("batch_size"), BatchSize)
        return int(unit * math.ceil(size / unit))

    def rollout_size(self, algorithm: Any, n_envs: int, settings: Settings) -> int:
        """The steps that an agent collects for each update."""
        return self.batch_size(algorithm, n_envs, settings)

    def critic_of(self, algorithm: Any) -> Any:
        """The network that judges its policy."""
        return algorithm.baseline

    def _sequence_length(self, algorithm: Any) -> int:
        return 1

    def _other_parts(self, parts: Parts) -> dict[str, Any]:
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

    def _other_parts(self, parts: Parts) -> dict[str, Any]:
        takes_her = "her" in signatures.keyword_defaults(self.algorithm)
        return {"her": parts.hindsight()} if takes_her else {}


class QLearningRecipe(OffPolicyRecipe):
    def build(self, parts: Parts) -> Any:
        own = signatures.keyword_defaults(self.algorithm)
        if "eval_epsilon" in own:  # A subclass may be older than the policy's setting.
            parts.left_to_algorithm = {"eval_epsilon"}
            if not parts.settings.is_chosen("eval_epsilon"):
                parts.settings.offer({"eval_epsilon": own["eval_epsilon"]})
        return super().build(parts)

    def critic_of(self, algorithm: algos.DQN) -> Any:
        return algorithm.qf


class EnsembleRecipe(OnPolicyRecipe):
    def build(self, parts: Parts) -> Any:
        algorithm, settings = super().build(parts), parts.settings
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

    def plan(self, algorithm: Any, env: Any, n_envs: int, settings: Settings) -> tuple[Any, int]:
        return plan_tasks(algorithm, env, settings)


class MAMLRecipe(MetaRecipe):
    def plan(self, algorithm: Any, env: Any, n_envs: int, settings: Settings) -> tuple[Any, int]:
        """By default an epoch is large enough for an update."""
        if limit := algorithm.env_spec.max_episode_length:
            n_episodes = algorithm.meta_batch_size * algorithm.rollouts_per_meta_task
            settings.suggest(batch_size=n_episodes * (algorithm.inner_steps + 1) * limit)
        return super().plan(algorithm, env, n_envs, settings)


class PEARLRecipe(MetaRecipe):
    def plan(self, algorithm: Any, env: Any, n_envs: int, settings: Settings) -> tuple[Any, int]:
        """By default an epoch is large enough for a round."""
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


def first_line_of_doc(maker: Callable[..., Any]) -> str:
    return inspect.cleandoc(maker.__doc__ or "").partition("\n")[0]
