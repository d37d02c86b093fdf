"""Turns whatever a user puts in a seat into an agent."""

from typing import Any

from garage_lite import agents as stepwise
from garage_lite.agents.learners import LearningAgent
from garage_lite.core import ConfigError
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.learners import StepwiseAgent
from garage_lite.multiagent.agents.neural import NeuralNetAgent
from garage_lite.multiagent.agents.simple import RandomGameAgent
from garage_lite.sampler.actors import can_act


def as_agent(value: Any, task: Any) -> GameAgent:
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


def as_agents(values: Any, task: Any) -> list[GameAgent]:
    """Checked against the task. An object that comes twice gives the same agent twice."""
    if not isinstance(values, list | tuple):
        raise ConfigError(f"Expected a list of agents, not {values!r}.")
    distinct = {id(value): value for value in values}
    agents = {key: as_agent(value, task) for key, value in distinct.items()}
    for agent in agents.values():
        agent.check_task(task)
    return [agents[id(value)] for value in values]
