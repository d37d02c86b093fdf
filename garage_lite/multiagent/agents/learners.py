"""Step-wise agents in a game's seats."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite import agents as stepwise
from garage_lite.agents.learners import LEARNERS, LearningAgent
from garage_lite.core import ConfigError, EnvSpec, State, StepBatch, configurable, tree
from garage_lite.core.state import restore
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import Agent, BuiltInAgent, Turn
from garage_lite.multiagent.agents.neural import NeuralNetAgent, choose, frozen_copy
from garage_lite.multiagent.presets import preset
from garage_lite.multiagent.trajectory import Transition
from garage_lite.recipes.registry import algorithm_name


@configurable
class StepwiseAgent(BuiltInAgent):
    """Seats one of `garage_lite.agents`. It explores only in the games that it learns from.

    Attributes:
        agent: Build it from `task.spec`, so that it sees the mask of legal moves.
            Outside `SelfPlay`, its schedules run over its setting `steps`.
    """

    agent: Any = field(default=None, kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.agent, LearningAgent) or self.agent.num_workers != 1:
            raise ConfigError(
                "StepwiseAgent takes a task and then a learning agent of garage_lite.agents with "
                f"num_workers=1, not {self.agent!r}."
            )

    @property
    def policy(self) -> Any:
        return self.agent.policy

    @property
    def hparams(self) -> dict[str, Any]:
        return dict(self.agent.hparams)

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        is_training = turns[0].training
        exploration = self.agent.exploration(self.progress) if is_training else None
        is_greedy = self._is_off_policy and not is_training
        options: Any = {"deterministic": is_greedy, "exploration": exploration}
        return choose(self.policy, self.agent.env_spec, turns, **options)

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        self.agent.learn_steps(as_steps(self.agent.env_spec, episodes), self.progress)

    def take_metrics(self) -> dict[str, float]:
        earlier, self.agent.metrics = self.agent.metrics, {}
        latest = self.agent.algo.take_metrics()
        return {**earlier, **latest, "GradientSteps": self.agent.gradient_steps_taken}

    def _frozen(self) -> Agent:
        options: Any = {"name": self.name, "deterministic": self._is_off_policy}
        return NeuralNetAgent(self.task, frozen_copy(self.policy), **options)

    def restart(self) -> None:
        blank = self.agent.get_state()
        blank.network = blank.buffer = None
        self.agent.set_state(type(self.agent).from_state(blank).get_state())

    def has_updated(self) -> bool:
        if self._is_off_policy:
            return bool(self.agent.gradient_steps_taken)
        return bool(self.agent.env_steps > len(self.agent.buffer))  # TRPO may have no optimizer.

    def check_task(self, task: Any) -> None:
        views.check_fits(self.name, self.agent.env_spec, task)

    def get_state(self) -> State:
        """Plain values, where the agent's own state is an object."""
        state = self.agent.get_state()
        parts = {"network": state.network.arguments(), "buffer": state.buffer.arguments()}
        return {**super().get_state(), **parts}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        own = self.agent.get_state()
        own.network = stepwise.NetworkState(**restore(None, state["network"]))
        own.buffer = stepwise.BufferState(**restore(None, state["buffer"]))
        self.agent.set_state(own)

    @property
    def _is_off_policy(self) -> bool:
        return hasattr(self.agent.algo, "exploration")


class AlgorithmAgent(StepwiseAgent):
    """Any on-policy or off-policy algorithm, with a mask of the legal moves.

    Args:
        algo: Its name for `garage_lite.train`, such as "trpo" or "rainbow".
        settings: Those of the algorithm and its networks, over the presets for games.
    """

    def __init__(
        self,
        task: Any,
        algo: str,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: Any,
    ) -> None:
        spec, self._algo = BuiltInAgent(task).env_spec, algorithm_name(algo)
        if self._algo not in LEARNERS:
            raise ConfigError(f"{algo} cannot learn in a game. Use one of: {', '.join(LEARNERS)}.")
        given = {**preset(self._algo, task), **settings}
        agent = LEARNERS[self._algo](spec, backend=backend, device=device, **given)
        super().__init__(task, agent, name=name)

    def arguments(self) -> dict[str, Any]:
        constructor = type(self).__init__
        if constructor not in (AlgorithmAgent.__init__, PPOAgent.__init__, DQNAgent.__init__):
            return super().arguments()
        settings = self.hparams
        placement = {name: settings.pop(name) for name in ("backend", "device")}
        algo = {"algo": self._algo} if constructor is AlgorithmAgent.__init__ else {}
        return {"task": self.task, **algo, "name": self.name, **placement, "settings": settings}


class PPOAgent(AlgorithmAgent):
    """PPO, with a mask of the legal moves. It takes the settings of `garage_lite.agents`."""

    def __init__(
        self,
        task: Any,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: Any,
    ) -> None:
        super().__init__(task, "ppo", name=name, backend=backend, device=device, **settings)


class DQNAgent(AlgorithmAgent):
    """DQN, with a mask of the legal moves. It takes the settings of `garage_lite.agents`."""

    def __init__(
        self,
        task: Any,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: Any,
    ) -> None:
        super().__init__(task, "dqn", name=name, backend=backend, device=device, **settings)


def as_steps(spec: EnvSpec, episodes: Sequence[Sequence[Transition]]) -> StepBatch:
    """The episodes as if one env had played them in turn."""
    column: Any = Transition(*zip(*(step for episode in episodes for step in episode), strict=True))
    timeouts = np.array(column.truncated)
    rows = {
        "observations": views.network_input(spec, column.observation, column.legal_actions),
        "actions": spec.action_space.batch(list(column.action)),
        "rewards": np.array(column.reward),
        "next_observations": views.network_input(
            spec, column.succ_observation, column.succ_legal_actions
        ),
        "terminals": np.array(column.done) & ~timeouts,
        "timeouts": timeouts,
        "timesteps": np.concatenate([np.arange(len(episode)) for episode in episodes]),
    }
    return StepBatch.from_transitions(**tree.index(rows, np.s_[:, None]))
