"""Turns whatever a user puts in a seat into an agent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from garage_lite import agents as stepwise
from garage_lite.agents.learners import LearningAgent
from garage_lite.core import ConfigError
from garage_lite.core.protocols import PolicyLike
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.learners import StepwiseAgent
from garage_lite.multiagent.agents.neural import NeuralNetAgent
from garage_lite.multiagent.agents.simple import RandomGameAgent
from garage_lite.sampler.actors import can_act

if TYPE_CHECKING:
    from garage_lite.multiagent.task import Task

#: What can take a seat: a game agent, a step-wise agent, or a policy.
AgentLike: TypeAlias = GameAgent | stepwise.Agent | PolicyLike


def as_agent(value: object, task: "Task | None") -> GameAgent:
    """A `GameAgent` as it is, or a step-wise agent or a policy inside one."""
    if isinstance(value, GameAgent):
        return value
    if isinstance(value, stepwise.RandomAgent):
        return RandomGameAgent(task)
    if isinstance(value, LearningAgent):
        return StepwiseAgent(task, value, name=type(value).__name__)
    if can_act(value):
        return NeuralNetAgent(task, value, name=getattr(value, "name", None))
    raise ConfigError(
        f"A seat takes a multiagent.GameAgent, a step-wise agent or a policy, not {value!r}. "
        "For an algorithm, write AlgorithmGameAgent(task, 'trpo')."
    )


def as_agents(values: Sequence[object], task: "Task") -> list[GameAgent]:
    """Agents that are checked against the task. An object that is listed twice gives one agent."""
    if not isinstance(values, list | tuple):
        raise ConfigError(f"Expected a list of agents, not {values!r}.")
    distinct = {id(value): value for value in values}
    agents = {key: as_agent(value, task) for key, value in distinct.items()}
    for agent in agents.values():
        agent.check_task(task)
    return [agents[id(value)] for value in values]
