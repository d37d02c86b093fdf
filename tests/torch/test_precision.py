"""`precision="bfloat16"`. Where the CPU lacks it, torch imitates the instructions."""

import copy
import functools

import numpy as np
import pytest

import garage_lite
from garage_lite.algos import PPO
from garage_lite.core import ConfigError, configurable, get_backend, set_seed
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.recipes import make_algorithm
from tests.algos.model_based.helpers import tiny_model_based
from tests.torch.helpers import operations_of, pretend_cpu_has, small_run, weights_after

pytestmark = pytest.mark.torch

WIDE = {"hidden_sizes": (32, 32)}


@pytest.fixture(autouse=True)
def _with_bfloat16(monkeypatch):
    pretend_cpu_has(monkeypatch, avx512_bf16=True)


def lose_bfloat16(monkeypatch):
    pretend_cpu_has(monkeypatch, avx512_bf16=False, amx_bf16=False, bf16=False)


@pytest.mark.parametrize(("width", "expected"), [(32, 32.0), (31, 32.03125)])
def test_wide_layers_round_their_operands_and_give_float32(width, expected):
    import torch

    b, x = get_backend("torch"), torch.full((2, 32), 1 + 2**-10)
    kernel, bias = torch.ones(32, width, requires_grad=True), torch.zeros(width)
    with b.computing_in("bfloat16"):
        results = [b.linear(x, kernel, bias), x @ kernel, torch.nn.functional.linear(x, kernel.T)]
        (gradient,) = b.gradients(lambda: b.linear(x, kernel, bias).sum(), [kernel])
        with b.computing_in("float32"):
            assert b.linear(x, kernel, bias)[0, 0] == 32.03125
    assert [float(each.detach()[0, 0]) for each in results] == [expected] * 3
    assert gradient[0, 0] == expected / 16
    assert {each.dtype for each in (*results, gradient)} == {torch.float32}


def test_our_convolutions_and_a_users_round_too():
    import torch

    b, images = get_backend("torch"), torch.full((1, 2, 2, 1), 1 + 2**-10)
    users = torch.nn.Conv2d(1, 1, 2, bias=False)
    torch.nn.init.ones_(users.weight)
    with b.computing_in("bfloat16"), b.no_grad():
        ours = b.conv2d(images, torch.ones(1, 2, 2, 1), torch.zeros(1), (1, 1), ((0, 0), (0, 0)))
        theirs = b.call_network(users, [images.permute(0, 3, 1, 2)], training=False)
    assert [(float(each), each.dtype) for each in (ours, theirs)] == [(4, torch.float32)] * 2


@pytest.mark.parametrize("name", ["ppo", "dqn", "sac"])
def test_training_is_near_float32_and_replays_to_the_bit(name):
    exact = weights_after(small_run(name, **WIDE), 2)
    replayed, in_python = (
        weights_after(small_run(name, precision="bfloat16", compile=compile, **WIDE), 2)
        for compile in (None, False)
    )
    np.testing.assert_array_equal(replayed, in_python)
    assert 0 < np.abs(replayed - exact).mean() < 2e-4


def test_an_assignment_acts_at_once_and_is_kept_on_resume(tmp_path):
    runner = small_run("ppo", tmp_path, **WIDE)
    runner.train(1, 16)
    runner.algo.precision = "bfloat16"
    assert ("addmm", "bfloat16") in operations_of(lambda: runner.resume(2))
    restored = LocalRunner(tmp_path / "branch", console=False)
    restored.restore(tmp_path)
    for each in (runner, restored):
        each.resume(3)
    np.testing.assert_array_equal(*(each.policy.get_param_values() for each in (runner, restored)))


@pytest.mark.parametrize("name", ["maml-ppo", "mbpo"])
def test_meta_learning_and_model_based_updates_obey(name):
    tiny = {"meta_batch_size": 2, "rollouts_per_meta_task": 2, "update_epochs": 1}
    config = {**WIDE, "precision": "bfloat16", **(tiny_model_based(name) or tiny)}
    env = GymEnv("garage_lite/PointNavigation-v0", max_episode_length=4)
    if name == "mbpo":
        config.update(min_buffer_size=8, minibatch_size=8, train_every=16)
    runner = LocalRunner(console=False)
    runner.setup(make_algorithm(name, env.spec, backend="torch", config=config), env)
    assert {("mm", "bfloat16"), ("bmm", "bfloat16")} & {*operations_of(lambda: runner.train(1, 32))}


def test_expert_iteration_obeys(tmp_path):
    from garage_lite.multiagent import train_self_play

    config = {**WIDE, "precision": "bfloat16", "budget": 2, "minibatch_size": 32, "n_envs": 2}
    config.update(eval_episodes=0, batch_size=16, backend="torch", steps=16, out=tmp_path)
    seen = operations_of(
        lambda: train_self_play("TicTacToe-v0", "exit", config=config, console=False)
    )
    assert ("addmm", "bfloat16") in seen


@pytest.mark.parametrize("name", ["trpo", "maml-trpo", "cem"])
def test_algorithms_that_cannot_obey_refuse(name):
    algo = make_algorithm(name, spec := GymEnv("CartPole-v1").spec, backend="torch")
    with pytest.raises(ConfigError, match="cannot use precision='bfloat16', since"):
        algo.precision = "bfloat16"
    assert algo.precision == "float32"
    with pytest.raises(ConfigError, match="cannot use precision='bfloat16', since"):
        make_algorithm(name, spec, backend="torch", config={"precision": "bfloat16"})


@pytest.mark.parametrize("value", ["float16", 16, None])
def test_other_values_are_refused(value):
    with pytest.raises(ConfigError, match="Unknown precision"):
        small_run("ppo", precision=value)


def test_a_cpu_without_it_refuses_but_can_go_on_in_float32(tmp_path, monkeypatch):
    small_run("ppo", tmp_path, precision="bfloat16").train(1, 16)
    lose_bfloat16(monkeypatch)
    with pytest.raises(ConfigError, match="needs instructions"):
        small_run("ppo", precision="bfloat16")
    with pytest.raises(ConfigError, match="needs instructions"):
        garage_lite.resume(tmp_path, steps=32, console=False)
    runner = LocalRunner(console=False)
    runner.restore(tmp_path)
    runner.algo.precision = "float32"
    runner.resume(2)
    assert runner.algo.count_gradient_steps() == 16


class SetsItFirst(PPO):
    def __init__(self, *args, **kwargs):
        self.precision = 4
        super().__init__(*args, **kwargs)


class CountsWithIt(PPO):
    precision = 2

    def learn(self, steps, progress=0.0):
        self.precision += 1
        super().learn(steps, progress)


class HasAConstant(PPO):
    precision = 4


class HasAProperty(PPO):
    precision = property(lambda self: 4)


@configurable
class HasAField(PPO):
    precision: int = 4


@configurable
class HasAConstantBesideFields(PPO):
    precision = 4
    digits: int = 2


@configurable
class HasOtherFields(PPO):
    digits: int = 2


class MeansOurs(PPO):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.precision = "bfloat16"


def run_of(cls, folder=None, **settings):
    set_seed(1)
    env = GymEnv("CartPole-v1")
    policy = backend_module("torch", "policies").CategoricalMLPPolicy(env.spec, **WIDE)
    baseline = backend_module("torch", "baselines").GaussianMLPBaseline(env.spec, **WIDE)
    runner = LocalRunner(folder, console=False)
    runner.setup(cls(env.spec, policy, baseline, update_epochs=2, **settings), env)
    return runner


@pytest.mark.parametrize(
    "cls",
    [SetsItFirst, CountsWithIt, HasAConstant, HasAProperty, HasAField, HasAConstantBesideFields],
)
def test_a_subclass_keeps_a_precision_of_its_own(cls, tmp_path):
    with pytest.warns(UserWarning, match="precision is taken for your own"):
        run_of(cls, tmp_path).train(1, 16)
    algo = garage_lite.resume(tmp_path, steps=32, console=False).algo
    assert (algo.precision, copy.deepcopy(algo).precision) == (4, 4)
    np.testing.assert_array_equal(algo.policy.get_param_values(), weights_after(run_of(PPO), 2))


@pytest.mark.filterwarnings("error")
def test_a_subclass_can_choose_bfloat16():
    for runner in (run_of(MeansOurs), run_of(HasOtherFields, precision="bfloat16")):
        assert ("addmm", "bfloat16") in operations_of(functools.partial(runner.train, 1, 16))
