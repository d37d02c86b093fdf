"""An assigned setting is obeyed or refused."""

import copy
import json

import pytest

import garage_lite
from garage_lite.core import ConfigError
from garage_lite.experiment import LocalRunner
from garage_lite.multiagent import (
    PSRO,
    DeltaUniformSelfPlay,
    ExpertIterationAgent,
    MCTSAgent,
    PPOGameAgent,
    RandomGameAgent,
    SelfPlay,
    generate_task,
    train_self_play,
)
from tests.multiagent.helpers import SMALL


@pytest.fixture
def task():
    return generate_task("TicTacToe-v0")


def run(algo, n_epochs, folder=None, callback=lambda runner: None):
    runner = LocalRunner(folder, callbacks=[callback], console=False)
    runner.setup(algo, algo.task, n_envs=1)
    runner.train(n_epochs, 10)
    return runner


def test_self_play_follows_its_settings_at_once_and_after_a_resume(task, tmp_path):
    def assign(runner):
        if runner.epoch == 1:
            algo = runner.algo
            algo.archive_gap, algo.eval_episodes, algo.eval_opponent = 2, 2, "mcts:3"
            algo.scheme = DeltaUniformSelfPlay(0.5)

    runner = run(SelfPlay(task, RandomGameAgent(task), archive_gap=100), 6, tmp_path, assign)
    assert len(runner.algo.archive) == 4
    set_up = LocalRunner(console=False)
    set_up.setup(SelfPlay(task, RandomGameAgent(task), archive_gap=100), task, n_envs=1)
    set_up.restore(tmp_path)
    assert (set_up.algo.eval_opponent.budget, set_up.algo.scheme.delta) == (3, 0.5)
    resumed = garage_lite.resume(tmp_path, steps=80, console=False).algo
    assert (len(resumed.archive), resumed.eval_opponent.budget, resumed.scheme.delta) == (5, 3, 0.5)


def test_the_config_follows_the_learner_and_the_scheme(backend_name, tmp_path):
    def assign(runner):
        runner.algo.agent.agent.algo.clip_range = 0.4
        runner.algo.eval_opponent, runner.algo.scheme = "mcts:2", DeltaUniformSelfPlay(0.5)

    options = {"backend": backend_name, "out": tmp_path, "console": False, "callbacks": [assign]}
    config = {**SMALL["ppo"], "eval_episodes": 0, "n_envs": 2}
    train_self_play("TicTacToe-v0", steps=64, config=config, **options)
    expected = {"clip_range": 0.4, "eval_opponent": "mcts:2", "scheme": "delta-uniform"}
    stored = json.loads((tmp_path / "config.json").read_text())
    assert stored.items() >= {**expected, "steps": 64}.items()


def test_self_play_refuses_what_it_cannot_follow(task):
    algo = run(SelfPlay(task, RandomGameAgent(task)), 1).algo
    before = dict(vars(algo))
    for name, value in {
        "task": generate_task("Connect4-v0"),
        "agent": RandomGameAgent(task),
        "population": ["random"],
        "scheme": PSRO(),
        "eval_episodes": -1,
        "eval_opponent": "nobody",
    }.items():
        with pytest.raises(ConfigError):
            setattr(algo, name, value)
        assert getattr(algo, name) == before[name]
    psro = run(SelfPlay(task, RandomGameAgent(task), PSRO(episodes_per_matchup=1)), 1).algo
    with pytest.raises(ConfigError, match="archive_gap cannot change"):
        psro.archive_gap = 7


def test_a_search_checks_what_is_assigned(task):
    agent = MCTSAgent(task)
    agent.budget = 7
    task.run_episode([agent, RandomGameAgent(task)])
    assert sum(agent.tree.visits) == 7
    for name, value in {"budget": 0, "selection": "best", "dirichlet_alpha": 1.0}.items():
        with pytest.raises(ConfigError):
            setattr(agent, name, value)


def test_expert_iteration_resizes_its_buffer_and_keeps_its_networks(task, backend_name):
    agent = ExpertIterationAgent(task, backend=backend_name, **SMALL["exit"])
    run(SelfPlay(task, agent), 1)
    agent.buffer_size, agent.compile = 20, None
    for each in (agent, copy.deepcopy(agent)):
        assert (len(each.buffer), each.hparams["buffer_size"]) == (20, 20)
    for name, value in {"hidden_sizes": (3,), "policy": None, "backend": "np"}.items():
        with pytest.raises(ConfigError, match="cannot change"):
            setattr(agent, name, value)


def test_a_setting_that_is_assigned_beside_the_algorithm_gets_a_warning(task, backend_name):
    agent = PPOGameAgent(task, backend=backend_name)
    for each in (agent, agent.agent):
        with pytest.warns(UserWarning, match=r"no effect: set .*algo\.lr"):
            each.lr = 0.1
