import contextlib
import pickle
import random
import sys
import zlib

import numpy as np
import pytest
from typer.testing import CliRunner

import garage_lite
from garage_lite.cli.app import app
from garage_lite.core import ConfigError, GarageLiteError
from garage_lite.multiagent import (
    EnvType,
    GameAgent,
    IllegalMoveError,
    MCTSAgent,
    MixtureAgent,
    NeuralNetAgent,
    RandomGameAgent,
    compute_exploitability,
    generate_task,
    load_agent,
    save_agent,
    train_self_play,
)
from garage_lite.np.policies import CategoricalCNNPolicy, CategoricalMLPPolicy
from tests.experiment.helpers import Crash, crash_at, rows
from tests.multiagent.helpers import SMALL, after, moves_of, random_games, random_network

pyspiel = pytest.importorskip("pyspiel")
their_policy = pytest.importorskip("open_spiel.python.policy")
their_exploitability = pytest.importorskip("open_spiel.python.algorithms.exploitability")
their_aggregator = pytest.importorskip("open_spiel.python.algorithms.policy_aggregator")

TURNS, AT_ONCE = EnvType.MULTIAGENT_SEQUENTIAL_ACTION, EnvType.MULTIAGENT_SIMULTANEOUS_ACTION


def spiel(name, **parameters):
    return generate_task(f"openspiel/{name}", **parameters)


class Tabular(GameAgent):
    """Random odds for each observation, many of them near 0."""

    def __init__(self, seed):
        self.seed = seed

    def odds(self, observation, legal):
        seed = zlib.crc32(np.array(observation, np.float32).tobytes(), self.seed)
        return np.random.default_rng(seed).dirichlet([0.5] * len(legal))

    def action_probabilities(self, turns):
        return [self.odds(turn.observation, turn.legal_actions) for turn in turns]


def as_theirs(rules, odds):
    table = their_policy.TabularPolicy(rules)
    for row, state in zip(table.action_probability_array, table.states, strict=True):
        row[state.legal_actions()] = odds(state.information_state_tensor(), state.legal_actions())
    return table


def tabular(task, seed=1):
    return Tabular(seed), as_theirs(task.env.rules, Tabular(seed).odds)


def network(task):
    policy = random_network(CategoricalMLPPolicy, task.spec, seed=2)

    def odds(observation, legal):
        mask = np.isin(range(task.action_dim), legal).astype(np.int8)
        seen = {"observation": np.array(observation, np.float32), "action_mask": mask}
        return policy.get_action(seen)[1]["prob"][legal]

    return NeuralNetAgent(task, policy), as_theirs(task.env.rules, odds)


def mixture(task):
    ours, theirs = zip(tabular(task), tabular(task, 2), network(task), strict=True)
    weights, seats = [0.5, 0.2, 0.3], range(task.num_agents)
    aggregator = their_aggregator.PolicyAggregator(task.env.rules)
    joined = aggregator.aggregate(seats, [theirs] * len(seats), [weights] * len(seats))
    return MixtureAgent(task, ours, weights), joined


@pytest.mark.parametrize("make", [tabular, network, mixture])
@pytest.mark.parametrize("name", ["kuhn_poker", "leduc_poker"])
def test_exploitability_equals_openspiels(name, make):
    task = spiel(name)
    ours, theirs = make(task)
    expected = their_exploitability.exploitability(task.env.rules, theirs)
    assert compute_exploitability(ours, task).value == pytest.approx(expected, abs=1e-6)
    if name == "kuhn_poker":  # The built-in game has the same observations.
        found = compute_exploitability(ours, generate_task("KuhnPoker-v0"))
        assert found.value == pytest.approx(expected, abs=1e-6)


def test_each_of_three_seats_gains_what_openspiel_says():
    task = spiel("kuhn_poker", players=3)
    ours, theirs = mixture(task)
    expected = their_exploitability.nash_conv(task.env.rules, theirs, False).player_improvements
    assert compute_exploitability(ours, task).gains == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "env_type", "n_seats", "shape"),
    [
        ("connect_four", TURNS, 2, (3, 6, 7)),
        ("leduc_poker(players=3)", TURNS, 3, (47,)),
        ("goofspiel(num_cards=4,imp_info=True)", AT_ONCE, 2, (66,)),
        ("laser_tag(horizon=20)", AT_ONCE, 2, (4, 7, 7)),
        ("pathfinding(horizon=20)", EnvType.SINGLE_AGENT, 1, (5, 3, 7)),
        ("cliff_walking", EnvType.SINGLE_AGENT, 1, (4, 8)),
        ("negotiation", TURNS, 2, (90,)),
    ],
)
def test_a_game_follows_its_seed_and_pays_openspiels_returns(name, env_type, n_seats, shape):
    task = spiel(name)
    assert (task.env_type, task.num_agents, task.observation_dim) == (env_type, n_seats, shape)
    games = random_games(task, 4, seed=1, num_envs=4)
    again = random_games(pickle.loads(pickle.dumps(task)), 4, seed=1)
    assert moves_of(games) == moves_of(again)
    np.testing.assert_equal(*([game[-1].succ_observation for game in g] for g in (games, again)))
    (game,) = random_games(task, 1, seed=2)
    assert game.returns == pytest.approx(task.env.state.returns())


def test_rewards_come_when_they_are_earned_also_in_a_playout():
    game = spiel("repeated_game", stage_game="matrix_rps", num_repetitions=3).env
    assert (game.step((0, 1)), game.step((0, 2)), game.step((1, 1))) == ([-1, 1], [1, -1], [0, 0])
    walker = after(spiel("cliff_walking").env, 1, 1, 1)
    assert walker.playout(random.Random(0), 1) == [-1]


def test_a_copy_goes_its_own_way_and_an_illegal_move_is_refused():
    game = after(generate_task(pyspiel.load_game("tic_tac_toe")).env, 4)
    game.copy().step(0)
    assert (game.state.history(), game.players, 0 in game.legal_actions(1)) == ([4], (1,), True)
    with pytest.raises(IllegalMoveError, match="4 is not a legal move"):
        game.step(4)


def test_an_imagined_game_keeps_the_own_card_and_deals_the_other_anew():
    game, rng = spiel("kuhn_poker").env, np.random.default_rng(0)
    own = game.state.history()[0]
    deals = {tuple(game.imagine(0, rng).state.history()) for _ in range(20)}
    assert deals == {(own, other) for other in range(3) if other != own}


@pytest.mark.parametrize("name", ["tic_tac_toe", "leduc_poker", "goofspiel(num_cards=3)"])
def test_a_search_beats_chance_alike_in_other_processes(name):
    with spiel(name) as task:
        agents = [MCTSAgent(task, budget=40), RandomGameAgent(task)]
        games = task.run_episodes(agents, 16, 16, n_workers=1, seed=1)
        assert np.mean([game.returns[0] for game in games]) > 0.2
        if name == "leduc_poker":  # Starting a process is slow.
            shared = task.run_episodes(agents, 4, 4, n_workers=2, seed=1)
            assert moves_of(shared) == moves_of(games[:4])


@pytest.mark.parametrize(
    ("name", "message"), [("liars_dice", "resample_from_infostate"), ("negotiation", "generator")]
)
def test_a_search_that_would_cheat_is_refused(name, message):
    with pytest.raises(ConfigError, match=message):
        MCTSAgent(spiel(name))


def test_convolutions_read_a_board_and_the_agent_is_saved(tmp_path):
    task = spiel("connect_four", rows=4, columns=5)
    policy = CategoricalCNNPolicy(task.spec, filters=[(2, 3)], strides=1, hidden_sizes=(4,))
    save_agent(NeuralNetAgent(task, policy), tmp_path / "agent.safetensors")
    pair = policy, load_agent(tmp_path / "agent.safetensors")
    first, second = (moves_of(task.run_episodes([agent] * 2, 2, seed=1)) for agent in pair)
    assert first == second


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("kuhn_pocker", {}, "Did you mean 'kuhn_poker'"),
        ("kuhn_poker", {"player": 3}, "Did you mean 'players'"),
        ("kuhn_poker", {"players": "3"}, "players must be of type int"),
        ("kuhn_poker(players=2)", {"players": 3}, "keep one"),
        ("misere", {}, "Missing parameter game"),
        ("negotiation", {"rng_seed": 1}, "from the seed of the games"),
        ("mfg_garnet", {}, "mean-field"),
        ("coin_game", {}, "no tensor"),
    ],
)
def test_a_mistake_is_named(name, parameters, message):
    with pytest.raises(ConfigError, match=message):
        spiel(name, **parameters)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspiel", None)
    with pytest.raises(GarageLiteError, match=r"^[^\n]*pip install.*\[openspiel\][^\n]*$"):
        spiel("kuhn_poker")


def test_commands_take_a_runs_game_with_its_parameters(tmp_path, monkeypatch):
    def command(line, typed=None):
        return CliRunner().invoke(app, line.split(), input=typed, catch_exceptions=False).stdout

    monkeypatch.chdir(tmp_path)
    (tmp_path / "run").mkdir()
    save_agent(RandomGameAgent(), "run/agent.safetensors")
    (tmp_path / "run/config.json").write_text('{"game": "openspiel/kuhn_poker(players=2)"}')
    assert "exactly 0.458333" in command("exploit run")
    assert "0 is Pass, 1 is Bet" in command("versus run", "1\n")
    (tmp_path / "run/config.json").write_text('{"game": "openspiel/efg_game(filename=/a/b)"}')
    with pytest.raises(GarageLiteError, match="--allow-pickle"):
        command("exploit run")


@pytest.mark.torch
@pytest.mark.parametrize(("algo", "name"), [("ppo", "leduc_poker"), ("exit", "pig(winscore=6)")])
def test_self_play_resumes_exactly(tmp_path, algo, name):
    config = {**SMALL[algo], "batch_size": 64, "n_envs": 4, "snapshot_gap": 2, "eval_episodes": 2}
    options = {"steps": 256, "seed": 1, "config": config, "console": False}
    train_self_play(f"openspiel/{name}", algo, out=tmp_path / "whole", **options)
    with contextlib.suppress(Crash):
        options["callbacks"] = [crash_at(3)]
        train_self_play(f"openspiel/{name}", algo, out=tmp_path / "cut", **options)
    garage_lite.resume(tmp_path / "cut", console=False)
    whole, cut = ([{**r, "TotalTime": 0} for r in rows(tmp_path / f)] for f in ("whole", "cut"))
    assert whole == cut
