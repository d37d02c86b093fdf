"""Measures agents by playing them against each other."""

import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from scipy import special

from garage_lite.core import ConfigError, seeding
from garage_lite.core.hints import explains_keywords
from garage_lite.core.protocols import Action
from garage_lite.core.settings import Count, Fraction, Natural, check
from garage_lite.multiagent.agents.agent import GameAgent, Turn, name_of
from garage_lite.multiagent.agents.mcts import MCTSAgent
from garage_lite.multiagent.agents.seating import AgentLike, as_agents
from garage_lite.multiagent.agents.simple import RandomGameAgent, ask_agents
from garage_lite.multiagent.task import Task, seed_source

#: With this many games at once, the overhead of each call of a network matters little.
DEFAULT_NUM_ENVS = 32


class Match(NamedTuple):
    """How an agent did, over all the seats that it took.

    Attributes:
        winrate: Its share of the wins. A draw between two players counts as half a win.
        margin: Its mean return less its opponents'.
    """

    winrate: float
    mean_return: float
    margin: float


class WinrateIntervals(NamedTuple):
    winrates: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Benchmark(NamedTuple):
    """Both arrays have a row for each task and a column for each agent."""

    winrates: np.ndarray
    mean_returns: np.ndarray


class _AfterRandomOpening(GameAgent):
    """Makes `n_moves` random moves in each game, and then lets an agent play."""

    def __init__(self, agent: GameAgent, task: Task, n_moves: int) -> None:
        self.name, self._agent, self._n_moves = name_of(agent), agent, n_moves
        self._opener = RandomGameAgent(task)

    def act_batch(self, turns: Sequence[Turn]) -> Sequence[Action]:
        return ask_agents(
            [self._opener if t.number < self._n_moves else self._agent for t in turns], turns
        )


def play_match(
    task: Task,
    agent: GameAgent,
    opponent: GameAgent,
    n_episodes: int,
    *,
    sits_first: bool = False,
    num_envs: int = 1,
    n_workers: int | None = None,
    seed: int | None = None,
) -> Match:
    """Play an agent against an opponent who takes all other seats. Nobody learns.

    Args:
        n_episodes: It is rounded up, so that the agent takes each seat equally often.
        sits_first: Whether the agent always takes the first seat instead.
    """
    n = task.num_agents
    seats = [0] * n_episodes if sits_first else list(range(n)) * math.ceil(n_episodes / n)
    lineups = [[agent if other == seat else opponent for other in range(n)] for seat in seats]
    games = task.run_lineups(lineups, num_envs=num_envs, n_workers=n_workers, seed=seed)
    places = np.arange(len(seats)), seats
    scores, returns = np.array([g.scores for g in games]), np.array([g.returns for g in games])
    own = returns[places].mean()
    others = (returns.sum(axis=1).mean() - own) / max(1, n - 1)
    return Match(float(scores[places].mean()), float(own), float(own - others))


@overload
def compute_winrate_matrix_metagame(
    population: Sequence[AgentLike],
    episodes_per_matchup: int,
    task: Task,
    is_game_symmetrical: bool = ...,
    *,
    confidence: None = ...,
    random_moves: int = ...,
    show_progress: bool = ...,
    num_envs: int = ...,
    n_workers: int | None = ...,
    seed: int | None = ...,
) -> np.ndarray: ...


@overload
def compute_winrate_matrix_metagame(
    population: Sequence[AgentLike],
    episodes_per_matchup: int,
    task: Task,
    is_game_symmetrical: bool = ...,
    *,
    confidence: float,
    random_moves: int = ...,
    show_progress: bool = ...,
    num_envs: int = ...,
    n_workers: int | None = ...,
    seed: int | None = ...,
) -> WinrateIntervals: ...


@explains_keywords
def compute_winrate_matrix_metagame(
    population: Sequence[AgentLike],
    episodes_per_matchup: int,
    task: Task,
    is_game_symmetrical: bool = False,
    *,
    confidence: float | None = None,
    random_moves: int = 0,
    show_progress: bool = False,
    num_envs: int = DEFAULT_NUM_ENVS,
    n_workers: int | None = None,
    seed: int | None = None,
) -> np.ndarray | WinrateIntervals:
    """How often the row's agent beats the column's, a draw counting half. The diagonal is 0.5.

    Args:
        episodes_per_matchup: Rounded up to an even number if the two swap seats.
        is_game_symmetrical: Whether the seats are alike, so that the earlier agent of each pair
            can keep the first. By default the two swap seats, which cancels a seat's advantage.
        confidence: A level such as 0.95. The result is then `(winrates, low, high)`, with Wilson's
            intervals. Draws make these wider than they need to be.
        random_moves: This many of each player's first moves are random. Without them, two
            deterministic agents play the same two games again and again.
    """
    require_two_players(task, "A win-rate matrix")
    agents = as_agents(population, task)
    n_games = check("episodes_per_matchup", episodes_per_matchup, Count)
    keeps_seats = check("is_game_symmetrical", is_game_symmetrical, bool)
    n_games += 0 if keeps_seats else n_games % 2
    if check("random_moves", random_moves, Natural):
        agents = [_AfterRandomOpening(agent, task, random_moves) for agent in agents]
    if not agents:
        raise ConfigError("The population is empty: pass a list of agents.")
    if check("confidence", confidence, Fraction | None) in (0, 1):
        raise ConfigError(f"confidence must lie between 0 and 1, such as 0.95, not {confidence}.")
    rates, seeds = np.full((len(agents), len(agents)), 0.5), seed_source(seed)
    pairs = list(itertools.combinations(range(len(agents)), 2))
    for i, j in _with_progress_bar(pairs) if show_progress else pairs:
        match = play_match(
            task,
            agents[i],
            agents[j],
            n_games,
            sits_first=keeps_seats,
            num_envs=num_envs,
            n_workers=n_workers,
            seed=seeding.draw_seed(seeds),
        )
        rates[i, j], rates[j, i] = match.winrate, 1 - match.winrate
    return rates if confidence is None else _with_intervals(rates, n_games, confidence)


@explains_keywords
def benchmark_agents_on_tasks(
    tasks: Sequence[Task],
    agents: Sequence[AgentLike],
    num_episodes: int,
    *,
    opponent: AgentLike | None = None,
    populate_all_agents: bool = False,
    num_envs: int = DEFAULT_NUM_ENVS,
    n_workers: int | None = None,
    seed: int | None = None,
) -> Benchmark:
    """Play each agent on each task, from every seat, against `opponent` or else a random agent.

    A task for a single agent has no win rate, and gets NaN.

    Args:
        populate_all_agents: Each agent takes every seat at once, and the results are those of the
            first seat.
    """
    takes_all_seats = check("populate_all_agents", populate_all_agents, bool)
    if takes_all_seats and opponent is not None:
        raise ConfigError("populate_all_agents leaves no seat for opponent: give one or the other.")
    if not isinstance(tasks, list | tuple) or not all(isinstance(task, Task) for task in tasks):
        raise ConfigError(f"tasks must be a list of tasks from generate_task, not {tasks!r}.")
    num_episodes, seeds = check("num_episodes", num_episodes, Count), seed_source(seed)
    fields = [(task, as_agents(agents, task)) for task in tasks]  # Fail before any game is played.
    winrates, returns = np.full((2, len(tasks), len(agents)), np.nan)
    for row, (task, seated) in enumerate(fields):
        (rival,) = as_agents([RandomGameAgent(task) if opponent is None else opponent], task)
        # One seed for a task, so that every agent gets the same deals.
        task_seed = seeding.draw_seed(seeds)
        for column, agent in enumerate(seated):
            others = agent if takes_all_seats else rival
            match = play_match(
                task,
                agent,
                others,
                num_episodes,
                sits_first=takes_all_seats,
                num_envs=num_envs,
                n_workers=n_workers,
                seed=task_seed,
            )
            returns[row, column] = match.mean_return
            winrates[row, column] = match.winrate if task.num_agents > 1 else np.nan
    return Benchmark(winrates, returns)


def estimate_agent_strength(
    agent: AgentLike,
    task: Task,
    desired_winrate: float = 0.5,
    *,
    episodes_per_budget: int = 50,
    max_budget: int = 4096,
    num_envs: int = DEFAULT_NUM_ENVS,
    n_workers: int | None = None,
    seed: int | None = None,
    **mcts_settings: Any,
) -> int:
    """The least budget at which `MCTSAgent` holds an agent to `desired_winrate`, within an eighth.

    It doubles the budget and then bisects. It warns if even `max_budget` is too little.
    """
    require_two_players(task, "An estimate of strength")
    (seated,), seeds = as_agents([agent], task), seed_source(seed)
    target = check("desired_winrate", desired_winrate, Fraction)
    n_games = check("episodes_per_budget", episodes_per_budget, Count)
    max_budget = check("max_budget", max_budget, Count)

    def is_enough(budget: int) -> bool:
        rival = MCTSAgent(task, budget=budget, **mcts_settings)
        match = play_match(
            task,
            seated,
            rival,
            n_games,
            num_envs=num_envs,
            n_workers=n_workers,
            seed=seeding.draw_seed(seeds),
        )
        return bool(match.winrate <= target)

    too_little, enough = 0, 1
    while not is_enough(enough):
        if enough == max_budget:
            message = f"{name_of(seated)} is stronger than MCTS with max_budget={max_budget}."
            warnings.warn(message, stacklevel=2)
            return max_budget
        too_little, enough = enough, min(2 * enough, max_budget)
    while enough - too_little > max(1, enough // 8):
        middle = (too_little + enough) // 2
        too_little, enough = (too_little, middle) if is_enough(middle) else (middle, enough)
    return enough


def require_two_players(task: object, purpose: str) -> None:
    if not isinstance(task, Task):
        raise ConfigError(f"{purpose} needs a task from generate_task, not {task!r}.")
    if task.num_agents != 2:
        raise ConfigError(f"{purpose} needs two players, but {task.name} has {task.num_agents}.")


def _with_intervals(rates: np.ndarray, n_games: int, confidence: float) -> WinrateIntervals:
    spread = special.ndtri((1 + confidence) / 2) ** 2 / n_games
    centres = (rates + spread / 2) / (1 + spread)
    radii = np.sqrt(spread * rates * (1 - rates) + spread**2 / 4) / (1 + spread)
    np.fill_diagonal(radii, 0)
    low, high = np.clip(centres - radii, 0, rates), np.clip(centres + radii, rates, 1)
    return WinrateIntervals(rates, low, high)


def _with_progress_bar(pairs: Sequence[tuple[int, int]]) -> Iterable[tuple[int, int]]:
    from rich.console import Console
    from rich.progress import track

    return track(pairs, "Matchups", console=Console(stderr=True))
