import collections
import contextlib
import itertools
import json

import numpy as np
import pytest

import garage_lite
from benchmarks.game_oracles import PerfectTicTacToe
from garage_lite.core import ConfigError, StorageError, set_seed
from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.multiagent import (
    PSRO,
    DeltaLimitUniformSelfPlay,
    DeltaUniformSelfPlay,
    DeterministicAgent,
    FixedOpponent,
    GameAgent,
    NaiveSelfPlay,
    RandomGameAgent,
    RockPaperScissors,
    SelfPlay,
    compute_exploitability,
    generate_task,
    load_agent,
    load_population_from_path,
    train_self_play,
)
from garage_lite.np.policies import CategoricalMLPPolicy
from tests.experiment.helpers import Crash, crash_at, rows
from tests.multiagent.helpers import SMALL, Recorder


class Counterer(GameAgent):
    """Rock-paper-scissors' exact best response to the moves that it has met since its restart."""

    def __init__(self):
        self.restart()

    def restart(self):
        self.met = np.zeros(3)

    def act(self, observation, legal_actions):
        return int(np.argmax(np.roll(self.met, 1) - np.roll(self.met, -1)))

    def action_probabilities(self, turns):
        return [np.eye(3)[self.act(None, None)]] * len(turns)

    def learn(self, transition):
        self.met += transition.succ_observation[3:6]


def run(algo, folder=None, n_epochs=4, **options):
    context = ExperimentContext(folder, snapshot_gap=2)
    runner = LocalRunner(context, console=False, **options)
    runner.setup(algo, algo.task, n_envs=4)
    runner.train(n_epochs, 40)
    return runner


def one_round():
    return generate_task("RockPaperScissors-v0", rounds=1)


def log_of(folder):
    return [{**row, "TotalTime": None} for row in rows(folder)]


@pytest.mark.parametrize(
    ("scheme", "weights"),
    [
        (NaiveSelfPlay(), [0, 0, 0, 0, 1]),
        (DeltaUniformSelfPlay(), [1, 1, 1, 1, 1]),
        (DeltaUniformSelfPlay(0.5), [0, 0, 1, 1, 1]),
        (DeltaUniformSelfPlay(1), [0, 0, 0, 0, 1]),
        (DeltaLimitUniformSelfPlay(0.25), [0, 1 / 16, 1 / 9, 1 / 4, 1]),
    ],
)
def test_a_scheme_draws_opponents_by_its_weights(scheme, weights):
    counts = collections.Counter(scheme.draw("me", "abcd", 5000, np.random.default_rng(0)))
    shares = [counts[agent] / 5000 for agent in (*"abcd", "me")]
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.02)


def test_only_the_limit_scheme_meets_every_agent_about_equally_often_in_all():
    def first_over_middle(scheme):
        each = [scheme.weights(n) / scheme.weights(n).sum() for n in range(50, 400)]
        totals = [sum(chances[i] for chances in each if len(chances) > i) for i in (50, 200)]
        return totals[0] / totals[1]

    assert first_over_middle(DeltaLimitUniformSelfPlay()) == pytest.approx(1, abs=0.02)
    assert first_over_middle(DeltaUniformSelfPlay()) > 2


def test_against_a_fixed_opponent_it_takes_both_seats_and_learns_alone(tmp_path):
    task, agent, opponent = generate_task("TicTacToe-v0"), Recorder(), Recorder()
    runner = run(SelfPlay(task, agent, FixedOpponent(opponent), eval_episodes=2), tmp_path)
    assert [move.reward for move in agent.transitions if move.done] == [1, -1] * 12
    assert (opponent.transitions, runner.total_env_steps) == ([], 24 * 7)
    last = rows(tmp_path)[-1]
    assert (last["WinRate"], last["Population"]) == ("0.5", "5")
    assert 0 <= float(last["Evaluation/WinRate"]) <= 1


def test_the_archive_holds_the_agent_as_it_was_each_time(tmp_path):
    run(SelfPlay(one_round(), Recorder("Me"), archive_gap=2), tmp_path, n_epochs=5)
    population = load_population_from_path(tmp_path, allow_pickle=True)
    found = [(agent.name, len(agent.transitions)) for agent in population]
    assert found == [("Me-0", 0), ("Me-1", 160), ("Me-2", 320), ("Me-3", 400)]


def test_a_run_that_is_stopped_keeps_its_last_agent(tmp_path):
    run(SelfPlay(one_round(), Recorder(), archive_gap=3), tmp_path, callbacks=[LocalRunner.stop])
    assert len(load_agent(tmp_path, allow_pickle=True).transitions) == 80


def test_psro_with_exact_responses_finds_paper_then_scissors_then_the_equilibrium():
    task, scheme = one_round(), PSRO(episodes_per_matchup=2)
    algo = SelfPlay(
        task, Counterer(), scheme, population=[DeterministicAgent(task, 0)], archive_gap=1
    )
    run(algo, n_epochs=2)
    assert scheme.payoffs.tolist() == [[0, -1, 1], [1, 0, -1], [-1, 1, 0]]
    assert compute_exploitability(algo.result, task, exact=True).value == pytest.approx(0)


def test_psro_works_out_the_payoffs_that_it_can_and_logs_the_exploitability(tmp_path):
    task, scheme = generate_task("KuhnPoker-v0"), PSRO(episodes_per_matchup="auto")
    start = ["always:0", "always:1", "random"]
    run(SelfPlay(task, RandomGameAgent(task), scheme, population=start), tmp_path, n_epochs=1)
    # Always-bet takes the ante whenever the other folds, and showdowns are even.
    expected = [[0, -1, -0.5], [1, 0, 0.375], [0.5, -0.375, 0]]
    np.testing.assert_allclose(scheme.payoffs[:3, :3], expected, atol=1e-12)
    assert float(rows(tmp_path)[0]["Exploitability"]) == pytest.approx(1 / 3)

    scheme = PSRO(episodes_per_matchup="auto")  # A recorder always passes, but does not say so.
    run(SelfPlay(task, Recorder(), scheme, population=["always:1"]), n_epochs=1)
    assert scheme.payoffs.tolist() == [[0, 1], [-1, 0]]


def test_psro_names_the_word_that_it_takes():
    with pytest.raises(ConfigError, match='unless it is "auto"'):
        PSRO(episodes_per_matchup="exact")


def test_players_who_win_together_are_told_of_teams():
    class Allied(RockPaperScissors):
        def step(self, action):
            return [super().step(action)[0]] * 2

    task = generate_task(Allied, rounds=1)
    runner = LocalRunner(console=False)
    runner.setup(SelfPlay(task, RandomGameAgent(task)), task)
    with pytest.warns(UserWarning, match="ippo, mappo or maddpg"):
        runner.train(1, 32)


def test_epochs_without_a_game_add_nothing_to_the_archive():
    task = generate_task("RockPaperScissors-v0", rounds=20)  # Four games fill two epochs.
    algo = SelfPlay(task, Recorder(), PSRO(episodes_per_matchup=2), archive_gap=1)
    run(algo)
    assert [len(agent.transitions) for agent in algo.archive] == [0, 80, 160]


def kuhn_psro(out, steps, **settings):
    config = {**SMALL["ppo"], "n_envs": 4, "eval_episodes": 0, "episodes_per_matchup": 2}
    options = {"steps": steps, "seed": 1, "out": out, "console": False}
    train_self_play("KuhnPoker-v0", "ppo", "psro", config=config | settings, **options)
    log = [(int(row["Population"]), float(row["GradientSteps"])) for row in rows(out)]
    return [steps for (old, _), (new, steps) in itertools.pairwise([(1, 0), *log]) if new > old]


@pytest.mark.torch
def test_psro_archives_only_agents_that_have_trained(tmp_path):
    steps_of_archived = kuhn_psro(tmp_path / "short gap", 512, archive_gap=1)
    assert len(steps_of_archived) > 1 < min(steps_of_archived)
    by_default = kuhn_psro(tmp_path / "default gap", 1024)
    assert len(by_default) == 2
    assert min(by_default) >= 3 * 2  # Three updates of two minibatches.
    with pytest.warns(UserWarning, match="before the learner's first update"):
        assert kuhn_psro(tmp_path / "too short", 64) == []


def test_psro_with_ppo_gets_from_always_rock_to_an_equilibrium(tmp_path, backend_name):
    config = {"population": "always:0", "env_kwargs": {"rounds": 1}, "eval_episodes": 0}
    config |= {"batch_size": 128, "archive_gap": 8, "hidden_sizes": (8,), "lr": 0.03}
    options = {"backend": backend_name, "seed": 1, "out": tmp_path, "console": False}
    train_self_play("RockPaperScissors-v0", "ppo", "psro", steps=4096, config=config, **options)
    figures = [float(row["Exploitability"]) for row in rows(tmp_path) if row["Exploitability"]]
    assert figures[0] > 0.9
    assert figures[-1] < 0.05
    assert compute_exploitability(tmp_path, one_round()).value == pytest.approx(figures[-1])


@pytest.mark.torch
def test_psros_preset_gives_way_to_the_user(tmp_path):
    options = {"steps": 128, "out": tmp_path, "console": False}
    config = {"reward_scale": 0.1, "batch_size": 128, "compile": False}
    with pytest.warns(UserWarning, match="first update"):
        algo = train_self_play("KuhnPoker-v0", "dqn", "PSRO", config=config, **options).algo
    assert (algo.scheme.episodes_per_matchup, algo.archive_gap) == ("auto", 8)
    assert (algo.agent.hparams["discount"], algo.agent.hparams["reward_scale"]) == (1, 0.1)


@pytest.mark.torch
def test_expert_iteration_learns_not_to_lose_at_tic_tac_toe(tmp_path):
    """A short run. The benchmark's whole one never loses."""
    config = {"budget": 25, "eval_episodes": 0, "n_envs": 64}
    options = {"steps": 6000, "seed": 1, "out": tmp_path, "console": False}
    task = train_self_play("TicTacToe-v0", "exit", config=config, **options).algo.task
    untrained, *_, trained = load_population_from_path(tmp_path)
    losses = [
        sum(game.winner == 0 for game in task.run_episodes([PerfectTicTacToe(), agent], 100, 100))
        for agent in (untrained, trained)
    ]
    assert losses[1] <= 15 < 40 <= losses[0]


def short_run(out, algo, scheme, backend, callbacks=()):
    config = {**SMALL[algo], "batch_size": 64, "n_envs": 4, "archive_gap": 1, "snapshot_gap": 2}
    config |= {"eval_episodes": 2, "steps": 256}
    if scheme == "psro":
        config |= {"episodes_per_matchup": 4, "archive_gap": 6, "steps": 768}
    options = {"backend": backend, "seed": 1, "out": out, "config": config, "console": False}
    return train_self_play("TicTacToe-v0", algo, scheme, callbacks=callbacks, **options)


@pytest.mark.parametrize(
    ("algo", "scheme", "saved_epoch"),
    [
        ("ppo", "psro", 4),  # Inside the first response.
        ("ppo", "psro", 6),  # Just before the restart.
        ("ppo", "delta-uniform", 2),
        ("dqn", "delta-uniform", 2),
        ("exit", "delta-limit-uniform", 2),
    ],
)
def test_a_run_resumes_exactly_with_its_archive(tmp_path, algo, scheme, saved_epoch, backend_name):
    whole, cut = tmp_path / "whole", tmp_path / "cut"
    short_run(whole, algo, scheme, backend_name)
    with contextlib.suppress(Crash):
        short_run(cut, algo, scheme, backend_name, [crash_at(saved_epoch + 1)])
    assert float(rows(cut)[saved_epoch - 1]["GradientSteps"]) > 0
    set_seed(99)
    garage_lite.resume(cut, console=False)
    assert log_of(cut) == log_of(whole)
    populations = [
        [agent.policy.get_param_values() for agent in load_population_from_path(folder)]
        for folder in (whole, cut)
    ]
    np.testing.assert_equal(*populations)
    assert (populations[0][0] != populations[0][-1]).any()


@pytest.mark.both
@pytest.mark.parametrize("algo", SMALL)
def test_a_run_goes_on_on_the_other_back_end(tmp_path, algo):
    whole = short_run(tmp_path / "whole", algo, "naive", "torch")
    with contextlib.suppress(Crash):
        short_run(tmp_path / "cut", algo, "naive", "torch", [crash_at(3)])
    moved = garage_lite.resume(tmp_path / "cut", backend="tf", console=False)
    assert moved.policy.backend_name == "tf"
    weights = moved.policy.get_param_values()
    assert weights == pytest.approx(whole.policy.get_param_values(), abs=1e-4)


def test_a_users_agent_resumes_in_a_new_folder_which_gets_the_archive(tmp_path):
    def algo():
        set_seed(1)
        return SelfPlay(one_round(), Counterer(), DeltaUniformSelfPlay())

    whole = run(algo(), tmp_path / "whole")
    with contextlib.suppress(Crash):
        run(algo(), tmp_path / "cut", callbacks=[crash_at(4)])
    runner = LocalRunner(tmp_path / "new", console=False)
    runner.restore(tmp_path / "cut")
    runner.resume()
    assert runner.algo.agent.met.tolist() == whole.algo.agent.met.tolist()
    assert len(load_population_from_path(tmp_path / "new", allow_pickle=True)) == 5
    (tmp_path / "cut/population/agent_0001.safetensors").unlink()
    with pytest.raises(StorageError, match=r"needs its archived agent .*agent_0001"):
        garage_lite.resume(tmp_path / "cut", console=False)


def test_a_fixed_opponents_weights_are_in_the_snapshot(tmp_path):
    task = one_round()
    policy = CategoricalMLPPolicy(task.spec)
    run(SelfPlay(task, Counterer(), FixedOpponent(policy)), tmp_path)
    (opponent,) = garage_lite.resume(tmp_path, steps=200, console=False).algo.scheme.opponent
    assert (opponent.policy.get_param_values() == policy.get_param_values()).all()


def test_a_run_goes_on_while_its_archive_cannot_be_written(tmp_path):
    (tmp_path / "population").touch()

    def mend(runner):
        if runner.epoch == 3:
            (tmp_path / "population").unlink()

    with pytest.warns(UserWarning, match="goes on in memory"):
        run(SelfPlay(one_round(), Counterer(), DeltaUniformSelfPlay()), tmp_path, callbacks=[mend])
    assert len(load_population_from_path(tmp_path, allow_pickle=True)) == 5


@pytest.mark.torch
@pytest.mark.parametrize("algo", SMALL)
def test_a_runs_config_repeats_it(tmp_path, algo):
    short_run(tmp_path / "a", algo, "delta-uniform", "torch")
    config = json.loads((tmp_path / "a/config.json").read_text())
    train_self_play(out=tmp_path / "b", config=config, console=False)
    assert log_of(tmp_path / "a") == log_of(tmp_path / "b")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"game": None}, "Name a game"),
        ({"algo": "pop"}, "Did you mean 'ppo'"),
        ({"scheme": "delta"}, "Did you mean 'delta-uniform'"),
        ({"scheme": "fixed"}, "needs an opponent"),
        ({"scheme": "psro", "opponent": "random"}, "one or the other"),
        ({"opponent": "mcst:5"}, "Unknown agent 'mcst:5'"),
        ({"archive_gapp": 2}, "Did you mean 'archive_gap'"),
        ({"delta": 0.5}, "for ppo and the scheme naive"),
        ({"algo": "exit", "budgt": 2}, "Did you mean 'budget'"),
        ({"algo": "td3"}, "td3 needs Box actions"),
        ({"lr": -1}, "lr must be"),
        ({"game": "CartPole-v1", "scheme": "psro"}, "needs two players"),
    ],
)
def test_a_bad_config_is_named_before_anything_is_written(tmp_path, config, message):
    with pytest.raises(ConfigError, match=message):
        train_self_play(out=tmp_path / "run", config={"game": "KuhnPoker-v0", **config})
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("vpg", {"minibatch_size": 32, "update_epochs": 1}),
        ("a2c", {"n_steps": 8}),
        ("trpo", {"minibatch_size": 32, "update_epochs": 1}),
        ("rainbow", SMALL["dqn"]),
        ("QR-DQN", SMALL["dqn"]),
    ],
)
def test_any_algorithm_trains_restarts_and_resumes(tmp_path, algo, settings, backend_name):
    config = {"hidden_sizes": (8,), "compile": False, "batch_size": 64, "n_envs": 4, **settings}
    config |= {"archive_gap": 3, "snapshot_gap": 2, "eval_episodes": 0, "episodes_per_matchup": 2}
    config |= {"backend": backend_name, "seed": 1, "steps": 384}

    def train(out, *callbacks):
        options = {"out": out, "config": config, "callbacks": callbacks, "console": False}
        train_self_play("TicTacToe-v0", algo, "psro", **options)

    train(tmp_path / "whole")
    with contextlib.suppress(Crash):
        train(tmp_path / "cut", crash_at(3))
    garage_lite.resume(tmp_path / "cut", console=False)
    log = log_of(tmp_path / "whole")
    assert log_of(tmp_path / "cut") == log
    assert (log[-1]["Population"], float(log[-1]["GradientSteps"]) > 0) == ("3", True)


@pytest.mark.torch
def test_a_config_may_ask_for_a_game_on_each_core(tmp_path):
    config = {**SMALL["ppo"], "n_envs": -1, "eval_episodes": 0}
    runner = train_self_play("KuhnPoker-v0", steps=64, out=tmp_path, config=config, console=False)
    assert runner.sampler.n_envs == json.loads((tmp_path / "config.json").read_text())["n_envs"] > 0
