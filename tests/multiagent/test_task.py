import itertools
import pickle
import sys

import gymnasium
import numpy as np
import pytest
from PIL import Image

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvError, NonFiniteError, set_seed
from garage_lite.multiagent import (
    DeterministicAgent,
    EnvType,
    FrameStack,
    GameAgent,
    IllegalMoveError,
    RandomGameAgent,
    generate_task,
    register_game,
)
from garage_lite.np.policies import CategoricalMLPPolicy
from tests.multiagent.helpers import Recorder, Relay, moves_of, random_games

SINGLE, SEQUENTIAL, SIMULTANEOUS = EnvType


@pytest.mark.parametrize(
    ("name", "env_type", "expected"),
    [
        ("Connect4-v0", SEQUENTIAL, (2, (3, 7, 6), 126, "Continuous", 7)),
        ("TicTacToe-v0", SEQUENTIAL, (2, (3, 3, 3), 27, "Continuous", 9)),
        ("KuhnPoker-v0", SEQUENTIAL, (2, (11,), 11, "Continuous", 2)),
        ("RockPaperScissors-v0", SIMULTANEOUS, (2, (19,), 19, "Continuous", 3)),
        ("CartPole-v1", SINGLE, (1, (4,), 4, "Continuous", 2)),
        ("FrozenLake-v1", SINGLE, (1, 16, 16, "Discrete", 4)),
        ("Pendulum-v1", SINGLE, (1, (3,), 3, "Continuous", 1)),
        ("Blackjack-v1", SINGLE, (1, (32, 11, 2), 45, "Discrete", 2)),
    ],
)
def test_a_task_describes_its_game_and_plays_whole_episodes(name, env_type, expected):
    task = generate_task(name, env_type)
    sizes = task.observation_dim, task.observation_size, task.observation_type, task.action_dim
    assert (task.name, task.num_agents, *sizes) == (name, *expected)
    trajectories = random_games(task, 5, num_envs=3)
    assert len(trajectories) == 5
    for trajectory in trajectories:
        assert [step.done for step in trajectory] == [False] * (len(trajectory) - 1) + [True]
        for step, following in itertools.pairwise(trajectory):
            np.testing.assert_equal(step.succ_observation, following.observation)


def test_every_game_starts_on_an_empty_board_however_many_run_together():
    for trajectory in random_games(generate_task("Connect4-v0"), 7, num_envs=-1):
        assert all(observation[0].all() for observation in trajectory[0].observation)


def test_a_transition_runs_to_the_players_next_turn_and_sums_the_rewards_between():
    first, second = Recorder(), Recorder()
    trajectory = generate_task(Relay).run_episode([first, second], training=True)

    def summary(agent):
        return [
            (t.observation.tolist(), t.reward, t.succ_observation.tolist(), t.done)
            for t in agent.transitions
        ]

    assert summary(first) == [
        ([0, 0], 1 + 2, [0, 2], False),
        ([0, 2], 3, [0, 3], False),
        ([0, 3], 4 + 5, [0, 5], True),
    ]
    assert summary(second) == [([1, 1], 20 + 30 + 40, [1, 4], False), ([1, 4], 50, [1, 5], True)]
    assert (trajectory.returns.tolist(), trajectory.winner) == ([15, 150], 1)


def test_the_loser_gets_its_terminal_transition_and_only_in_training():
    task, winner, loser = generate_task("TicTacToe-v0"), Recorder(), Recorder()
    task.run_episode([winner, loser], training=False)
    assert not loser.transitions
    task.run_episode([winner, loser], training=True)
    assert [(t.reward, t.done) for t in loser.transitions] == [(0, False), (0, False), (-1, True)]
    assert [t.succ_legal_actions for t in loser.transitions] == [
        (3, 4, 5, 6, 7, 8),
        (5, 6, 7, 8),
        (),
    ]


@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_time_limit_is_not_a_true_end(is_cut_off):
    (trajectory,) = random_games(generate_task(Relay, is_cut_off=is_cut_off), 1)
    assert [t.truncated for t in trajectory.transitions(1)] == [False, is_cut_off]
    (trajectory,) = random_games(
        generate_task("CartPole-v1", max_episode_steps=2 + 98 * (not is_cut_off)), 1
    )
    assert trajectory.transitions(0)[-1].truncated == is_cut_off


def test_one_agent_takes_several_seats_and_decides_for_all_games_at_once():
    agent = Recorder()
    generate_task("RockPaperScissors-v0", rounds=2).run_episodes([agent, agent], 5, 4, True)
    assert agent.batch_sizes == [8, 8, 2, 2]
    assert [t.done for t in agent.transitions] == [False, True] * 10


def test_a_seed_fixes_the_games_however_many_run_together():
    task = generate_task("KuhnPoker-v0")

    def play(**options):
        games = random_games(task, 30, **options)
        return moves_of(games), [game.returns[0] for game in games]

    assert play(seed=1) == play(seed=1, num_envs=7) != play(seed=2)
    set_seed(3)
    first, second = play(), play()
    set_seed(3)
    assert play(num_envs=9) == first != second


@pytest.mark.parametrize("move", [0, 7, -1, 1.5, None, "3", [1, 2]])
def test_an_illegal_move_names_the_agent(move):
    class Stubborn(GameAgent):
        def act(self, observation, legal_actions):
            return move

    task = generate_task("Connect4-v0")
    with pytest.raises(IllegalMoveError, match=r"Bob \(player 1\) chose .* legal moves are"):
        task.run_episode([DeterministicAgent(task, actions=[0, 0, 0, 1]), Stubborn(name="Bob")])


def test_gymnasiums_mask_in_the_info_is_obeyed():
    (trajectory,) = random_games(task := generate_task("Taxi-v4", max_episode_steps=50), 1)
    assert min(step.reward[0] for step in trajectory) == -1
    assert all(len(step.legal_actions[0]) < task.action_dim for step in trajectory)


def test_a_continuous_action_is_clipped_for_the_env_and_kept_as_it_was():
    task = generate_task("Pendulum-v1", max_episode_steps=1)
    (step,) = task.run_episode([DeterministicAgent(task, [3.0])])
    assert (step.action, task.env.env.unwrapped.last_u) == ([3.0], 2.0)
    with pytest.raises(IllegalMoveError, match="must be in Box"):
        task.run_episode([DeterministicAgent(task, [np.nan])])


def test_frame_stack_adds_a_leading_axis_for_each_player():
    task = generate_task(Relay, SEQUENTIAL, [FrameStack(3)])
    (trajectory,) = random_games(task, 1)
    assert task.observation_dim == (3, 2)
    assert trajectory[1].observation[1].tolist() == [[1, 0], [1, 0], [1, 1]]
    assert trajectory[-1].succ_observation[0].tolist() == [[0, 3], [0, 4], [0, 5]]
    assert generate_task("Connect4-v0", wrappers=[FrameStack(4)]).observation_dim == (4, 3, 7, 6)


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1"])
def test_frame_stack_goes_over_gymnasiums_wrappers_and_any_space(name):
    wrappers = [lambda env: gymnasium.wrappers.TimeLimit(env, 1), FrameStack(2)]
    task = generate_task(name, wrappers=wrappers)
    ((step,),) = random_games(task, 1)
    assert task.env.observation_space.contains(step.succ_observation[0])
    assert task.observation_size == 2 * generate_task(name).observation_size


def test_a_registered_game_is_found_by_name_and_travels_in_a_pickle(tmp_path, monkeypatch):
    (tmp_path / "my_games.py").write_text(
        "from garage_lite.multiagent import TicTacToe, register_game\n"
        "register_game('Mine-v0', TicTacToe)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "my_games", raising=False)
    assert generate_task("my_games:Mine-v0").action_dim == 9
    register_game("Relay-v0", lambda length: Relay(order=(0,) * length))
    stored = pickle.dumps(generate_task("Relay-v0", length=3))
    register_game("Relay-v0", Relay)
    assert len(random_games(pickle.loads(stored), 1)[0]) == 3


@pytest.mark.parametrize("name", ["TicTacToe-v0", "KuhnPoker-v0"])
def test_a_game_is_printed_and_saved_as_a_gif(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    task = generate_task(name)
    for _ in range(2):
        trajectory = task.run_episode([RandomGameAgent(task)] * 2, False, "string", save_gif=True)
    assert capsys.readouterr().out.endswith(f"{task.env.describe()}\n\n")
    with Image.open(f"{name}_1.gif") as gif:
        assert gif.n_frames == len(trajectory.frames) == len(trajectory) + 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: generate_task("Conect4-v0"), "Did you mean 'Connect4-v0'"),
        (lambda: generate_task("Connect4-v0", SINGLE), "is EnvType.MULTIAGENT_SEQUENTIAL_ACTION"),
        (lambda: generate_task("CartPole-v1", SEQUENTIAL), "is EnvType.SINGLE_AGENT"),
        (lambda: generate_task("Connect4-v0", "turns"), "Unknown env_type"),
        (lambda: generate_task("RockPaperScissors-v0", round=2), "Did you mean 'rounds'"),
        (lambda: generate_task("Connect4-v0", wrappers=FrameStack(2)), "must be a list"),
        (lambda: generate_task(Relay(), order=(0,)), "made already"),
        (lambda: generate_task("CartPole-v1", rounds=2), "does not take the settings"),
        (lambda: generate_task(3), "Expected a Game"),
        (lambda: generate_task("nowhere:Game-v0"), "Cannot import 'nowhere'"),
        (lambda: register_game("Connect4-v0", Relay), "built-in"),
        (lambda: generate_task(Relay).run_episode([Recorder()]), "2 seats, but there are 1"),
        (lambda: generate_task(Relay).run_episode([Recorder(), "random"]), "A seat takes"),
        (lambda: generate_task(Relay).run_episode([Recorder()] * 2, False, "txt"), "render_mode"),
        (lambda: random_games(generate_task(Relay), 1, num_envs=0), "each core, pass -1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ConfigError, match=message):
        call()


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ({"step": lambda *_: (np.nan, 0)}, NonFiniteError, "At step 1 of Broken, a reward"),
        ({"step": lambda *_: 1.0}, EnvError, "a reward for each seat"),
        ({"legal_actions": lambda *_: []}, EnvError, "no legal move"),
        ({"start": lambda _: None}, EnvError, "Nobody is to move"),
        ({"observation_space": spaces.Box(0, 1, (3,))}, EnvError, r"\(2,\) do not fit .*\(3,\)"),
    ],
)
def test_a_broken_game_is_named(fault, error, message):
    with pytest.raises(error, match=message):
        random_games(generate_task(type("Broken", (Relay,), fault)), 1)


def test_lineups_are_checked_and_may_hold_policies():
    task = generate_task("TicTacToe-v0")
    policy, learner = CategoricalMLPPolicy(task.spec), Recorder()
    with pytest.raises(ConfigError, match="has 2 seats, but there are 1 agents"):
        task.run_lineups([[learner, learner], [learner]], learners=[learner])
    assert not learner.transitions
    task.run_lineups([[policy, learner], [learner, policy]], num_envs=2, learners=[learner])
    assert sum(move.done for move in learner.transitions) == 2


@pytest.mark.parametrize("make", [Relay, lambda: gymnasium.make("CartPole-v1")])
def test_a_maker_that_always_gives_the_same_object_still_plays_separate_games(make):
    env = make()
    found, expected = (
        random_games(generate_task(maker), 4, num_envs=2, seed=1) for maker in (lambda: env, make)
    )
    assert moves_of(found) == moves_of(expected)
