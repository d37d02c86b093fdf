"""A round-robin tournament, whose results are written to files."""

import csv
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from garage_lite.core import ConfigError, StorageError, cells
from garage_lite.core.atomic import replacing
from garage_lite.experiment.files.run_folder import fresh_folder
from garage_lite.multiagent.agents.agent import GameAgent, name_of
from garage_lite.multiagent.ranking.elo import compute_elo_ratings
from garage_lite.multiagent.ranking.matches import compute_winrate_matrix_metagame
from garage_lite.multiagent.ranking.nash import compute_nash_averaging
from garage_lite.multiagent.ranking.plot import plot_winrate_matrix
from garage_lite.multiagent.task import Task

_FILES = ("winrates.csv", "intervals.csv", "ratings.csv", "heatmap.png")


class Standing(NamedTuple):
    """A row of ratings.csv. `nash_rating` is the win rate against the equilibrium, less a half."""

    agent: str
    nash_rating: float
    nash_probability: float
    elo: float
    mean_winrate: float


def hold_tournament(
    task: Task,
    agents: Sequence[GameAgent],
    n_episodes: int,
    out: Path | None,
    *,
    random_moves: int = 0,
    show_progress: bool = False,
    n_workers: int | None = None,
    seed: int | None = None,
) -> tuple[list[Standing], Path]:
    """The standings, best first, and the folder that the files went to."""
    if len(agents) < 2:
        raise ConfigError(
            "A tournament needs two agents or more. To rank every archived agent of a run, pass "
            "RUN/population."
        )
    if out is not None:
        _make_output_folder(out)
    rates, low, high = compute_winrate_matrix_metagame(
        agents,
        n_episodes,
        task,
        confidence=0.95,
        random_moves=random_moves,
        show_progress=show_progress,
        n_workers=n_workers,
        seed=seed,
    )
    names, n = _distinct([name_of(agent) for agent in agents]), len(agents)
    folder = out or fresh_folder(Path("runs", "tournament"))
    matrix_file, intervals_file, ratings_file, picture_file = (folder / name for name in _FILES)
    _write(matrix_file, ["agent", *names], ([names[i], *rates[i]] for i in range(n)))
    pairs = itertools.permutations(range(n), 2)
    rows = ([names[i], names[j], rates[i, j], low[i, j], high[i, j]] for i, j in pairs)
    _write(intervals_file, ["agent", "opponent", "winrate", "low", "high"], rows)
    equilibrium, ratings = compute_nash_averaging(rates)
    elo = compute_elo_ratings(rates, episodes_per_matchup=n_episodes)
    mean_rates = (rates.sum(axis=1) - 0.5) / (n - 1)
    columns = np.round([ratings, equilibrium, elo, mean_rates], 6) + 0.0  # Turns -0.0 into 0.0.
    standings = [Standing(name, *row) for name, row in zip(names, columns.T.tolist(), strict=True)]
    standings.sort(key=lambda row: (-row.nash_rating, -row.elo))
    _write(ratings_file, Standing._fields, standings)
    plot_winrate_matrix(rates, names, path=picture_file)
    return standings, folder


def _make_output_folder(folder: Path) -> None:
    for name in _FILES:
        if (folder / name).exists():
            raise StorageError(f"{folder} holds a tournament's {name} already: choose another.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StorageError(f"Cannot make the folder {folder}: {error}.") from None


def _distinct(names: Sequence[str]) -> list[str]:
    """The names, with a number added to each repeat, as in "ppo (2)"."""
    distinct: list[str] = []
    for name in names:
        numbered = (f"{name} ({number})" for number in itertools.count(2))
        free = (each for each in numbered if each not in names and each not in distinct)
        distinct.append(next(free) if name in distinct else name)
    return distinct


def _write(path: Path, header: Sequence[str], rows: Iterable[Sequence[str | float]]) -> None:
    table = [
        [cells.escape(x) if isinstance(x, str) else f"{x:.6g}" for x in row]
        for row in (header, *rows)
    ]
    try:
        with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(table)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error}.") from error
