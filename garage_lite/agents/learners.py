"""Agents that learn, each a thin layer over the algorithm of the same name."""

from typing import Any, ClassVar

import numpy as np

from garage_lite.agents.agent import Agent
from garage_lite.agents.rollout import RolloutBuffer
from garage_lite.agents.state import BufferState, NetworkState
from garage_lite.components.policy import suitable_threads
from garage_lite.core import (
    ConfigError,
    State,
    StateError,
    Stateful,
    StepBatch,
    new_generator,
)
from garage_lite.core.optimizer import optimizers_of
from garage_lite.core.settings import Count, check
from garage_lite.core.state import borrowing, capture, restore
from garage_lite.core.tree import Tree
from garage_lite.recipes.building import build_algorithm, whole_batch_size
from garage_lite.recipes.settings import Settings
from garage_lite.sampler import Exploration
from garage_lite.sampler.behaviour import Behaviour

_STEPS_BETWEEN_METRICS = 1_000


class _Clock(Stateful):
    state_fields = ("env_steps",)

    def __init__(self) -> None:
        self.env_steps = 0


class LearningAgent(Agent):
    """The base of the agents that have an algorithm.

    Attributes:
        algo: That algorithm. Its schedules run over the setting `steps`.
        metrics: The means of its losses, as they were last worked out.
    """

    #: Its name for `garage_lite.train`. A subclass may have another `name`.
    _algorithm: ClassVar[str]
    buffer: Any

    @property
    def hparams(self) -> dict[str, Any]:
        """A copy of every setting, with the value in effect. One set on `algo` shows here."""
        now = self.algo.arguments()
        changed = {name: now[name] for name, old in self._as_built.items() if now[name] is not old}
        return {**self._settings, **changed}

    @property
    def policy(self) -> Any:
        return self.algo.policy

    @property
    def actor(self) -> Any:
        return self.algo.policy

    @property
    def env_steps(self) -> int:
        return self._clock.env_steps

    @property
    def gradient_steps_taken(self) -> int:
        return max((optimizer.steps for optimizer in optimizers_of(self.algo)), default=0)

    def reset(self, do_resets: Any = None) -> None:
        envs = np.ones(self.num_workers) if do_resets is None else do_resets
        self._behaviour.forget(self.policy, np.asarray(envs, bool))

    def exploration(self, progress: float | None = None) -> Exploration | None:
        """How `act` disturbs the policy's actions now, or at this share of the schedules."""
        return self.algo.exploration(self._progress if progress is None else progress)

    def learn_steps(self, steps: StepBatch, progress: float | None = None) -> None:
        """As `step`, for many steps at once. `progress`, from 0 to 1, replaces its own count."""
        self._clock.env_steps += len(steps)
        self.algo.learn(steps, self._progress if progress is None else progress)
        if self.env_steps % _STEPS_BETWEEN_METRICS < len(steps):
            self.metrics.update(self.algo.take_metrics())

    def _build(self, settings: dict[str, Any]) -> dict[str, Any]:
        if settings.get("her") is True:
            raise ConfigError("An agent has no env to ask for rewards: pass her=HER(env).")
        self.algo, resolver = build_algorithm(self._algorithm, self.env_spec, settings, ["agent"])
        self._horizon = check("steps", resolver.get("steps"), Count)
        self._build_buffer(resolver)
        resolver.refuse_unknown(f"for {type(self).__name__} on these spaces")
        self._behaviour, self._clock = Behaviour(self.env_spec, new_generator()), _Clock()
        self.metrics: dict[str, float] = {}
        self._as_built = {k: v for k, v in self.algo.arguments().items() if k in resolver.resolved}
        return resolver.resolved

    def _build_buffer(self, settings: Settings) -> None:
        self.buffer = self.algo.buffer

    @property
    def _progress(self) -> float:
        return min(1.0, self.env_steps / self._horizon)

    def _act(self, observations: Tree, deterministic: bool) -> Tree:
        exploration = None if deterministic else self.exploration()
        return self._behaviour.act(self.policy.actor(), observations, exploration, deterministic)[0]

    def _learn(self, steps: StepBatch) -> None:
        with suitable_threads(self.policy):
            self.learn_steps(steps)

    def _learner_parts(self) -> dict[str, Any]:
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
        # The episodes of another number of workers cannot go on.
        if any(len(rows) != self.num_workers for rows in learner["behaviour"]["memories"].values()):
            learner["behaviour"] = {**learner["behaviour"], "memories": {}}
        restore(self._learner_parts(), learner)

    def _get_buffer_state(self) -> BufferState:
        kind = "PrioritizedReplay" if getattr(self.buffer, "prioritized", False) else "Replay"
        return BufferState(
            type="Rollout" if isinstance(self.buffer, RolloutBuffer) else kind,
            batch_size=getattr(self.algo, "minibatch_size", self.buffer.buffer_size),
            buffer_size=self.buffer.buffer_size,
            data=capture({"reader": self._reader, "steps": self.buffer}),
        )

    def _set_buffer_data(self, data: State) -> None:
        self._reader.set_state(data["reader"])
        self.buffer.set_state(data["steps"])


def _is_network(state: Any) -> bool:
    first = state[0] if isinstance(state, list) and state else state
    return isinstance(first, dict) and "variables" in first


class _OnPolicyAgent(LearningAgent):
    @property
    def critic(self) -> Any:
        return self.algo.baseline

    def exploration(self, progress: float | None = None) -> None:
        """The policy's own sampling is the exploration."""

    def learn_steps(self, steps: StepBatch, progress: float | None = None) -> None:
        self.buffer.add(steps)
        self._clock.env_steps += len(steps)
        if self.buffer.is_full:
            at_start = min(1.0, max(0, self.env_steps - len(self.buffer)) / self._horizon)
            self.algo.learn(self.buffer.take(), at_start if progress is None else progress)
            self.metrics.update(self.algo.take_metrics())

    def _build_buffer(self, settings: Settings) -> None:
        self.buffer = RolloutBuffer(whole_batch_size(settings, self.algo, self.num_workers))


class PPOAgent(_OnPolicyAgent):
    """Learns after every `batch_size` steps. Its `critic` is the baseline."""

    name = _algorithm = "PPO"


class _VPGAgent(_OnPolicyAgent):
    name = _algorithm = "VPG"


class _TRPOAgent(_OnPolicyAgent):
    name = _algorithm = "TRPO"


class _A2CAgent(_OnPolicyAgent):
    name = _algorithm = "A2C"

    def _build_buffer(self, settings: Settings) -> None:
        self.buffer = RolloutBuffer(self.algo.n_steps * self.num_workers)


class DQNAgent(LearningAgent):
    """Its `critic` is the Q-function."""

    name = _algorithm = "DQN"
    _discrete_by_default = True

    @property
    def critic(self) -> Any:
        return self.algo.qf


class RainbowAgent(DQNAgent):
    name = _algorithm = "Rainbow"


class _QRDQNAgent(DQNAgent):
    name = _algorithm = "QRDQN"


class _ActorCriticAgent(LearningAgent):
    @property
    def critic(self) -> Any:
        """The first Q-function. `algo.critics` has them all."""
        return self.algo.critics[0]


class DDPGAgent(_ActorCriticAgent):
    name = _algorithm = "DDPG"


class TD3Agent(_ActorCriticAgent):
    name = _algorithm = "TD3"


class SACAgent(_ActorCriticAgent):
    name = _algorithm = "SAC"


#: The agent for each on-policy and off-policy algorithm, by the name that `train` has for it.
LEARNERS: dict[str, type[LearningAgent]] = {
    kind.name.lower(): kind
    for kind in (
        _VPGAgent,
        _A2CAgent,
        _TRPOAgent,
        PPOAgent,
        DQNAgent,
        RainbowAgent,
        _QRDQNAgent,
        DDPGAgent,
        TD3Agent,
        SACAgent,
    )
}
