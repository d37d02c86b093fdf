"""Step-wise agents in a game's seats."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np

from garage_lite import agents as stepwise
from garage_lite.agents.learners import LearningAgent, agent_for, warn_if_setting
from garage_lite.core import ConfigError, EnvSpec, State, StepBatch, configurable, naming, tree
from garage_lite.core.state import restore
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import BuiltInAgent, GameAgent, Turn
from garage_lite.multiagent.agents.neural import (
    NeuralNetAgent,
    choose,
    frozen_copy,
    probabilities_of,
)
from garage_lite.multiagent.trajectory import Transition
from garage_lite.recipes.presets import table_for
from garage_lite.recipes.registry import find_recipe, stored_form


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

    def __setattr__(self, name: str, value: Any) -> None:
        is_built = "_spec" in vars(self) and isinstance(self.agent, LearningAgent)
        if is_built and name not in vars(self) and naming.public_name(type(self)):
            warn_if_setting(name, self.agent.hparams, "agent.agent.algo")
        super().__setattr__(name, value)

    @property
    def policy(self) -> Any:
        return self.agent.policy

    @property
    def hparams(self) -> dict[str, Any]:
        return dict(self.agent.hparams)

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Any]:
        is_training = turns[0].training
        exploration = self.agent.exploration(self.progress) if is_training else None
        is_greedy = self.agent.is_off_policy and not is_training
        options: Any = {"deterministic": is_greedy, "exploration": exploration}
        return choose(self.policy, self.agent.env_spec, turns, **options)

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        own = self.agent
        return probabilities_of(self, self.policy, own.env_spec, turns, own.is_off_policy)

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        self.agent.learn_steps(as_steps(self.agent.env_spec, episodes), self.progress)

    def take_metrics(self) -> dict[str, float]:
        earlier, self.agent.metrics = self.agent.metrics, {}
        latest = self.agent.algo.take_metrics()
        return {**earlier, **latest, "GradientSteps": self.agent.gradient_steps_taken}

    def _frozen(self) -> GameAgent:
        options: Any = {"name": self.name, "deterministic": self.agent.is_off_policy}
        return NeuralNetAgent(self.task, frozen_copy(self.policy), **options)

    def restart(self) -> None:
        self.agent.set_state(self.agent._untrained().get_state())

    def has_updated(self) -> bool:
        if self.agent.is_off_policy:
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


class AlgorithmGameAgent(StepwiseAgent):
    """Any on-policy or off-policy algorithm, with a mask of the legal moves.

    Args:
        algo: Its name for `garage_lite.train`, such as "trpo" or one that you registered.
        settings: Those of the algorithm and its networks, over the presets for games.
    """

    def __init__(
        self,
        task: Any,
        algo: Any,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: Any,
    ) -> None:
        spec, recipe = BuiltInAgent(task).env_spec, find_recipe(algo)
        self._algo = stored_form(recipe)
        given = {"backend": backend, "_preset_tables": game_tables("game", task), **settings}
        if device != "cpu":  # A user's function need not take it.
            given["device"] = device
        agent = agent_for(algo, spec, given)
        super().__init__(task, agent, name=name)

    def arguments(self) -> dict[str, Any]:
        constructor = type(self).__init__
        if constructor not in (
            AlgorithmGameAgent.__init__,
            PPOGameAgent.__init__,
            DQNGameAgent.__init__,
        ):
            return super().arguments()
        settings = self.hparams
        placement = {"backend": settings.pop("backend"), "device": settings.pop("device", "cpu")}
        algo = {"algo": self._algo} if constructor is AlgorithmGameAgent.__init__ else {}
        return {"task": self.task, **algo, "name": self.name, **placement, "settings": settings}


class PPOGameAgent(AlgorithmGameAgent):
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


class DQNGameAgent(AlgorithmGameAgent):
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


def game_tables(kind: str, task: Any) -> list[str]:
    """The tables of a preset for a task, of the kind "game" or "self-play".

    A single agent keeps the usual settings.
    """
    if getattr(task, "num_agents", 1) == 1:
        return []
    return [kind, f"{kind}:{table_for(task.name)}"]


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
