"""Users' own algorithms resume exactly, however they keep their state."""

import collections
import threading
import warnings

import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.core import NonFiniteError, StorageError
from garage_lite.experiment import LocalRunner, tabular
from garage_lite.replay_buffer import ReplayBuffer
from tests.experiment.helpers import (
    Drifter,
    assert_same_run,
    resume,
    run_python,
    set_up,
    snapshot_epochs,
    train,
    train_and_crash,
)


class Nested(Drifter):
    """Its parts lie in containers, refer to the runner, and one name changes its meaning."""

    def __init__(self, spec):
        super().__init__(spec)
        self.memory = {"buffers": [ReplayBuffer(spec, 50)], "recent": collections.deque(maxlen=3)}
        self.legacy_rng = np.random.RandomState(4)
        self.previous = self.policy

    def train(self, runner):
        self.runner = runner
        super().train(runner)

    def update(self, steps):
        self.memory["buffers"][0].add(steps)
        self.memory["recent"].append(self.legacy_rng.normal() + self.runner.epoch)
        self.momentum += self.memory["buffers"][0].sample(5).observations.sum()
        self.momentum += sum(self.memory["recent"]) - self.previous.get_param_values()
        self.previous = self.policy.clone()
        super().update(steps)


class Slotted:
    __slots__ = ("momentum", "policy", "rng")
    __init__, train, update = Drifter.__init__, Drifter.train, Drifter.update


class WarmingUp(Drifter):
    def train(self, runner):
        if runner.epoch == 0:
            self.update(runner.obtain_steps(10))
        super().train(runner)


class OwnState(Drifter):
    """It keeps the arrays that it is given, and leaves the policy to the runner."""

    def get_state(self):
        return {"momentum": self.momentum, "rng": self.rng}

    def set_state(self, state):
        self.momentum, self.rng = state["momentum"], state["rng"]


class WholeDictAsState(Drifter):
    def get_state(self):
        return dict(vars(self))

    def set_state(self, state):
        vars(self).update(state)


class LinearPolicy:
    def __init__(self):
        self.weights, self.rng = np.zeros(4), np.random.default_rng(5)

    def get_action(self, observation):
        return int(observation @ self.weights + self.rng.normal() > 0), {}

    def get_param_values(self):
        return self.weights

    def set_param_values(self, values):
        self.weights = values


class OwnPolicy(Drifter):
    def __init__(self, spec):
        self.policy, self.rng, self.momentum = LinearPolicy(), np.random.default_rng(3), np.zeros(4)


class Locking(Drifter):
    def __init__(self, spec):
        super().__init__(spec)
        self.lock = threading.Lock()


ALGORITHMS = [Drifter, Nested, Slotted, WarmingUp, OwnState, WholeDictAsState, OwnPolicy]


@pytest.mark.parametrize("epoch", [2, 4], ids=["from the start", "from epoch 2"])
@pytest.mark.parametrize("is_set_up", [False, True], ids=["cold", "after setup"])
@pytest.mark.parametrize("make", ALGORITHMS)
def test_it_resumes_exactly(tmp_path, make, is_set_up, epoch):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    with warnings.catch_warnings(action="error"):
        train(whole, make)
        train_and_crash(broken, make, epoch=epoch)
        runner = set_up(broken, make, seed=2) if is_set_up else LocalRunner(console=False)
        runner.restore(broken)
        np.random.normal()
        runner.resume()
    assert_same_run(broken, whole)


def test_after_setup_the_parts_stay_the_users(tmp_path):
    train_and_crash(tmp_path, Nested)
    runner = set_up(tmp_path, Nested)
    policy, (buffer,) = runner.policy, runner.algo.memory["buffers"]
    runner.restore(tmp_path)
    assert runner.policy is policy
    assert runner.algo.memory["buffers"][0] is buffer
    assert len(buffer) == 50
    assert runner.algo.runner is runner


SCRIPT = """
import sys
from random import random
from numpy.random import normal
from garage_lite.experiment import logger, tabular
from tests.experiment.helpers import Drifter, train, train_and_crash

class InMain(Drifter):
    def __init__(self, spec):
        super().__init__(spec)
        self.decay = lambda momentum: momentum / 3 + random() + normal()

    def update(self, steps):
        self.momentum = self.decay(self.momentum)
        tabular.record("Noise", random() + normal())
        logger.log("Updating")
        super().update(steps)

train(sys.argv[1], InMain)
train_and_crash(sys.argv[2], InMain)
"""


def test_an_algorithm_from_a_script_resumes_without_the_script(tmp_path):
    run_python(SCRIPT, tmp_path / "whole", tmp_path / "broken")
    resume(tmp_path / "broken")
    assert_same_run(tmp_path / "broken", tmp_path / "whole")
    assert (tmp_path / "broken/debug.log").read_text().count("Updating") == 4 + 4


@pytest.mark.parametrize("is_set_up", [False, True])
def test_an_unpicklable_attribute_is_left_out_with_a_warning(tmp_path, unbroken, is_set_up):
    with pytest.warns(UserWarning, match=r"leave out Locking\.lock"):
        train_and_crash(tmp_path, Locking)
    runner = set_up(tmp_path, Locking) if is_set_up else LocalRunner(console=False)
    with pytest.warns(UserWarning, match="leave out" if is_set_up else r"lacks \['lock'\]"):
        runner.restore(tmp_path), runner.resume()
    assert hasattr(runner.algo, "lock") == is_set_up
    assert_same_run(tmp_path, unbroken)


def test_own_state_beside_an_unpicklable_attribute_needs_setup(tmp_path, unbroken):
    class Both(Locking, OwnState): ...

    train_and_crash(tmp_path, Both)
    with pytest.raises(StorageError, match=r"call runner\.setup"):
        resume(tmp_path)
    runner = set_up(tmp_path, Both)
    runner.restore(tmp_path)
    runner.resume()
    assert_same_run(tmp_path, unbroken)


def test_any_array_survives_in_an_own_state(tmp_path):
    values = {
        "complex": np.array([1j]),
        "big-endian": np.arange(3, dtype=">i4"),
        "strided": np.arange(6).reshape(2, 3).T,
        "empty": np.zeros((0, 2)),
        "scalars": (np.float16(2), np.array(3), np.inf, 2**100),
        "$array": {1: "text", (2, 3): None},
        "spec": EnvSpec.from_sizes(2, 1),
    }

    class Keeping(Drifter):
        def get_state(self):
            return values

        def set_state(self, state):
            self.given = state

    set_up(tmp_path, Keeping).save()
    runner = LocalRunner()
    runner.restore(tmp_path)
    assert repr(runner.algo.given) == repr(values)


def test_nan_in_an_own_policy_reaches_no_file(tmp_path):
    class Diverging(OwnPolicy):
        def update(self, steps):
            self.policy.weights += np.nan
            tabular.record("Loss", np.nan)

    with pytest.raises(NonFiniteError, match="weights of LinearPolicy"):
        train(tmp_path, Diverging, gap=1)
    assert snapshot_epochs(tmp_path) == [0]
