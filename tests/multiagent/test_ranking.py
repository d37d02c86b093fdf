import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import optimize, special, stats

from garage_lite.core import ConfigError
from garage_lite.multiagent import (
    DeterministicAgent,
    GameAgent,
    MCTSAgent,
    RandomGameAgent,
    benchmark_agents_on_tasks,
    compute_elo_ratings,
    compute_nash_averaging,
    compute_winrate_matrix_metagame,
    estimate_agent_strength,
    generate_task,
    load_population_from_path,
    plot_winrate_matrix,
    save_agent,
)
from tests.multiagent.helpers import Guess, Recorder

C = np.array([[0, 1, -1], [-1, 0, 1], [1, -1, 0]])
T = np.array([[0, 1, 2], [-1, 0, 1], [-2, -1, 0]])
WIN_RATES = [[0.5, 0.9, 0.3], [0.1, 0.5, 0.6], [0.7, 0.4, 0.5]]


@pytest.mark.parametrize("scale", [1, 1e-9, 1e9])
@pytest.mark.parametrize(
    ("matrix", "equilibrium", "ratings"),
    [
        (4.6 * C[np.ix_([0, 1, 2, 2], [0, 1, 2, 2])], [1 / 3, 1 / 3, 1 / 6, 1 / 6], [0] * 4),
        (C + 0.25 * T, [5 / 12, 1 / 6, 5 / 12], [0] * 3),
        (C + 0.5 * T, [1 / 2, 0, 1 / 2], [0] * 3),
        (C + 0.75 * T, [1, 0, 0], [0, -1.75, -0.5]),
        (np.zeros((5, 5)), [0.2] * 5, [0] * 5),
        (np.zeros((1, 1)), [1], [0]),
        # The first two tie, but the third punishes more than a quarter on the second.
        (np.array([[0, 0, 1], [0, 0, -3], [-1, 3, 0]]), [3 / 4, 1 / 4, 0], [0] * 3),
    ],
)
def test_nash_averaging_gives_its_known_answers(matrix, equilibrium, ratings, scale):
    found, found_ratings = compute_nash_averaging(scale * matrix)
    assert found == pytest.approx(equilibrium, abs=1e-7)
    assert found_ratings / scale == pytest.approx(ratings, abs=1e-7)


def test_nash_averaging_takes_win_rates_or_their_log_odds():
    equilibrium, ratings = compute_nash_averaging(WIN_RATES, perform_logodds_transformation=True)
    assert equilibrium == pytest.approx([0.1175, 0.2456, 0.6369], abs=1e-4)
    assert ratings == pytest.approx([0] * 3, abs=1e-9)
    assert compute_nash_averaging(WIN_RATES)[0] == pytest.approx([1 / 7, 2 / 7, 4 / 7])


def test_nash_averaging_is_sound_at_win_rates_of_0_and_1():
    assert compute_nash_averaging((C + 1) / 2, True)[0] == pytest.approx([1 / 3] * 3)
    equilibrium, ratings = compute_nash_averaging([[0.5, 1, 0.9], [0, 0.5, 1], [0.1, 0, 0.5]], True)
    assert equilibrium.tolist() == [1, 0, 0]
    assert -np.inf < ratings[1] < ratings[2] < ratings[0] == 0


@pytest.mark.parametrize("kind", ["normal", "certain", "copies", "near-copies", "rounded mixtures"])
def test_no_rating_of_a_random_matrix_exceeds_a_millionth(kind):
    rng = np.random.default_rng(0)
    for seed in range(15):
        upper = np.triu(rng.normal(size=(50, 50)), 1)
        matrix = upper - upper.T
        if kind == "certain":
            matrix = (np.sign(matrix.round()) + 1) / 2
        if kind.endswith("copies"):
            noise = matrix * 10.0 ** -(5 + seed % 7) if kind == "near-copies" else 0
            matrix = matrix[np.ix_(*[rng.integers(20, size=50)] * 2)] + noise
        if kind == "rounded mixtures":
            mixtures = np.random.default_rng(seed).dirichlet([1] * 3, 20)
            matrix = (mixtures @ C @ mixtures.T).astype("f4")
        equilibrium, ratings = compute_nash_averaging(matrix, kind == "certain")
        assert (equilibrium.min() >= 0, equilibrium.sum()) == (True, pytest.approx(1))
        assert abs(ratings.max()) < 1e-6


@given(st.integers(0, 10**6), st.integers(2, 12))
def test_no_equilibrium_of_a_matrix_full_of_ties_has_more_entropy(seed, size):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(-2, 3, (size, size)) * (rng.random((size, size)) < 0.3), 1)
    matrix = upper - upper.T
    equilibrium, ratings = compute_nash_averaging(matrix)
    # Entropy is concave, so it is highest where no equilibrium lies uphill.
    slopes = np.log(np.maximum(equilibrium, 1e-300))
    steepest = optimize.linprog(slopes, matrix, np.zeros(size), np.ones((1, size)), [1])
    assert ratings.max() < 1e-9
    assert steepest.fun == pytest.approx(slopes @ equilibrium, abs=1e-5)


@pytest.mark.parametrize(
    ("matrix", "log_odds", "message"),
    [
        ([[0, 1, 2]], False, "square"),
        ([[0, 1], [1]], False, "square"),
        ([[0, np.nan], [1, 0]], False, r"nan at \[0, 1\]"),
        ([[0, 2], [1, 0]], False, "antisymmetric or hold win rates"),
        (C, True, r"\[0, 1\] is 1 and \[1, 0\] is -1"),
    ],
)
def test_a_bad_matrix_is_named(matrix, log_odds, message):
    with pytest.raises(ConfigError, match=message):
        compute_nash_averaging(matrix, log_odds)


def test_elo_recovers_the_ratings_behind_a_matrix_and_stays_finite():
    ratings = np.array([700.0, 900, 1400])
    rates = special.expit((ratings[:, None] - ratings) * np.log(10) / 400)
    assert compute_elo_ratings(rates) == pytest.approx(ratings, abs=1e-3)
    found = compute_elo_ratings([[0.5, 1], [0, 0.5]], episodes_per_matchup=50, mean=0)
    assert found == pytest.approx([200 * np.log10(99), -200 * np.log10(99)])


def test_the_win_rate_matrix_counts_a_draw_as_half(capsys):
    task = generate_task("RockPaperScissors-v0")
    population = [DeterministicAgent(task, move) for move in (0, 1, 2, 0)]
    rates = compute_winrate_matrix_metagame(population, 3, task, show_progress=True)
    expected = [[0.5, 0, 1, 0.5], [1, 0.5, 0, 1], [0, 1, 0.5, 0], [0.5, 0, 1, 0.5]]
    assert rates.tolist() == expected
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("n_games", [1, 5, 6])
def test_seats_are_swapped_so_that_moving_first_is_no_advantage(n_games):
    task, population = generate_task("TicTacToe-v0"), [Recorder(), Recorder()]
    assert task.run_episode(population).winner == 0
    assert compute_winrate_matrix_metagame(population, n_games, task)[0, 1] == 0.5
    assert not population[0].transitions


def test_random_opening_moves_come_before_the_agents_own():
    task = generate_task("RockPaperScissors-v0", rounds=2)
    population = [DeterministicAgent(task, 1), DeterministicAgent(task, 0)]
    rates = compute_winrate_matrix_metagame(population, 600, task, random_moves=1)
    assert rates[0, 1] == pytest.approx(2 / 3 + 1 / 6, abs=0.03)


def test_confidence_intervals_are_wilsons():
    task = generate_task("KuhnPoker-v0")
    population = [DeterministicAgent(task, 1), DeterministicAgent(task, 0), RandomGameAgent(task)]
    rates, low, high = compute_winrate_matrix_metagame(population, 40, task, confidence=0.9)
    for pair in [(0, 1), (1, 0), (0, 2)]:
        interval = stats.binomtest(round(40 * rates[pair]), 40).proportion_ci(0.9, "wilson")
        assert (low[pair], high[pair]) == pytest.approx(interval)


def test_a_benchmark_has_a_row_for_each_task_and_a_column_for_each_agent():
    tasks = [generate_task("RockPaperScissors-v0", rounds=4), generate_task(Guess)]
    agents = [DeterministicAgent(action=2), DeterministicAgent(actions=[2, 1, 1, 1])]
    found = benchmark_agents_on_tasks(tasks, agents, 4, opponent=DeterministicAgent(action=0))
    np.testing.assert_equal(found.winrates, [[0, 1], [np.nan, np.nan]])
    assert found.mean_returns.tolist() == [[-4, 2], [0.5, 0.5]]


def test_an_agents_strength_is_the_budget_that_matches_it():
    task = generate_task("Connect4-v0")
    options = {"episodes_per_budget": 30, "n_workers": 1}
    assert estimate_agent_strength(RandomGameAgent(task), task, **options) <= 4
    assert 10 <= estimate_agent_strength(MCTSAgent(task, budget=20), task, **options) <= 40
    with pytest.warns(UserWarning, match="stronger than MCTS with max_budget=3"):
        assert estimate_agent_strength(MCTSAgent(budget=20), task, max_budget=3, **options) == 3
    with pytest.raises(ConfigError, match="needs two players"):
        estimate_agent_strength(RandomGameAgent(), generate_task(Guess))


def test_the_heat_map_shows_rows_against_columns(tmp_path):
    ax = plot_winrate_matrix(WIN_RATES, ["a", "b", "c"], path=tmp_path / "map.png")
    assert ax.images[0].get_array().tolist() == WIN_RATES
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 0] == "0.90"
    assert [label.get_text() for label in ax.get_yticklabels()] == ["a", "b", "c"]
    with Image.open(tmp_path / "map.png") as image:
        assert image.format == "PNG"


def test_seats_are_swapped_unless_the_game_is_called_symmetrical():
    task = generate_task("Connect4-v0")
    stackers = [DeterministicAgent(task, column) for column in (0, 1)]  # The first mover wins.
    swapped = compute_winrate_matrix_metagame(stackers, 3, task, is_game_symmetrical=False)
    np.testing.assert_array_equal(swapped, np.full((2, 2), 0.5))
    kept = compute_winrate_matrix_metagame(stackers, 3, task, True)
    np.testing.assert_array_equal(kept, [[0.5, 1], [0, 0.5]])


def test_an_agent_in_every_seat_is_scored_by_the_first():
    class Leftmost(GameAgent):
        def act(self, observation, legal_actions):
            return min(legal_actions)

    tasks = [generate_task("TicTacToe-v0"), generate_task("RockPaperScissors-v0")]
    result = benchmark_agents_on_tasks(tasks, [Leftmost(None)], 3, populate_all_agents=True)
    np.testing.assert_array_equal(result, [[[1], [0.5]], [[1], [0]]])
    with pytest.raises(ConfigError, match="no seat for opponent"):
        benchmark_agents_on_tasks(tasks, [], 1, opponent=Leftmost(None), populate_all_agents=True)


def test_a_population_loads_in_the_order_of_a_key_over_its_paths(tmp_path):
    task = generate_task("RockPaperScissors-v0")
    for name in ("a_30", "b_4", "c_100"):
        save_agent(RandomGameAgent(task, name=name), tmp_path / f"{name}.safetensors")

    def episodes(path):
        assert os.path.isabs(path)
        return int(path.split("_")[-1].split(".")[0])

    population = load_population_from_path(tmp_path, sort_fn=episodes)
    assert [agent.name for agent in population] == ["b_4", "a_30", "c_100"]
    with pytest.raises(ConfigError, match="sort_fn must be a function"):
        load_population_from_path(tmp_path, sort_fn="name")
