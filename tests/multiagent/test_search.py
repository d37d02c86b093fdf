import collections
import math
import os
import random
import threading

import gymnasium
import numpy as np
import psutil
import pytest

from benchmarks.game_oracles import PerfectTicTacToe
from garage_lite.core import ConfigError, StateError
from garage_lite.multiagent import (
    ConnectFour,
    FrameStack,
    Game,
    KuhnPoker,
    MCTSAgent,
    Node,
    RandomGameAgent,
    RockPaperScissors,
    TicTacToe,
    generate_task,
)
from garage_lite.np.baselines import ContinuousMLPBaseline
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.sampler import WorkerError
from tests.multiagent.helpers import Guess, LateGuess, Relay, SearchableGuess, after, moves_of


def best(root):
    return root.actions[np.argmax(root.visits)]


def losses_to_perfect_play(budget, seat, count):
    task = generate_task("TicTacToe-v0")
    seated = [PerfectTicTacToe()] * 2
    seated[seat] = MCTSAgent(task, budget=budget, exploration=1.41)
    return sum(game.winner == 1 - seat for game in task.run_episodes(seated, count))


def test_uct_draws_against_perfect_play_with_1000_simulations_and_often_loses_with_100():
    assert losses_to_perfect_play(1000, 0, 8) == losses_to_perfect_play(1000, 1, 8) == 0
    assert losses_to_perfect_play(100, 1, 60) >= 6


@pytest.mark.parametrize(
    ("priors", "threshold"),
    [
        # 0.5 + c sqrt(ln 5 / 4) against 0 + c sqrt(ln 5 / 1).
        (None, 1 / math.sqrt(math.log(5))),
        # 0.5 + c 0.6 sqrt(6) / 5 against 0 + c 0.4 sqrt(6) / 2.
        ([0.6, 0.4], 0.5 / (0.08 * math.sqrt(6))),
    ],
)
def test_selection_follows_its_formula(priors, threshold):
    node = Node(0, (0, 1), priors, 0.3)
    for position, value in [(0, 1), (0, 0), (0, 1), (0, 0), (1, 0)]:
        node.record(position, value)
    choices = [node.select(threshold * factor, random.Random(0)) for factor in (0.99, 1.01)]
    assert (node.values, choices) == (pytest.approx([0.5, 0]), [0, 1])


@pytest.mark.parametrize("selection", ["ucb1", "puct"])
@pytest.mark.parametrize(("moves", "reply"), [((3, 0, 3, 0, 3, 1), 3), ((5, 0, 5, 1, 5), 5)])
def test_it_takes_a_win_and_blocks_a_loss(selection, moves, reply):
    agent = MCTSAgent(budget=400, selection=selection)
    assert best(agent.search(after(ConnectFour(), *moves))) == reply


def test_its_tree_holds_every_simulation():
    task = generate_task("Connect4-v0")
    agent = MCTSAgent(task, budget=50)
    first = task.run_episode([agent, RandomGameAgent(task)])[0]
    assert sum(first.info[0]["visits"].values()) == sum(agent.tree.visits) == 50
    root = agent.search(ConnectFour())
    assert agent.tree is root
    for action, visits in zip(root.actions, root.visits, strict=True):
        assert (root.children[action].player, root.children[action].n_visits) == (1, visits - 1)


@pytest.mark.parametrize("is_certain", [True, False])
@pytest.mark.parametrize(("rollout_budget", "value"), [(0, 1), (2, 1 + 2 + 3), (None, 15)])
def test_values_sum_the_players_rewards_as_far_as_the_rollout_goes(
    is_certain, rollout_budget, value
):
    game = after(Relay())
    game.deterministic = is_certain
    assert max(MCTSAgent(budget=1, rollout_budget=rollout_budget).search(game).values) == value


def test_noise_changes_the_priors_of_the_root_alone():
    root = MCTSAgent(budget=50, dirichlet_alpha=0.1, dirichlet_weight=0.3).search(ConnectFour())
    assert sum(root.priors) == pytest.approx(1)
    assert min(root.priors) == pytest.approx(0.7 / 7, abs=1e-3)
    assert all(child.priors == [1 / 7] * 7 for child in root.children.values())


def test_temperature_draws_moves_by_their_visits():
    task = generate_task(LateGuess)
    games = task.run_episodes([MCTSAgent(task, budget=10, temperature=1)], 300)
    expected = np.mean([game[0].info[0]["visits"][2] / 10 for game in games])
    assert np.mean([game[0].action == 2 for game in games]) == pytest.approx(expected, abs=0.08)


@pytest.mark.parametrize("shares_trunk", [True, False])
def test_networks_give_priors_over_legal_moves_and_values_for_the_mover(shares_trunk):
    task = generate_task("TicTacToe-v0")
    policy = CategoricalMLPPolicy(task.spec, output_w_init="orthogonal")
    baseline = ContinuousMLPBaseline(task.spec, trunk=policy if shares_trunk else None)
    game = after(TicTacToe(), 4)
    root = MCTSAgent(task, budget=1, policy=policy, baseline=baseline).search(game)
    seen = {"observation": game.observe(1), "action_mask": np.arange(9) != 4}
    assert root.priors == pytest.approx(np.delete(policy.get_action(seen)[1]["prob"], 4), abs=1e-6)
    assert best(root) == policy.get_action(seen, deterministic=True)[0]
    game.step(best(root))
    seen = {"observation": game.observe(0), "action_mask": game.observe(0)[0].ravel()}
    (opponents_value,) = baseline.predict({"observations": [seen]})
    assert root.values[np.argmax(root.visits)] == pytest.approx(-opponents_value, abs=1e-6)


def test_the_leaves_of_all_games_share_each_network_call():
    sizes = []

    class Counting(CategoricalMLPPolicy):
        def forward(self, observations):
            sizes.append(len(observations["action_mask"]))
            return super().forward(observations)

    task = generate_task("Connect4-v0")
    task.run_episodes([MCTSAgent(task, budget=3, policy=Counting(task.spec))] * 2, 5, 5)
    assert sizes[:8] == [5] * 8


def test_in_a_simultaneous_game_each_seat_finds_its_dominant_move():
    class Lopsided(RockPaperScissors):
        def step(self, action):
            super().step(action)
            return float(action[0] == 2), float(action[1] == 1)

    task = generate_task(Lopsided, rounds=3)
    assert moves_of([task.run_episode([MCTSAgent(task, budget=60)] * 2)]) == [[(2, 1)] * 3]


def test_in_rock_paper_scissors_it_has_no_favourite():
    task = generate_task("RockPaperScissors-v0", rounds=1)
    games = task.run_episodes([MCTSAgent(task, budget=12)] * 2, 300)
    counts = collections.Counter(game[0].action for game in games)
    assert list(counts.values()) == pytest.approx([33] * 9, abs=17)


@pytest.mark.parametrize("wrappers", [[], [FrameStack(2)]])
@pytest.mark.parametrize("kind", [SearchableGuess, LateGuess])
def test_it_sees_neither_a_secret_nor_coming_chance(kind, wrappers):
    task = generate_task(kind, wrappers=wrappers)
    assert moves_of(task.run_episodes([MCTSAgent(task, budget=150)], 4)) == [[2]] * 4


def test_in_kuhn_poker_the_opponents_card_changes_nothing():
    def search(cards):
        class Dealt(KuhnPoker):
            resample_secrets = KuhnPoker.resample_secrets

            def start(self):
                super().start()
                self.cards = cards

        task = generate_task(Dealt, wrappers=[FrameStack(2)])
        policy = CategoricalMLPPolicy(task.spec, output_w_init="orthogonal")
        policy.set_param_values(np.sin(np.arange(len(policy.get_param_values()))))
        return task.run_episode([MCTSAgent(task, policy=policy), RandomGameAgent(task)], seed=1)[
            0
        ].info

    assert search((1, 0)) == search((1, 2)) != search((0, 2))


@pytest.mark.parametrize(("cards", "reply"), [((1, 0), 0), ((1, 2), 1)])
def test_in_kuhn_poker_it_folds_a_jack_and_calls_with_a_king(cards, reply):
    game = after(KuhnPoker(), 1)
    game.cards = cards
    assert best(MCTSAgent().search(game)) == reply


def test_it_plans_in_a_gymnasium_env_without_moving_it():
    task = generate_task(
        "FrozenLake-v1", desc=["SFH", "HFG"], is_slippery=False, max_episode_steps=3
    )
    assert moves_of([task.run_episode([MCTSAgent(task, budget=40)])]) == [[2, 1, 2]]


def test_a_game_that_may_hide_something_is_refused_unless_it_is_vouched_for():
    for game in (Guess, "Blackjack-v1"):
        with pytest.raises(ConfigError, match="perfect_information=True"):
            MCTSAgent(generate_task(game))
    task = generate_task(Guess, perfect_information=True)
    assert task.run_episode([MCTSAgent(task)]).returns == [1]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"copy": lambda self: after(Relay())}, "loses its state"),
        ({"copy": lambda self: self, "playout": lambda *_: (0, 0)}, "shares its state"),
        ({"start": lambda s: vars(s).update(time=0, players=(0,), x=threading.Lock())}, "copied"),
    ],
)
def test_a_game_whose_copies_are_wrong_is_refused(fault, message):
    task = generate_task(type("Broken", (Relay,), fault))
    with pytest.raises(StateError, match=message):
        task.run_episode([MCTSAgent(task, budget=1)] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MCTSAgent(budget=0), "budget must be"),
        (lambda: MCTSAgent(selection="uct"), "Choose from: gumbel, puct, ucb1"),
        (lambda: MCTSAgent(selection="ucb1", dirichlet_alpha=1), "UCB1 has no priors"),
        (lambda: MCTSAgent(policy=len), "policy must be"),
        (lambda: MCTSAgent(generate_task("Pendulum-v1")), "needs Discrete actions"),
        (lambda: MCTSAgent().act(np.zeros(2), [0, 1]), "needs the game"),
        (lambda: MCTSAgent().search(TicTacToe(), 1), "who is to move"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ConfigError, match=message):
        call()


def test_by_default_a_game_that_cannot_travel_is_searched_here(monkeypatch):
    class Local(TicTacToe):
        lock = threading.Lock()

    monkeypatch.setattr("garage_lite.multiagent.search.workers._SIMULATIONS_BEFORE_SHARING", 20)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
    task, agents = generate_task(Local), [MCTSAgent(budget=3)] * 2
    with pytest.warns(UserWarning, match="in this process alone") as caught:
        games = task.run_episodes(agents, 2, -1, seed=1)
    assert len(caught) == 1
    assert moves_of(games) == moves_of(task.run_episodes(agents, 2, seed=1))


def test_worker_processes_give_the_same_games_and_end_with_their_task():
    here = os.getpid()

    class Remote(TicTacToe):
        is_fatal = False

        def step(self, action):
            if self.is_fatal and os.getpid() != here:
                os._exit(3)
            return super().step(action)

    before = set(psutil.Process().children())
    with generate_task(Remote) as task:
        agents = [MCTSAgent(task, budget=8)] * 2
        alone, shared = (task.run_episodes(agents, 5, 5, n_workers=n, seed=1) for n in (1, 2))
        assert moves_of(alone) == moves_of(shared)
        assert agents[0].tree.children
        assert len(set(psutil.Process().children()) - before) == 1
        task.env.is_fatal = True
        with pytest.raises(WorkerError, match=r"Search worker 1 died \(exit code 3\)"):
            task.run_episodes(agents, 2, 2, n_workers=2)
    assert set(psutil.Process().children()) <= before


def test_a_search_refuses_an_open_env_inside_a_wrapper_that_may_hide_something():
    def blindfold(env):
        return gymnasium.wrappers.TransformObservation(env, lambda _: 0, env.observation_space)

    harmless = gymnasium.wrappers.RecordEpisodeStatistics
    with pytest.raises(ConfigError, match="might see what its player cannot"):
        MCTSAgent(generate_task("FrozenLake-v1", wrappers=[blindfold, harmless]))
    MCTSAgent(generate_task("FrozenLake-v1", wrappers=[blindfold], perfect_information=True))
    MCTSAgent(generate_task(gymnasium.make("FrozenLake-v1"), wrappers=[harmless, FrameStack(2)]))


def test_a_subclass_with_its_own_view_must_declare_again_that_it_hides_nothing():
    class Fog:
        def observe(self, player):
            return np.zeros((3, 3, 3), np.float32)

    class OpenGame(Game):
        perfect_information = True

    def subclass(*bases, **attributes):
        return type("Variant", bases, attributes)

    for hiding in (subclass(Fog, TicTacToe), subclass(TicTacToe, observe=Fog.observe)):
        with pytest.raises(ConfigError, match="might see what its player cannot"):
            MCTSAgent(generate_task(hiding))
    assert subclass(Fog, TicTacToe, perfect_information=True).perfect_information
    assert subclass(TicTacToe).perfect_information
    first_view = subclass(OpenGame, observe=TicTacToe.observe)
    assert first_view.perfect_information
    assert not subclass(first_view, observe=Fog.observe).perfect_information
