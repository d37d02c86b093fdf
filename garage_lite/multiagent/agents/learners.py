"""Game agents that learn through a step-wise agent of `garage_lite.agents`, such as PPO's."""

from collections.abc import Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np

from garage_lite import agents as stepwise
from garage_lite.agents.learners import LearningAgent, agent_for, warn_if_setting
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec, State, StepBatch, configurable, naming, tree
from garage_lite.core.protocols import Action
from garage_lite.core.state import restore
from garage_lite.multiagent.agents import views
from garage_lite.multiagent.agents.agent import (
    UNSET,
    BuiltInAgent,
    GameAgent,
    TaskLike,
    Turn,
    name_of,
)
from garage_lite.multiagent.agents.neural import (
    NeuralNetAgent,
    frozen_copy,
    policy_moves,
    policy_probabilities,
)
from garage_lite.multiagent.trajectory import Transition
from garage_lite.recipes.presets import table_for
from garage_lite.recipes.registry import Maker, find_recipe, stored_form

if TYPE_CHECKING:
    from garage_lite.multiagent.task import Task


@configurable
class StepwiseAgent(BuiltInAgent):
    """Lets an agent of `garage_lite.agents` play games. It explores only in training games.

    Attributes:
        agent: Build it from `task.spec`, so that it sees the mask of legal moves. Outside
            `SelfPlay`, its schedules run over its setting `steps`.
    """

    agent: LearningAgent = field(default=UNSET, kw_only=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.agent, LearningAgent) or self.agent.num_workers != 1:
            raise ConfigError(
                "StepwiseAgent takes a task and then a learning agent of garage_lite.agents with "
                f"num_workers=1, not {self.agent!r}."
            )

    if not TYPE_CHECKING:  # Type checkers would take it to allow any attribute.

        def __setattr__(self, name: str, value: object) -> None:
            """Warn of `agent.lr = 1e-4`, which would not reach the algorithm."""
            is_built = "_spec" in vars(self) and isinstance(self.agent, LearningAgent)
            if is_built and name not in vars(self) and naming.public_name(type(self)):
                warn_if_setting(name, self.agent.hparams, "agent.agent.algo")
            super().__setattr__(name, value)

    @property
    def policy(self) -> Policy:
        return self.agent.policy

    @property
    def hparams(self) -> dict[str, Any]:
        return dict(self.agent.hparams)

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        is_training = turns[0].training
        exploration = self.agent.exploration(self.progress) if is_training else None
        is_greedy = self.agent.is_off_policy and not is_training
        return policy_moves(
            self.policy,
            self.agent.env_spec,
            turns,
            deterministic=is_greedy,
            exploration=exploration,
        )

    def action_probabilities(self, turns: Sequence[Turn]) -> Sequence[Sequence[float]] | None:
        is_greedy = self.agent.is_off_policy
        return policy_probabilities(self, self.policy, self.agent.env_spec, turns, is_greedy)

    def learn_episodes(self, episodes: Sequence[Sequence[Transition]]) -> None:
        self.agent.learn_steps(as_steps(self.agent.env_spec, episodes), self.progress)

    def take_metrics(self) -> dict[str, float]:
        earlier, self.agent.metrics = self.agent.metrics, {}
        latest = self.agent.algo.take_metrics()
        return {**earlier, **latest, "GradientSteps": self.agent.gradient_steps_taken}

    def _frozen(self) -> GameAgent:
        is_greedy = self.agent.is_off_policy
        policy = frozen_copy(self.policy)
        return NeuralNetAgent(self.task, policy, name=self.name, deterministic=is_greedy)

    def restart(self) -> None:
        self.agent.set_state(self.agent._untrained().get_state())

    def has_updated(self) -> bool:
        if self.agent.is_off_policy:
            return bool(self.agent.gradient_steps_taken)
        # TRPO may count no gradient steps. But only an update takes steps out of the buffer.
        return self.agent.env_steps > len(self.agent.buffer)

    def check_task(self, task: "Task") -> None:
        views.check_fits(name_of(self), self.agent.env_spec, task)

    def get_state(self) -> State:
        """The inner agent's `AgentState`, split into the plain values that a snapshot holds."""
        state = self.agent.get_state()
        parts = {"network": state.network, "buffer": state.buffer}
        plain = {name: part.arguments() for name, part in parts.items() if part is not None}
        return {**super().get_state(), **plain}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        own = self.agent.get_state()
        own.network = stepwise.NetworkState(**restore(None, state["network"]))
        own.buffer = stepwise.BufferState(**restore(None, state["buffer"]))
        self.agent.set_state(own)


class AlgorithmGameAgent(StepwiseAgent):
    """Learns by any on-policy or off-policy algorithm, with a mask of the legal moves.

    Args:
        algo: The algorithm's name for `garage_lite.train`, such as "trpo" or one that you
            registered.
        settings: Those of the algorithm and its networks. They override the presets for games.
    """

    def __init__(
        self,
        task: TaskLike | EnvSpec,
        algo: str | Maker,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: object,
    ) -> None:
        spec = BuiltInAgent(task).env_spec  # Checks the task, which `super().__init__` does later.
        self._algo = stored_form(find_recipe(algo))
        given = {"backend": backend, "_preset_tables": game_tables("game", task), **settings}
        if device != "cpu":  # A function that a user registered may not take a device.
            given["device"] = device
        agent = agent_for(algo, spec, given)
        super().__init__(task, agent, name=name)

    def arguments(self) -> dict[str, Any]:
        """The settings as they are now, so that a copy does not depend on the presets."""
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
        task: TaskLike | EnvSpec,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: object,
    ) -> None:
        super().__init__(task, "ppo", name=name, backend=backend, device=device, **settings)


class DQNGameAgent(AlgorithmGameAgent):
    """DQN, with a mask of the legal moves. It takes the settings of `garage_lite.agents`."""

    def __init__(
        self,
        task: TaskLike | EnvSpec,
        *,
        name: str | None = None,
        backend: str | None = None,
        device: str = "cpu",
        **settings: object,
    ) -> None:
        super().__init__(task, "dqn", name=name, backend=backend, device=device, **settings)


def game_tables(kind: str, task: TaskLike | EnvSpec) -> list[str]:
    """The names of the tables of a preset that apply to a task. `kind` is "game" or "self-play".

    A task for a single agent has none, and so keeps the algorithm's usual settings.
    """
    if not isinstance(task, TaskLike) or task.num_agents == 1:
        return []
    return [kind, f"{kind}:{table_for(task.name)}"]


def as_steps(spec: EnvSpec, episodes: Sequence[Sequence[Transition]]) -> StepBatch:
    """The episodes as a batch in which one env has played them one after another."""
    steps = [step for episode in episodes for step in episode]
    timeouts = np.array([step.truncated for step in steps])
    rows = {
        "observations": views.network_input(
            spec, [step.observation for step in steps], [step.legal_actions for step in steps]
        ),
        "actions": spec.action_space.batch([step.action for step in steps]),
        "rewards": np.array([step.reward for step in steps]),
        "next_observations": views.network_input(
            spec,
            [step.succ_observation for step in steps],
            [step.succ_legal_actions for step in steps],
        ),
        "terminals": np.array([step.done for step in steps]) & ~timeouts,
        "timeouts": timeouts,
        "timesteps": np.concatenate([np.arange(len(episode)) for episode in episodes]),
    }
    return StepBatch.from_transitions(**tree.index(rows, np.s_[:, None]))


# Former names. Stored pickles call these by their full names, so they must stay here.
AlgorithmAgent = AlgorithmGameAgent
DQNAgent = DQNGameAgent
PPOAgent = PPOGameAgent
