"""Agents by name, such as "random", "mcts:200" or "runs/a", for the command line and configs."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from garage_lite.core import ConfigError
from garage_lite.core.settings import Count, check
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.files import AGENT_FILE, load_agent, load_population_from_path
from garage_lite.multiagent.agents.mcts import MCTSAgent
from garage_lite.multiagent.agents.seating import AgentLike, as_agents
from garage_lite.multiagent.agents.simple import DeterministicAgent, RandomGameAgent

if TYPE_CHECKING:
    from garage_lite.multiagent.task import Task

#: An agent, or a name or path that stands for one. A folder of agents' files stands for them all.
AgentOrName: TypeAlias = AgentLike | str | os.PathLike[str]


def agents_named(
    given: AgentOrName | Sequence[AgentOrName], task: "Task", *, allow_pickle: bool = False
) -> list[GameAgent]:
    """The agents that a name, an agent, or a list of those stands for."""
    agents: list[object] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        if isinstance(item, str | os.PathLike):
            agents += _look_up(os.fspath(item), task, allow_pickle)
        else:
            agents.append(item)
    return as_agents(agents, task)


def _look_up(name: str, task: "Task", allow_pickle: bool) -> list[GameAgent]:
    word = name.strip().lower()
    if word == "random":
        return [RandomGameAgent(task, name=word)]
    if match := re.fullmatch(r"mcts(?::\s*(\d+))?", word):
        return [MCTSAgent(task, budget=int(match[1] or MCTSAgent.budget), name=word)]
    if match := re.fullmatch(r"always:\s*(-?\d+)", word):
        return [DeterministicAgent(task, int(match[1]), name=word)]
    path, budget = split_budget(name)
    if not path.exists():
        raise ConfigError(
            f"Unknown agent {name!r}. Write random, mcts:BUDGET, always:ACTION, or the path of a "
            "run, of an agent's file, or of a folder of those files."
        )
    is_run = path.is_dir() and (RunFolder(path).holds_run() or (path / AGENT_FILE).exists())
    if path.is_dir() and not is_run:
        agents = load_population_from_path(path, allow_pickle=allow_pickle)
    else:
        agents = [load_agent(path, allow_pickle=allow_pickle)]
    for agent in agents:
        if is_run:
            agent.name = path.resolve().name
        if budget is not None:
            if not isinstance(agent, MCTSAgent):
                raise ConfigError(f"{agent.name} does not search, so it takes no :{budget}.")
            agent.budget = check("budget", budget, Count)
            agent.name = f"{agent.name}:{budget}"
    return agents


def split_budget(name: str) -> tuple[Path, int | None]:
    """The path and the number of simulations in a name such as "runs/a:400"."""
    whole = Path(name).expanduser()
    match = re.fullmatch(r"(.+):(\d+)", name)
    if match is None or whole.exists():
        return whole, None
    return Path(match[1]).expanduser(), int(match[2])
