import collections
import functools
import random
from fractions import Fraction

import numpy as np
import pytest

from benchmarks.game_oracles import kuhn_value
from garage_lite.multiagent import (
    ConnectFour,
    IllegalMoveError,
    KuhnPoker,
    RockPaperScissors,
    TicTacToe,
)
from tests.multiagent.helpers import after

GAMES = [ConnectFour, TicTacToe, KuhnPoker, RockPaperScissors]


def successors(game):
    for action in game.legal_actions(game.players[0]) if game.players else ():
        following = game.copy()
        yield following, following.step(action)


def test_tic_tac_toe_has_its_known_states_games_and_odds():
    known = {}

    def explore(game):
        """The games from here, and the chances of a first seat's win and of a draw."""
        key = game.observe(0).tobytes()
        if key not in known:
            rows = [
                explore(child) if child.players else finish(child, rewards[0])
                for child, rewards in successors(game)
            ]
            n_games, wins, draws = map(sum, zip(*rows, strict=True))
            known[key] = n_games, Fraction(wins, len(rows)), Fraction(draws, len(rows))
        return known[key]

    def finish(game, reward):
        return known.setdefault(game.observe(0).tobytes(), (1, int(reward > 0), int(reward == 0)))

    assert explore(TicTacToe()) == (255_168, Fraction(737, 1260), Fraction(8, 63))
    assert len(known) == 5478


def test_connect_four_has_its_known_positions():
    layer, counts = [ConnectFour()], []
    for _ in range(7):
        children = (child for game in layer for child, _ in successors(game))
        layer = list({child.observe(0).tobytes(): child for child in children}.values())
        counts.append(len(layer))
    assert counts == [7, 49, 238, 1120, 4263, 16422, 54859]


def test_connect_four_shows_empty_cells_then_own_stones_then_the_opponents():
    game = after(ConnectFour(), 2, 2, 6)
    empty, own, other = game.observe(1)
    assert (np.argwhere(own).tolist(), np.argwhere(other).tolist()) == ([[2, 1]], [[2, 0], [6, 0]])
    assert (empty == 1 - own - other).all()
    assert game.describe().splitlines()[4:] == [". . O . . . .", ". . X . . . X", "0 1 2 3 4 5 6"]


@pytest.mark.parametrize("kind", [ConnectFour, TicTacToe])
@pytest.mark.parametrize("max_moves", [0, 6, 100])
def test_a_boards_fast_playout_ends_as_the_same_moves_do(kind, max_moves):
    for seed in range(300):
        game, chance, rewards = after(kind(), seed % 7), random.Random(seed), (0, 0)
        fast = game.playout(random.Random(seed), max_moves)
        for _ in range(max_moves):
            if legal := game.legal_actions(0):
                rewards = game.step(legal[int(chance.random() * len(legal))])
        assert fast == rewards


@pytest.mark.parametrize(("kind", "count"), [(ConnectFour, 1), (TicTacToe, 7)])
def test_a_symmetry_turns_a_game_into_another_with_the_same_result(kind, count):
    chance = random.Random(0)
    assert len({entries.tobytes() for entries, _ in kind.symmetries}) == count
    for entries, actions in list(kind.symmetries) * 10:
        game, image = kind(), kind()
        while game.players:
            move = chance.choice(game.legal_actions(0))
            assert game.step(move) == image.step(actions.tolist().index(move))
            assert (game.observe(0).ravel()[entries] == image.observe(0).ravel()).all()


def best_response_value(seat, opponents_bet):
    """By trying all 64 ways to play a seat's six situations."""
    situations = {}

    def strategy(choices, observation):
        return choices >> situations.setdefault(observation.tobytes(), len(situations)) & 1

    values = []
    for choices in range(64):
        own, other = functools.partial(strategy, choices), lambda _: opponents_bet
        values.append(-kuhn_value([other, own]) if seat else kuhn_value([own, other]))
    assert len(situations) == 6
    return max(values)


@pytest.mark.parametrize(
    ("bet", "values"), [(0, [1, 1]), (1, [1 / 3, 1 / 3]), (0.5, [1 / 2, 5 / 12])]
)
def test_kuhn_pokers_best_responses_earn_their_known_values(bet, values):
    assert [best_response_value(seat, bet) for seat in (0, 1)] == pytest.approx(values)


def test_kuhn_pokers_equilibrium_is_worth_minus_an_eighteenth():
    bets = {(): (0, 0, 0), (0, 1): (0, 1 / 3, 1), (0,): (1 / 3, 0, 1), (1,): (0, 1 / 3, 1)}

    def strategy(observation):
        history = tuple(np.flatnonzero(observation[5:]) % 2)
        return bets[history][observation[2:5].argmax()]

    assert kuhn_value([strategy, strategy]) == pytest.approx(-1 / 18)


def test_kuhn_poker_deals_and_imagines_every_hand_equally_and_shows_only_ones_own():
    game, rng, deals, imagined = KuhnPoker(), np.random.default_rng(0), [], []
    for seed in range(1800):
        game.reset(seed)
        deals.append(game.cards)
    game.cards = (2, 0)
    for _ in range(600):
        imagined.append((twin := game.imagine(1, rng)).cards)
        assert (twin.observe(1) == game.observe(1)).all()
    for counts, n_kinds in ((collections.Counter(deals), 6), (collections.Counter(imagined), 2)):
        assert list(counts.values()) == pytest.approx([300] * n_kinds, abs=50)
    assert "Jack" in game.describe(1)
    assert "King" not in game.describe(1)


def test_rock_paper_scissors_pays_each_round_and_shows_the_latest_first():
    game = RockPaperScissors(rounds=3, recall=2)
    assert [game.step(moves) for moves in [(0, 2), (0, 1)]] == [(1, -1), (-1, 1)]
    assert np.flatnonzero(game.observe(1)[:-1]).tolist() == [1, 3 + 0, 6 + 2, 9 + 0]
    assert (game.players, game.step((1, 1)), game.players) == ((0, 1), (0, 0), ())


@pytest.mark.parametrize("kind", GAMES)
def test_a_copy_is_played_apart_and_every_observation_is_in_its_space(kind):
    game = kind()
    before, twin = game.observe(0), game.copy()
    while twin.players:
        twin.step(twin.joint_action({p: twin.legal_actions(p)[0] for p in twin.players}))
        assert twin.observation_space.contains(twin.observe(1))
    assert game.players
    assert (game.observe(0) == before).all()
    with pytest.raises(IllegalMoveError, match="is over"):
        twin.step(0)
    with pytest.raises(IllegalMoveError, match="9 is not a legal move"):
        game.step(9)


def test_a_subclass_is_copied_deeply_and_played_out_by_its_own_rules():
    class Misere(TicTacToe):
        def start(self):
            super().start()
            self.moves = []

        def step(self, action):
            self.moves.append(action)
            return [-reward for reward in super().step(action)]

    game = after(Misere(), 0, 1, 2, 4, 3, 5, 7, 8)
    assert game.playout(random.Random(0)) == [-1, 1]
    assert len(game.moves) == 8


def test_connect_four_agrees_with_open_spiel():
    rules = pytest.importorskip("pyspiel").load_game("connect_four")
    game, chance, results = ConnectFour(), random.Random(0), set()
    for _ in range(3000):
        state, rewards = rules.new_initial_state(), None
        game.reset(0)
        while not state.is_terminal():
            assert game.players == (state.current_player(),)
            assert list(game.legal_actions(game.players[0])) == state.legal_actions()
            state.apply_action(action := chance.choice(state.legal_actions()))
            rewards = game.step(action)
            assert list(rewards) == state.returns()
        assert game.players == ()
        assert game.describe().replace(" ", "").lower().split()[:6] == str(state).split()
        results.add(rewards)
    assert len(results) == 3


def test_kuhn_poker_agrees_with_open_spiel():
    rules = pytest.importorskip("pyspiel").load_game("kuhn_poker")
    game, chance, endings = KuhnPoker(), random.Random(0), set()
    for seed in range(3000):
        game.reset(seed)
        state = rules.new_initial_state()
        for card in game.cards:
            state.apply_action(card)
        while not state.is_terminal():
            assert game.players == (state.current_player(),)
            assert list(game.legal_actions(game.players[0])) == state.legal_actions()
            state.apply_action(action := chance.choice(state.legal_actions()))
            assert list(game.step(action)) == state.returns()
            for seat in (0, 1):
                assert game.observe(seat).tolist() == state.information_state_tensor(seat)
        assert game.players == ()
        endings.add((game.cards, game.history))
    assert len(endings) == 30
