"""What a game's subclass inherits of its base's promises to a search."""

import math

import numpy as np
import pytest

from garage_lite.core import ConfigError
from garage_lite.multiagent import FrameStack, KuhnPoker, MCTSAgent, TicTacToe, generate_task
from tests.multiagent.helpers import Guess


def overriding(base, method, **attributes):
    def passed_on(self, *args):
        return getattr(base, method)(self, *args)

    return type("Mine", (base,), {method: passed_on, **attributes})


def others_cards(game):
    rng = np.random.default_rng(0)
    return {game.imagine(0, rng).cards[1] for _ in range(20)}


@pytest.mark.parametrize("wrappers", [[], [FrameStack(2)]])
@pytest.mark.parametrize("method", ["observe", "start", "reset"])
def test_a_subclass_that_deals_or_shows_otherwise_is_not_searched(method, wrappers):
    grandchild = type("Theirs", (overriding(KuhnPoker, method),), {})
    message = f"overrides {method}.*resample_secrets = KuhnPoker.resample_secrets"
    with pytest.raises(ConfigError, match=message):
        MCTSAgent(generate_task(grandchild, wrappers=wrappers))


def test_it_can_vouch_for_the_inherited_method_or_call_it():
    class Calling(overriding(KuhnPoker, "observe")):
        def resample_secrets(self, player):
            super().resample_secrets(player)

    vouching = overriding(KuhnPoker, "observe", resample_secrets=KuhnPoker.resample_secrets)
    for kind in (Calling, vouching, overriding(KuhnPoker, "step")):
        assert len(others_cards(kind())) == 2


def test_open_cards_are_not_dealt_anew():
    game = overriding(KuhnPoker, "observe", perfect_information=True)()
    assert others_cards(game) == {game.cards[1]}


def test_a_mixin_brings_it_to_the_game_beside_it():
    class Tossing:
        def resample_secrets(self, player):
            self.coin = self.rng.integers(2)

    MCTSAgent(generate_task(type("Mine", (Tossing, Guess), {})))


def test_a_subclass_with_its_own_step_has_no_range_of_returns():
    assert overriding(TicTacToe, "describe").return_range == (-1, 1)
    assert overriding(TicTacToe, "step").return_range == (-math.inf, math.inf)
