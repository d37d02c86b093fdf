"""Mistakes with games, agents, rankings and self-play, and the errors that name them."""

import threading

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

from garage_lite import spaces
from garage_lite.cli.app import app
from garage_lite.core import ConfigError, NonFiniteError, StateError, StorageError
from garage_lite.experiment import LocalRunner
from garage_lite.multiagent import (
    DeterministicAgent,
    EnvType,
    ExpertIterationAgent,
    FixedOpponent,
    GameAgent,
    GameSampler,
    HumanAgent,
    IllegalMoveError,
    MCTSAgent,
    MixtureAgent,
    RandomGameAgent,
    SelfPlay,
    StepwiseAgent,
    Turn,
    benchmark_agents_on_tasks,
    compute_exploitability,
    compute_winrate_matrix_metagame,
    generate_task,
    load_agent,
    plot_winrate_matrix,
    register_game,
    save_agent,
    train_self_play,
)
from garage_lite.np.policies import CategoricalMLPPolicy
from tests.multiagent.helpers import Guess, Relay, after
from tests.multiagent.test_per_player_envs import Nim

NAME = "TicTacToe-v0"


@pytest.fixture
def task():
    return generate_task(NAME)


def pair(task):
    return [RandomGameAgent(task), RandomGameAgent(task)]


def turn_without_a_list():
    return Turn(0, None, np.random.default_rng(0), 0)


class Silent(GameAgent):
    def act_batch(self, turns):
        return []

    def action_probabilities(self, turns):
        return []


class Aim(Guess):
    """One move of two numbers, whose sum is the reward."""

    action_space = spaces.Box(0, 1, (2,))

    def legal_actions(self, player):
        return None

    def step(self, action):
        self.players = ()
        return [action.sum()]


class Lopsided(Nim):
    action_space = gymnasium.spaces.Tuple([gymnasium.spaces.Discrete(3)] * 3)


class Wordy(Nim):
    observation_space = gymnasium.spaces.Tuple([gymnasium.spaces.Space()] * 2)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda _: RandomGameAgent(None).env_spec, "RandomGameAgent needs a task"),
        (lambda task: StepwiseAgent(task, "dqn"), "then a learning agent .* not 'dqn'"),
        (lambda task: MixtureAgent(task, []), "MixtureAgent needs a list of agents"),
        (lambda task: MixtureAgent(task, ["random"]), "MixtureAgent needs a list of agents"),
        (lambda task: MixtureAgent(task, pair(task)[0]), "needs a list of agents"),
        (lambda task: MCTSAgent(task).search(after(Relay((0,)), 1)), "this game is over"),
        (lambda task: pair(task)[0].action_probabilities([turn_without_a_list()]), "needs a list"),
        (lambda task: task.run_episodes(pair(task)[0], 1), "Expected a list of agents"),
        (lambda task: task.run_episodes([Silent()] * 2, 1), r"1 turns, but act_batch gave \[\]"),
        (lambda _: register_game(Relay, "Relay-v0"), "takes a name, and a class or function"),
        (lambda _: generate_task(Lopsided, EnvType.MULTIAGENT_SEQUENTIAL_ACTION), "2 .* for 3"),
        (lambda _: generate_task(Wordy, EnvType.MULTIAGENT_SEQUENTIAL_ACTION), "Space"),
        (lambda _: compute_exploitability("random", NAME), "needs a task from generate_task"),
        (lambda task: compute_exploitability("random", task, num_episodes=1), "at least 2"),
        (lambda _: compute_exploitability(Silent(), generate_task(Relay)), "but gave 0 rows"),
        (lambda task: compute_winrate_matrix_metagame(pair(task), 2, NAME), "needs a task"),
        (lambda task: compute_winrate_matrix_metagame([], 2, task), "population is empty"),
        (lambda task: compute_winrate_matrix_metagame("random", 2, task), "Expected a list"),
        (
            lambda task: compute_winrate_matrix_metagame(pair(task), 2, task, confidence=1),
            "confidence must lie between 0 and 1",
        ),
        (lambda task: benchmark_agents_on_tasks(task, pair(task), 2), "must be a list of tasks"),
        (lambda _: plot_winrate_matrix([[0.5]], ["a", "b"]), "2 names for 1 agents"),
        (lambda _: train_self_play(NAME, config={"env_kwargs": 5}), "env_kwargs must be"),
        (lambda task: SelfPlay(NAME, pair(task)[0]), "takes a task from generate_task first"),
        (lambda task: SelfPlay(task, pair(task)[0], "psro"), r"such as PSRO\(\), not 'psro'"),
        (lambda task: SelfPlay(task, pair(task)[0], FixedOpponent([])), "at least one agent"),
        (
            lambda task: GameSampler(task).obtain_steps(CategoricalMLPPolicy(task.spec), 32),
            "an agent in every seat",
        ),
    ],
)
def test_a_wrong_argument_is_a_config_error(task, mistake, words):
    with pytest.raises(ConfigError, match=words):
        mistake(task)


def test_a_path_without_an_agent_is_named(tmp_path):
    with pytest.raises(StorageError, match="There is no agent at"):
        load_agent(tmp_path)


def test_only_an_agent_that_searches_takes_a_budget(task, tmp_path):
    save_agent(RandomGameAgent(task, name="Dice"), tmp_path / "dice.safetensors")
    with pytest.raises(ConfigError, match="Dice does not search, so it takes no :5"):
        compute_exploitability(f"{tmp_path / 'dice.safetensors'}:5", task)


def test_a_move_of_the_wrong_shape_is_illegal():
    task = generate_task(Aim)
    with pytest.raises(IllegalMoveError, match="It must be in Box"):
        task.run_episodes([DeterministicAgent(task, [0.5] * 3)], 1)


def test_a_person_is_asked_until_the_answer_is_a_move(monkeypatch, capsys):
    answers = iter(["left", "0.5", "0.5, 0.25"])
    monkeypatch.setattr("builtins.input", lambda _: next(answers))
    task = generate_task(Aim)
    assert list(task.run_episode([HumanAgent(task)], training=False).returns) == [0.75]
    assert capsys.readouterr().out.count("is not a legal move") == 2


def test_an_exact_figure_needs_finite_rewards():
    class Priceless(Guess):
        def step(self, action):
            self.players = ()
            return [np.inf]

    with pytest.raises(ConfigError, match="does not give a finite reward"):
        compute_exploitability("random", generate_task(Priceless), exact=True)


def test_a_game_that_copies_itself_need_not_pickle_for_an_exact_figure():
    class Locked(Relay):
        def __init__(self):
            super().__init__()
            self.lock = threading.Lock()

        def copy(self):
            twin = Locked()
            vars(twin).update(vars(self))
            return twin

    assert compute_exploitability("random", generate_task(Locked), exact=True).value == 0


def test_a_game_that_would_lose_its_state_is_not_copied():
    class EzPickle:
        """As gym's class of that name, which keeps only the constructor's arguments."""

        def __getstate__(self):
            return {}

    game = after(Relay())
    game.simulator = EzPickle()
    with pytest.raises(StateError, match="EzPickle loses its state when copied"):
        game.copy()


def test_an_envs_own_type_error_is_not_blamed_on_settings(monkeypatch):
    def make():
        raise TypeError("on purpose")

    spec = gymnasium.envs.registration.EnvSpec("Faulty-v0", make)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    with pytest.raises(TypeError, match="on purpose"):
        generate_task(spec.id)


def test_a_search_refuses_a_network_that_gives_nan(task):
    policy = CategoricalMLPPolicy(task.spec, hidden_sizes=())
    policy.set_param_values(policy.get_param_values() * np.nan)
    with pytest.raises(NonFiniteError, match="network gave NaN or infinity"):
        MCTSAgent(task, policy=policy).search(after(task.env))


@pytest.mark.torch
def test_expert_iteration_builds_convolutions_only_for_its_own_networks(task):
    built = ExpertIterationAgent(task, hidden_sizes=(4,), backend="torch")
    with pytest.raises(ConfigError, match="either board_channels, or a policy and a baseline"):
        ExpertIterationAgent(task, policy=built.policy, baseline=built.baseline, board_channels=[4])


@pytest.mark.torch
def test_expert_iteration_says_when_it_diverges(task):
    settings = {"hidden_sizes": (4,), "budget": 2, "minibatch_size": 4, "compile": False}
    agent = ExpertIterationAgent(task, lr=1e30, backend="torch", **settings)
    with pytest.raises(NonFiniteError, match=r"diverged\. Try a lower lr"):
        task.run_episode([agent, agent], training=True)


def test_a_picture_that_cannot_be_written_is_named(tmp_path):
    pytest.importorskip("matplotlib")
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match=r"Cannot write .*rates\.png"):
        plot_winrate_matrix([[0.5]], path=tmp_path / "file/rates.png")


def test_a_tournament_names_a_folder_that_it_cannot_make(tmp_path):
    (tmp_path / "file").touch()
    arguments = ["tournament", "random", "random", "--game", NAME, "--out", f"{tmp_path}/file/out"]
    with pytest.raises(StorageError, match=r"Cannot make the folder .*out"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_self_play_needs_its_task_as_the_env():
    task = generate_task("Pendulum-v1")
    with LocalRunner(console=False) as runner:
        runner.setup(SelfPlay(task, RandomGameAgent(task)), gymnasium.make("Pendulum-v1"))
        with pytest.raises(ConfigError, match="needs its task as the env"):
            runner.train(1, 32)


def test_self_play_goes_on_if_the_agents_file_cannot_be_written(task, tmp_path):
    def block(runner):
        (tmp_path / "agent.safetensors").unlink(missing_ok=True)
        (tmp_path / "agent.safetensors").mkdir()
        runner.callbacks.clear()

    algo = SelfPlay(task, RandomGameAgent(task), archive_gap=1)
    with LocalRunner(tmp_path, callbacks=[block], console=False) as runner:
        runner.setup(algo, task)
        with pytest.warns(UserWarning, match="is not written; training goes on"):
            runner.train(2, 256)
    assert len(algo.archive) == 3


def test_a_copied_archive_says_where_its_agents_are(task, tmp_path):
    algo, copy = (SelfPlay(task, RandomGameAgent(task)) for _ in range(2))
    with LocalRunner(tmp_path, console=False) as runner:
        runner.setup(algo, task)
        runner.train(1, 32)
    copy.set_state(algo.get_state())
    with pytest.raises(StorageError, match="use load_population_from_path"):
        copy.archive[0]


def test_an_openspiel_game_that_is_over_takes_no_move():
    pytest.importorskip("pyspiel")
    game = after(generate_task("openspiel/kuhn_poker").env, 0, 0)
    with pytest.raises(IllegalMoveError, match=r"is over: call reset\(\)"):
        game.step(0)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("misere(game=negotiation())", "draws its own chance, and has no rng_seed"),
        ("crossword", "does not number the moves"),
    ],
)
def test_an_openspiel_game_that_cannot_be_played_is_refused(name, words):
    pytest.importorskip("pyspiel")
    with pytest.raises(ConfigError, match=words):
        generate_task(f"openspiel/{name}")
