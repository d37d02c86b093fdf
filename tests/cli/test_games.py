import csv
import json

import pytest
from typer.testing import CliRunner

from garage_lite.cli.app import app
from garage_lite.core import GarageLiteError
from garage_lite.multiagent import MCTSAgent, save_agent


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, typed=None):
        result = CliRunner().invoke(app, line.split(), input=typed, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def table(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_selfplay_then_a_tournament_and_a_game_find_the_runs_game(command, tmp_path, backend_name):
    (tmp_path / "rps.toml").write_text(
        'game = "RockPaperScissors-v0"\nscheme = "Delta Uniform"\ndelta = 0.5\nsteps = "1k"\n'
        "frame-stack = 2\nbatch_size = 64\ncompile = false\n[env_kwargs]\nrounds = 2"
    )
    flags = f"--backend {backend_name} --steps 128 --out a --set update_epochs=1"
    assert "Finished 128 steps" in command(f"selfplay --config rps.toml {flags}")
    config = json.loads((tmp_path / "a/config.json").read_text())
    assert (config["scheme"], config["delta"], config["update_epochs"]) == ("delta-uniform", 0.5, 1)
    assert "Finished 192 steps" in command("resume a --steps 192")
    command("tournament a/population a --episodes 2")
    names = [row["agent"] for row in table(tmp_path / "runs/tournament/winrates.csv")]
    assert names == ["ppo-0", "ppo-1", "ppo-2", "ppo-3", "a"]
    assert "Round 2 of 2: rock against" in command("versus a", "1\n0\n")
    with pytest.raises(GarageLiteError, match=r"garage-lite tournament .*\ba random"):
        command("eval a")


def test_a_tournament_writes_the_matrix_the_ratings_and_a_heat_map(command, tmp_path):
    line = "tournament always:0 always:1 always:2 always:0 --game RockPaperScissors-v0 --out t"
    assert "always:0 (2)" in command(f"{line} --episodes 10 --set env_kwargs={{'rounds':1}}")
    assert list(table(tmp_path / "t/winrates.csv")[1].values()) == [
        "always:1",
        "1",
        "0.5",
        "0",
        "1",
    ]
    ratings = {row["agent"]: row for row in table(tmp_path / "t/ratings.csv")}
    shares = [float(ratings[name]["nash_probability"]) for name in sorted(ratings)]
    assert shares == pytest.approx([1 / 6, 1 / 6, 1 / 3, 1 / 3], abs=1e-5)
    assert float(ratings["always:1"]["elo"]) > 1000 > float(ratings["always:2"]["elo"])
    assert float(table(tmp_path / "t/intervals.csv")[0]["high"]) == pytest.approx(0.2775, abs=1e-4)
    assert (tmp_path / "t/heatmap.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(GarageLiteError, match="already"):
        command(line)


def test_a_stored_agent_that_searches_takes_another_budget(command, tmp_path):
    save_agent(MCTSAgent(budget=1, name="ace"), tmp_path / "ace.safetensors")
    output = command(
        "tournament ace.safetensors ace.safetensors:60 --game Connect4-v0 --episodes 6"
    )
    assert output.splitlines()[1].split()[::4] == ["ace:60", "1.000"]


def test_a_person_plays_in_the_terminal_and_sees_only_their_own_card(command):
    output = command("versus always:0 --game Connect4-v0", "3\n9\n3\n3\n3\n")
    assert "'9' is not a legal move" in output
    assert output.endswith("O . . X . . .\n0 1 2 3 4 5 6\nYou win. Your return is 1.\n")
    output = command("versus always:1 --game KuhnPoker-v0 --seat 1", "0\n")
    assert "Player 0 holds" not in output
    assert output.endswith("You lose. Your return is -1.\n")


def test_exploit_gives_each_seats_gain_and_says_that_it_is_exact(command):
    assert command("exploit random --game KuhnPoker-v0").splitlines() == [
        "Seat  Its return  Best response        Gain",
        "   0    0.125000       0.500000    0.375000",
        "   1   -0.125000       0.416667    0.541667",
        "The exploitability, which is the mean gain, is exactly 0.458333.",
    ]


@pytest.mark.torch
def test_exploit_trains_a_response_to_a_search_and_calls_it_a_bound(command, tmp_path):
    (tmp_path / "small.toml").write_text("batch_size = 32\ncompile = false")
    flags = "--steps 64 --episodes 8 --config small.toml"
    output = command(f"exploit mcts:2 --game KuhnPoker-v0 {flags}")
    assert "mcts:2 gives no action_probabilities" in output
    assert "standard error" in output
    assert "lower bound" in output
    assert [path.name for path in tmp_path.iterdir()] == ["small.toml"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("tournament random mcts:5", "--game Connect4-v0"),
        ("tournament random --game TicTacToe-v0", "two agents or more"),
        ("tournament random nowhere --game TicTacToe-v0", "Unknown agent 'nowhere'"),
        ("tournament random always:0 --game TicTacToe-v0", "always:0 .* chose the illegal move"),
        ("versus random --game TicTacToe-v0 --seat 2", "seats 0 to 1"),
        ("versus random --game TicTacToe-v0 --set frames=2", "Did you mean 'frame_stack'"),
        ("exploit random --game Connect4-v0 --exact", "too large"),
        ("selfplay", "Name a game"),
    ],
)
def test_a_mistake_is_named(command, line, message):
    with pytest.raises(GarageLiteError, match=message):
        command(line)
