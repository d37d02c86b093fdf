"""What the core says to wrong arguments, and to states that do not fit."""

import copy
import importlib
import sys

import numpy as np
import pytest

from garage_lite import EnvSpec, EpisodeBatch
from garage_lite.core import (
    Adjustable,
    ConfigError,
    Schedule,
    StateError,
    StorageError,
    configurable,
    get_backend,
)
from garage_lite.experiment import LocalRunner
from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.spaces import Box
from garage_lite.testing import NoiseEnv

VECTOR = Box(-1, 1, (2,))
SPEC = EnvSpec(VECTOR, VECTOR)


class Own:
    """A user's algorithm, which keeps whatever it is given."""

    def __init__(self, policy=None, **attributes):
        self.policy = policy or GaussianMLPPolicy(SPEC, hidden_sizes=())
        vars(self).update(attributes)

    def train(self, runner):
        for _ in runner.step_epochs():
            runner.obtain_steps()


def store(folder, algo):
    with LocalRunner(folder, console=False) as runner:
        runner.setup(algo, NoiseEnv(VECTOR, VECTOR), check_resume=False)
        runner.train(1, batch_size=2)


def restore(folder, algo=None, env=None, **options):
    with LocalRunner(console=False) as runner:
        if algo is not None:
            runner.setup(algo, env or NoiseEnv(VECTOR, VECTOR), check_resume=False)
        runner.restore(folder, **options)
        return runner.algo


def torch_policy(**arguments):
    return GaussianMLPPolicy(SPEC, **{"hidden_sizes": (), **arguments}).to_backend("torch")


def test_the_numpy_back_end_refuses_what_only_learning_needs():
    backend, policy = get_backend("np"), GaussianMLPPolicy(SPEC)
    for call in (
        lambda: backend.set_trainable(policy, False),
        lambda: backend.call_with(policy, {}, np.zeros((1, 2))),
        lambda: GaussianMLPPolicy(SPEC, network=lambda x: x),
    ):
        with pytest.raises(ConfigError, match="np back end only acts"):
            call()
    with pytest.raises(ConfigError, match="np back end has no precision 'bfloat16'"):
        backend.computing_in("bfloat16")


def test_a_path_must_be_a_dict():
    with pytest.raises(ValueError, match="must be a dict, not a list"):
        EpisodeBatch.from_list(SPEC, [[1, 2]])


@pytest.mark.parametrize("rate", [{"end": 0}, {1: 0}])
def test_a_schedule_needs_its_start(rate):
    @configurable
    class Learner(Adjustable):
        rate: Schedule = 0.1

    with pytest.raises(ConfigError, match=r"rate must be .* a schedule such as \{'start'"):
        Learner(rate=rate)


def test_a_module_that_a_stored_function_uses_is_named_when_it_is_gone(tmp_path, monkeypatch):
    (tmp_path / "my_bonus.py").write_text("VALUE = 1")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        module = importlib.import_module("my_bonus")
        store(tmp_path / "run", Own(bonus=lambda: module.VALUE))
        del sys.modules["my_bonus"]
    with pytest.raises(StorageError, match=r"needs the module my_bonus.*PYTHONPATH"):
        restore(tmp_path / "run")


@pytest.mark.parametrize("text", [None, "def broken("])
def test_a_stored_function_outlives_its_file(tmp_path, monkeypatch, text):
    (file := tmp_path / "my_maker.py").write_text("def make():\n    return lambda: 7\n")
    monkeypatch.syspath_prepend(tmp_path)
    try:
        store(tmp_path / "run", Own(bonus=importlib.import_module("my_maker").make()))
        if text is None:
            file.unlink()
            assert restore(tmp_path / "run").bonus() == 7
        else:
            file.write_text(text)
            with pytest.warns(UserWarning, match="my_maker"):
                assert restore(tmp_path / "run").bonus() == 7
    finally:
        del sys.modules["my_maker"]


class Counter:
    """A part with a state, which cannot be pickled itself."""

    def __init__(self, count=0):
        self.count = count

    def __reduce__(self):
        raise TypeError("it holds a connection")

    def get_state(self):
        return {"count": self.count}

    def set_state(self, state):
        self.count = state["count"]


def test_a_part_that_cannot_be_pickled_must_be_set_up_and_then_gets_its_state(tmp_path):
    store(tmp_path, Own(counter=Counter(3)))
    with pytest.raises(StateError, match=r"cannot build counter: .*connection.*runner\.setup"):
        restore(tmp_path)
    assert restore(tmp_path, Own(counter=Counter())).counter.count == 3


@configurable
class Bounded(Own, Adjustable):
    policy: object
    limit: int = 5
    value: int = 0

    def check_settings(self):
        if self.value > self.limit:
            raise ConfigError("value exceeds limit.")


def test_an_assigned_setting_that_the_new_arguments_rule_out_is_refused(tmp_path):
    class Raising(Bounded):
        def train(self, runner):
            self.value = 4
            super().train(runner)

    store(tmp_path, Raising(policy=Own().policy))
    with pytest.raises(StateError, match="assigned during the stored run is refused now: value"):
        restore(tmp_path, Raising(policy=Own().policy, limit=1))


@pytest.mark.torch
def test_a_run_with_an_optimizer_of_torch_stays_on_torch(tmp_path):
    import torch

    policy = torch_policy()
    store(tmp_path, Own(policy, optimizer=torch.optim.SGD(policy.parameters())))
    with pytest.raises(StateError, match=r"holds objects of torch.* cannot change back end"):
        restore(tmp_path, backend="np")


@pytest.mark.torch
def test_a_network_written_for_torch_stays_on_torch(tmp_path):
    from garage_lite.torch import policies

    class Mine(policies.GaussianMLPPolicy):
        pass

    store(tmp_path, Own(Mine(SPEC, hidden_sizes=())))
    with pytest.raises(StorageError, match="Mine is code written for torch, and cannot open on np"):
        restore(tmp_path, backend="np")


@pytest.mark.torch
def test_a_layer_that_the_stored_run_refers_to_must_still_exist(tmp_path):
    import torch

    def build(*layers):
        return Own(network=torch.nn.Sequential(torch.nn.Linear(2, 2), *layers))

    algo = build(torch.nn.Tanh())
    algo.watched = {"layer": algo.network[1]}
    store(tmp_path, algo)
    with pytest.raises(StateError, match=r"stored Own had 'network.*1', which this one lacks"):
        restore(tmp_path, build())


def sgd(n_groups):
    import torch

    def make(variables, lr):
        groups = [{"params": variables[i::n_groups]} for i in range(n_groups)]
        return torch.optim.SGD(groups, lr=lr, momentum=0.9)

    return make


def descend(policy, optimizer):
    optimizer.minimize(lambda: sum((weight - 1).square().sum() for weight in policy.parameters()))


@pytest.mark.torch
def test_an_optimizer_refuses_the_state_of_other_variables():
    deep, flat = (
        get_backend("torch").optimizer(torch_policy(hidden_sizes=sizes), kind=sgd(1))
        for sizes in ((2,), ())
    )
    with pytest.raises(StateError, match=r"for other variables: .*hidden_0"):
        flat.set_state(deep.get_state())


@pytest.mark.torch
def test_an_optimizer_that_is_grouped_anew_keeps_its_momentum():
    policy = torch_policy()
    optimizer = policy.backend.optimizer(policy, kind=sgd(1), lr=0.1)
    descend(policy, optimizer)
    twin = copy.deepcopy(policy)
    regrouped = policy.backend.optimizer(twin, kind=sgd(2), lr=0.1)
    regrouped.set_state(optimizer.get_state())
    descend(policy, optimizer)
    descend(twin, regrouped)
    np.testing.assert_array_equal(twin.get_param_values(), policy.get_param_values())


@pytest.mark.torch
def test_options_that_changed_in_training_need_the_same_groups():
    policy, made = torch_policy(), []

    def make(variables, lr):
        made.append(sgd(2)(variables, lr))
        return made[-1]

    optimizer = policy.backend.optimizer(policy, kind=make)
    made[-1].param_groups[0]["momentum"] = 0.5
    with pytest.raises(StateError, match="has 2 groups, but the function makes 1"):
        policy.backend.optimizer(policy, kind=sgd(1)).set_state(optimizer.get_state())


@pytest.mark.torch
def test_a_copy_of_an_optimizer_refuses_a_state_with_other_groups():
    policy = torch_policy()
    one, two = (policy.backend.optimizer(policy, kind=sgd(n)) for n in (1, 2))
    with pytest.raises(StateError, match="has 2 groups, but the function makes 1"):
        copy.deepcopy(one).set_state(two.get_state())


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_variable_is_trained_just_once():
    policy = torch_policy()
    with pytest.raises(ConfigError, match="hold a variable twice"):
        policy.backend.optimizer(policy, kind=lambda variables, lr: sgd(1)(variables * 2, lr))
