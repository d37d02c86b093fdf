"""Envs that a run's first check must not step, and faults that only stepping a copy shows."""

import itertools
import logging
import random
import time
import types

import numpy as np
import pytest

from garage_lite.core import StateError
from tests.envs.helpers import Walk
from tests.experiment.test_rehearsal import Forgetful, Paying, start

TICKETS = itertools.count()
SETTINGS = types.ModuleType("settings")


class Holding(Walk):
    def __init__(self, held):
        self.held = held


class Handle:
    def __del__(self):
        pass


class Rendering(Walk):
    def __init__(self):
        self.render_mode = "rgb_array"


class Ticketing(Paying):
    def pay(self):
        return next(TICKETS)


class Reflecting(Paying):
    def pay(self):
        return getattr(SETTINGS, type(self).__name__, 1.0)


def many_functions():
    return [lambda n=n: n for n in range(400)]


REASONS = {
    "objects": (lambda: Holding([None] * 50_001), "it is too large"),
    "bytes": (lambda: Holding(np.zeros(2**25 + 1, np.uint8)), "it is too large"),
    "logger": (lambda: Holding(logging.getLogger("env")), "it uses a Logger"),
    "finaliser": (lambda: Holding(Handle()), "it uses a Handle"),
    "compiled": (lambda: Holding(time.sleep), "it uses time.sleep"),
    "library": (lambda: Holding(np.load), "it uses load"),
    "functions": (lambda: Holding(many_functions()), "it has too much code"),
    "renders": (Rendering, "it renders"),
    "counter": (Ticketing, "it uses a count outside itself"),
    "module": (Reflecting, "it may use anything in settings"),
}


@pytest.mark.parametrize("kind", REASONS)
def test_the_log_says_why_no_copy_was_stepped(kind, tmp_path):
    make_env, reason = REASONS[kind]
    start(make_env(), tmp_path)
    assert f"was stepped, since {reason}" in (tmp_path / "debug.log").read_text()


class Refuelling(Forgetful):
    """Has fuel only once it has been reset."""

    def __init__(self):
        pass

    def reset(self, **options):
        self.fuel = 100
        return super().reset(**options)


def test_a_restored_copy_that_cannot_step_is_told(tmp_path):
    _, (warning,) = start(Refuelling, tmp_path)
    assert "lacks the value of Refuelling.fuel" in warning


class Refusing(Walk):
    def get_state(self):
        return {}

    def set_state(self, state):
        raise StateError("It has no position.")


def test_a_state_that_cannot_be_given_back_is_told(tmp_path):
    _, (warning,) = start(Refusing, tmp_path)
    assert "will start new episodes" in warning
    assert "It has no position." in warning


class Rolling(Paying):
    dice = random.Random(0)

    def pay(self):
        return self.dice.random()


def test_a_shared_python_generator_is_put_back(tmp_path):
    before = Rolling.dice.getstate()
    assert not start(Rolling, tmp_path)[1]
    assert "resume" not in (tmp_path / "debug.log").read_text()
    assert Rolling.dice.getstate() == before


def test_a_closure_with_an_unset_variable_is_copied(tmp_path):
    def make_env(has_bonus):
        if has_bonus:
            bonus = 1.0
        return Holding(lambda: bonus if has_bonus else 0.0)

    assert not start(make_env(has_bonus=False), tmp_path)[1]
    assert "resume" not in (tmp_path / "debug.log").read_text()
