"""Agents as people name them, on the command line and in a config."""

import os
import re
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError, tree
from garage_lite.core.settings import Count, check
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.multiagent.agents.agent import GameAgent
from garage_lite.multiagent.agents.files import AGENT_FILE, load_agent, load_population_from_path
from garage_lite.multiagent.agents.mcts import MCTSAgent
from garage_lite.multiagent.agents.seating import as_agents
from garage_lite.multiagent.agents.simple import DeterministicAgent, RandomGameAgent


def agents_named(given: Any, task: Any, *, allow_pickle: bool = False) -> list[GameAgent]:
    """From a name, an agent, or a list of them. A folder of agents' files gives them all."""
    agents: list[Any] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        is_name = isinstance(item, str | os.PathLike)
        agents += _look_up(os.fspath(item), task, allow_pickle) if is_name else [item]
    return as_agents(agents, task)


def _look_up(name: str, task: Any, allow_pickle: bool) -> list[GameAgent]:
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
    load: Any = load_population_from_path if path.is_dir() and not is_run else load_agent
    agents = tree.leaves(load(path, allow_pickle=allow_pickle))
    for agent in agents:
        agent.name = path.resolve().name if is_run else agent.name
        if budget is not None:
            if not isinstance(agent, MCTSAgent):
                raise ConfigError(f"{agent.name} does not search, so it takes no :{budget}.")
            agent.budget, agent.name = check("budget", budget, Count), f"{agent.name}:{budget}"
    return agents


def split_budget(name: str) -> tuple[Path, int | None]:
    """A path, and the number of simulations after it in a name such as runs/a:400."""
    match = None if Path(name).expanduser().exists() else re.fullmatch(r"(.+):(\d+)", name)
    return Path(match[1] if match else name).expanduser(), int(match[2]) if match else None
