"""Each check passes a sound algorithm written by a user, and fails one with that fault."""

import numpy as np
import pytest

from garage_lite.algos import CEM
from garage_lite.core import configurable, new_generator
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.testing import Contract, ContractError


class Drift:
    """Not learning, but its weights depend on all that a learner's would."""

    def __init__(self, spec):
        self.policy = CategoricalMLPPolicy(spec, hidden_sizes=(4,))
        self.rng = new_generator()

    def train(self, runner):
        for _ in runner.step_epochs():
            self.update(runner.obtain_steps(), self.noise())

    def noise(self):
        return self.rng.normal()

    def discounts(self, steps):
        return ~steps.terminals

    def update(self, steps, noise):
        next_values = self.policy(steps.next_observations).logits[..., 0]
        target = (steps.rewards + self.discounts(steps) * next_values).mean()
        self.policy.set_param_values(self.policy.get_param_values() + 0.01 * (target + noise))


class Unseeded(Drift):
    def noise(self):
        return np.random.default_rng().normal()


class KeepsStateInALocal(Drift):
    def train(self, runner):
        for count, _ in enumerate(runner.step_epochs()):
            self.update(runner.obtain_steps(), count)


class ForgetsWhenPickled(Drift):
    def __getstate__(self):
        return {**vars(self), "rng": np.random.default_rng(0)}


class StopsAtTimeLimits(Drift):
    def discounts(self, steps):
        return ~steps.ends


class ValuesTerminalStates(Drift):
    def discounts(self, steps):
        return 1.0


class SwallowsErrors(Drift):
    def train(self, runner):
        for _ in runner.step_epochs():
            try:
                self.update(runner.obtain_steps(), 0.0)
            except ArithmeticError:
                continue


class LearnsNothing(Drift):
    def update(self, steps, noise):
        pass


@pytest.mark.parametrize("check", Contract.CHECKS)
def test_a_sound_algorithm_passes(check):
    Contract(lambda spec, backend: Drift(spec)).check(check, "np")


@pytest.mark.parametrize(
    ("faulty", "check", "message"),
    [
        (Unseeded, "seeding", "one seed differ"),
        (KeepsStateInALocal, "exact_resume", "other weights"),
        (ForgetsWhenPickled, "pickling", "learns something else"),
        (StopsAtTimeLimits, "time_limits", "time limit for terminal"),
        (ValuesTerminalStates, "time_limits", "values a terminal state"),
        (SwallowsErrors, "nan", "does not stop"),
        (LearnsNothing, "odd_spaces", "learns nothing"),
        (LearnsNothing, "worker_processes", "learns nothing"),
    ],
)
def test_a_fault_is_caught(faulty, check, message):
    with pytest.raises(ContractError, match=message):
        Contract(lambda spec, backend: faulty(spec)).check(check, "np")


@configurable
class CopiesItsSetting(CEM):
    pull: float = 0.5

    def __post_init__(self):
        super().__post_init__()
        self.pull_in_use = self.pull

    def tell(self, candidates, returns):
        super().tell(candidates * self.pull_in_use, returns)


@configurable
class CachesItsSetting(CEM):
    pull: float = 0.5
    transient_fields = ("cache",)

    def tell(self, candidates, returns):
        super().tell(candidates * vars(self).setdefault("cache", self.pull), returns)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [(CopiesItsSetting, "Assigning pull trains"), (CachesItsSetting, "Assigning pull in mid-run")],
)
def test_an_ignored_assignment_is_caught_and_named(faulty, message):
    def make(spec, backend):
        return faulty(spec, CategoricalMLPPolicy(spec, hidden_sizes=(4,)), population_size=4)

    with pytest.raises(ContractError, match=message):
        Contract(make).check("assigned_settings", "np")
