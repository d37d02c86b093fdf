"""Agents that learn, each a thin layer over the algorithm of the same name."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from garage_lite import spaces
from garage_lite.agents.agent import ActionSize, Agent, StateSize
from garage_lite.agents.rollout import RolloutBuffer
from garage_lite.agents.state import AgentState, BufferState, NetworkState
from garage_lite.components.policy import suitable_threads
from garage_lite.core import (
    ConfigError,
    EnvSpec,
    State,
    StateError,
    Stateful,
    StepBatch,
    naming,
    new_generator,
    tree,
)
from garage_lite.core.attributes import package_of
from garage_lite.core.blueprint import is_rebuilding
from garage_lite.core.errors import warn_caller
from garage_lite.core.hints import advise_assignment
from garage_lite.core.settings import Count, check
from garage_lite.core.state import borrowing, capture, restore
from garage_lite.core.tree import Tree
from garage_lite.experiment import starting_weights
from garage_lite.experiment.result_types import SomeAlgorithm, SomePolicy
from garage_lite.recipes.building import build_algorithm, preset_tables
from garage_lite.recipes.built_in import recipe_of_class
from garage_lite.recipes.recipe import Maker, Recipe
from garage_lite.recipes.registry import ALGORITHMS, find_recipe, stored_form
from garage_lite.recipes.settings import values_in_effect
from garage_lite.replay_buffer import ReplayBuffer
from garage_lite.sampler import Exploration
from garage_lite.sampler.behaviour import Behaviour
from garage_lite.sampler.infos import InfoChoice

_STEPS_BETWEEN_METRICS = 1_000


class _Clock(Stateful):
    """Counts the env steps that an agent has taken in."""

    state_fields = ("env_steps",)

    def __init__(self) -> None:
        self.env_steps = 0


class LearningAgent(Agent):
    """The base of the agents that have an algorithm.

    Attributes:
        algo: That algorithm. Its schedules run over the setting `steps`.
        metrics: The latest means of its losses.
    """

    #: The algorithm's name for `garage_lite.train`. A subclass may have another `name`.
    _algorithm: ClassVar[str]
    buffer: ReplayBuffer | RolloutBuffer

    if not TYPE_CHECKING:  # Type checkers would take it to allow any attribute.

        def __setattr__(self, name: str, value: object) -> None:
            """Warn of `agent.lr = 1e-4`, which would not reach the algorithm."""
            if name not in vars(self) and naming.public_name(type(self)):
                warn_if_setting(name, vars(self).get("_settings", ()), "agent.algo")
            super().__setattr__(name, value)

    @property
    def hparams(self) -> dict[str, Any]:
        """A copy of every setting, with the value in effect. Changes to `algo` show here."""
        now = values_in_effect(self.algo)
        changed = {
            name: now[name]
            for name, old in self._as_built.items()
            if now.get(name, old) is not old and not tree.equal(now[name], old)
        }
        return {**self._settings, **changed}

    @property
    def policy(self) -> SomePolicy:
        return self.algo.policy

    @property
    def actor(self) -> SomePolicy:
        return self.algo.policy

    @property
    def critic(self) -> Any:
        """The baseline, the Q-function, or the first of several."""
        return self._family.critic_of(self.algo)

    @property
    def is_off_policy(self) -> bool:
        """Whether it learns from a replay buffer, and not from the latest steps alone."""
        return self._family.stepwise == "replay"

    @property
    def env_steps(self) -> int:
        return self._clock.env_steps

    @property
    def gradient_steps_taken(self) -> int:
        return self.algo.count_gradient_steps() or 0

    def reset(self, do_resets: ArrayLike | None = None) -> None:
        envs = np.ones(self.num_workers) if do_resets is None else do_resets
        self._behaviour.forget(self.policy, np.asarray(envs, bool))

    def exploration(self, progress: float | None = None) -> Exploration | None:
        """The exploration that `act` adds now, or at a given `progress` from 0 to 1."""
        if not self.is_off_policy:
            return None  # The policy's own sampling is the exploration.
        return self.algo.exploration(self._progress if progress is None else progress)

    def learn_steps(self, steps: StepBatch, progress: float | None = None) -> None:
        """Like `step`, but for many steps at once.

        Args:
            progress: How far the schedules are, from 0 to 1. By default the share of the setting
                `steps` that the agent has taken in.
        """
        self._clock.env_steps += len(steps)
        if not isinstance(self.buffer, RolloutBuffer):
            self.algo.learn(steps, self._progress if progress is None else progress)
            if self.env_steps % _STEPS_BETWEEN_METRICS < len(steps):
                self.metrics.update(self.algo.take_metrics())
            return
        self.buffer.add(steps)
        if self.buffer.is_full:
            at_start = min(1.0, max(0, self.env_steps - len(self.buffer)) / self._horizon)
            self.algo.learn(self.buffer.take(), at_start if progress is None else progress)
            self.metrics.update(self.algo.take_metrics())

    def _find_recipe(self) -> Recipe:
        return find_recipe(self._algorithm)

    def _untrained(self) -> "LearningAgent":
        """A new agent with the same settings and fresh weights."""
        blank = self.get_state()
        blank.network = blank.buffer = None
        return type(self).from_state(blank)

    def _build(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Build the algorithm and its buffer.

        Game agents pass two private entries in `settings`. `_preset_tables` names further tables
        of the preset. `_if_taken` holds settings that apply only if the algorithm takes them.
        """
        if settings.get("her") is True:
            raise ConfigError("An agent has no env to ask for rewards: pass her=HER(env).")
        recipe, given = self._find_recipe(), dict(settings)
        if not (recipe.stepwise or recipe.is_function):
            raise _cannot_step(recipe.name)
        tables = [*preset_tables(self.env_spec), "agent", *given.pop("_preset_tables", ())]
        optional = given.pop("_if_taken", {})
        # A copy gets its weights from a state, so `init_from` is not loaded. Its run may be gone.
        origin = given.pop("init_from") if is_rebuilding() and "init_from" in given else None
        resolver = recipe.settings(tables, given)
        resolver.offer(optional)
        self.algo: SomeAlgorithm = build_algorithm(recipe, self.env_spec, resolver)
        self._family = recipe_of_class(type(self.algo))
        if not self._family.stepwise:
            raise _cannot_step(recipe.name)
        if not is_rebuilding():
            _warn_of_own_loop(type(self.algo))
        if "init_from" in given:  # A user's function may expect a runner to load it.
            starting_weights.load_once(self.algo)
        self._horizon = check("steps", resolver.get("steps"), Count)
        if self.is_off_policy:
            self.buffer = self.algo.buffer
        else:
            size = self._family.rollout_size(self.algo, self.num_workers, resolver)
            self.buffer = RolloutBuffer(size)
        resolver.refuse_unknown(f"for {type(self).__name__} on these spaces")
        self._behaviour, self._clock = Behaviour(self.env_spec, new_generator()), _Clock()
        self.metrics: dict[str, float] = {}
        in_effect = values_in_effect(self.algo)
        self._as_built = {k: v for k, v in in_effect.items() if k in resolver.resolved}
        return resolver.resolved | ({"init_from": origin} if origin else {})

    @property
    def _needed_infos(self) -> InfoChoice:
        return self.is_off_policy and self.algo.needed_infos

    @property
    def _progress(self) -> float:
        return min(1.0, self.env_steps / self._horizon)

    def _act(self, observations: Tree, deterministic: bool) -> Tree:
        exploration = None if deterministic else self.exploration()
        return self._behaviour.act(self.policy.actor(), observations, exploration, deterministic)[0]

    def _learn(self, steps: StepBatch) -> None:
        with suitable_threads(self.policy):
            self.learn_steps(steps)

    def _learner_parts(self) -> dict[str, object]:
        return {"algo": self.algo, "behaviour": self._behaviour, "clock": self._clock}

    def _borrowed_learner_state(self) -> State:
        with borrowing():  # The algorithm's state includes its replay buffer, which is large.
            return dict(capture(self._learner_parts()))

    def _get_network_state(self) -> NetworkState:
        learner = self._borrowed_learner_state()
        algo = learner["algo"]
        algo.pop("buffer", None)
        net = {name: algo.pop(name) for name in list(algo) if _is_network(algo[name])}
        return NetworkState(capture(net), learner=capture(learner))

    def _set_network_state(self, state: NetworkState) -> None:
        own = self._borrowed_learner_state()
        if unknown := sorted(name for name in state.net if name not in own["algo"]):
            raise StateError(f"A {self.name} agent has no network named {unknown[0]!r}.")
        learner = {**own, **(state.learner or {})}
        learner["algo"] = {**own["algo"], **learner["algo"], **state.net}
        # Memories have a row for each worker, so those of another number of workers are dropped.
        if any(len(rows) != self.num_workers for rows in learner["behaviour"]["memories"].values()):
            learner["behaviour"] = {**learner["behaviour"], "memories": {}}
        restore(self._learner_parts(), learner)

    def _get_buffer_state(self) -> BufferState:
        if isinstance(self.buffer, RolloutBuffer):
            kind = "Rollout"
        else:
            kind = "PrioritizedReplay" if self.buffer.prioritized else "Replay"
        return BufferState(
            type=kind,
            # An algorithm without minibatches, such as TRPO, learns from the whole buffer at once.
            batch_size=getattr(self.algo, "minibatch_size", self.buffer.buffer_size),
            buffer_size=self.buffer.buffer_size,
            data=capture({"reader": self._reader, "steps": self.buffer}),
        )

    def _set_buffer_data(self, data: State) -> None:
        self._reader.set_state(data["reader"])
        self.buffer.set_state(data["steps"])


def _is_network(state: object) -> bool:
    """Whether this is the state of a network, or of a list of networks."""
    first = state[0] if isinstance(state, list) and state else state
    return isinstance(first, dict) and "variables" in first


class AlgorithmAgent(LearningAgent):
    """The agent for any on-policy or off-policy algorithm that `garage_lite.train` knows.

    It takes what every `Agent` takes.

    Args:
        algo: The algorithm's name, such as "trpo" or one that you registered.
    """

    def __init__(
        self,
        state_size: StateSize | None = None,
        action_size: ActionSize | None = None,
        *,
        algo: str | Maker | Mapping[str, Maker],
        **settings: Any,
    ) -> None:
        self._recipe = find_recipe(algo)
        vars(self)["name"] = self._model
        if self._recipe.action_spaces == (spaces.Discrete,):
            settings.setdefault("is_discrete", True)
        super().__init__(state_size, action_size, **settings)

    def arguments(self) -> dict[str, Any]:
        if type(self).__init__ is not AlgorithmAgent.__init__:
            return super().arguments()
        algo = stored_form(self._recipe)
        return {"state_size": self.env_spec, "algo": algo, "settings": self.hparams}

    @property
    def _model(self) -> str:
        return type(self).name if self._has_name() else self._recipe.name

    @classmethod
    def _arguments_from(cls, state: AgentState) -> dict[str, Any]:
        is_general = cls.__init__ is AlgorithmAgent.__init__ and not cls._has_name()
        return {**state.config, "algo": state.model} if is_general else dict(state.config)

    def _find_recipe(self) -> Recipe:
        return self._recipe

    def _untrained(self) -> LearningAgent:
        if type(self) is not AlgorithmAgent:
            return super()._untrained()
        # `from_state` would look the algorithm up by name, which a resumed run may not register.
        return AlgorithmAgent(self.env_spec, algo=stored_form(self._recipe), **self.hparams)


class PPOAgent(LearningAgent):
    """Learns after every `batch_size` steps. Its `critic` is the baseline."""

    name = _algorithm = "PPO"


class DQNAgent(LearningAgent):
    """Its `critic` is the Q-function."""

    name = _algorithm = "DQN"
    _discrete_by_default = True


class RainbowAgent(DQNAgent):
    name = _algorithm = "Rainbow"


class DDPGAgent(LearningAgent):
    name = _algorithm = "DDPG"


class TD3Agent(LearningAgent):
    name = _algorithm = "TD3"


class SACAgent(LearningAgent):
    name = _algorithm = "SAC"


# Released pickles name these four classes, so they must stay. New code makes an `AlgorithmAgent`.
class _VPGAgent(LearningAgent):
    name = _algorithm = "VPG"


class _A2CAgent(LearningAgent):
    name = _algorithm = "A2C"


class _TRPOAgent(LearningAgent):
    name = _algorithm = "TRPO"


class _QRDQNAgent(DQNAgent):
    name = _algorithm = "QRDQN"


def agent_for(algo: str | Maker, env_spec: EnvSpec, settings: Mapping[str, Any]) -> LearningAgent:
    """The algorithm's own agent, such as a `PPOAgent`, or else an `AlgorithmAgent`."""
    recipe = find_recipe(algo)
    for kind in (PPOAgent, DQNAgent, RainbowAgent, DDPGAgent, TD3Agent, SACAgent):
        if kind.name.lower() == recipe.name:
            return kind(env_spec, **settings)
    return AlgorithmAgent(env_spec, algo=algo, **settings)


def warn_if_setting(name: str, settings: Collection[str], algorithm: str) -> None:
    """Warn that a setting was assigned to an agent, and so will not reach its algorithm."""
    if name in settings:
        warn_caller(f"Assigning {name} to an agent has no effect: set {algorithm}.{name}.")
    elif advice := advise_assignment(name, settings, Agent, f"{algorithm}."):
        warn_caller(f"Assigning {name} to an agent has no effect.{advice}")


def _warn_of_own_loop(cls: type) -> None:
    owner = next(base for base in cls.__mro__ if "train" in vars(base))
    if package_of(owner) != "garage_lite":
        warn_caller(
            f"An agent owns no loop, so it does not call {owner.__name__}.train. Put what must "
            "happen at each update in learn, or in another hook."
        )


def _cannot_step(name: str) -> ConfigError:
    others = [key for key, recipe in ALGORITHMS.items() if recipe.stepwise]
    return ConfigError(
        f"{name} cannot learn in a game or from an agent's steps. Use one of: "
        f"{', '.join(others)}, or extend OnPolicyAlgorithm or OffPolicyAlgorithm."
    )
