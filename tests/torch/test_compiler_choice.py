"""A long run chooses the compiler by itself. Here 80 steps are long, and nothing is compiled."""

import json
import sys

import numpy as np
import pytest

import garage_lite
from garage_lite.experiment import ExperimentContext, LocalRunner
from tests.torch.helpers import small_run, weights_after

pytestmark = pytest.mark.torch


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """The records that went to the compiler. Like that, its stand-in rounds Adam differently."""
    from garage_lite.torch import inductor, kernels

    def build(record, inputs):
        records.append(record)
        held, adam = [x.detach() for x in record.outside], {"_fused_adam_": kernels.plain_adam}
        return lambda inputs: record.interpret([*inputs, *held], adam)

    records = []
    monkeypatch.setattr(inductor, "build", build)
    monkeypatch.setattr("garage_lite.algos.compiler_choice._STEPS_BEFORE_WATCHING", 16)
    monkeypatch.setattr("garage_lite.torch.backend._CALLS_THAT_PAY", 80)
    monkeypatch.setenv("CXX", sys.executable)
    return records


def stop_at(epoch):
    return lambda runner: runner.epoch == epoch and runner.stop()


def long_run(folder=None, **config):
    runner = small_run("ppo", folder, lr=1e-3, clip_range=0.2, **config)
    runner.callbacks.append(stop_at(11))
    return runner


def test_it_chooses_once_and_resumes_exactly_from_either_side_of_the_choice(tmp_path, compiled):
    whole = long_run(ExperimentContext(tmp_path, snapshot_mode="all"))
    expected = weights_after(whole, 19)
    assert (whole.algo.compile, whole.algo.compile_choice(), len(compiled)) == (None, True, 1)
    assert json.loads((tmp_path / "config.json").read_text())["chose_compiler"] is True
    assert not np.array_equal(expected, weights_after(long_run(auto_compile=False), 19))
    for epoch, total in [(1, 19), (8, 19), (9, 19), (9, 11), (10, 1000)]:
        runner = LocalRunner(tmp_path / f"{epoch}-{total}", callbacks=[stop_at(11)], console=False)
        runner.restore(tmp_path, epoch)
        runner.resume(total)
        np.testing.assert_array_equal(runner.policy.get_param_values(), expected)


def test_a_run_that_chose_against_it_keeps_to_that_with_a_new_total(tmp_path, compiled):
    long_run(tmp_path).train(18, 16)
    garage_lite.resume(tmp_path, steps=10**6, callbacks=[stop_at(21)], console=False)
    assert not compiled
    assert "chose_compiler" not in json.loads((tmp_path / "config.json").read_text())


def test_a_state_from_before_there_was_a_choice_goes_on_without_it(compiled):
    runner = long_run()
    state = runner.algo.get_state()
    del state["compiler_choice"]
    runner.algo.set_state(state)
    runner.train(1000, 16)
    assert not compiled


@pytest.mark.parametrize(
    "case", ["switched off", "in python", "no compiler", "users code", "annealed", "convolutions"]
)
def test_it_is_not_chosen_where_it_would_not_pay(case, compiled, monkeypatch):
    config = {"switched off": {"auto_compile": False}, "in python": {"compile": False}}
    runner = long_run(update_epochs=2, **config.get(case, {}))
    if case == "no compiler":
        monkeypatch.setenv("CXX", "absent-compiler")
    elif case == "users code":
        runner.policy.register_forward_hook(lambda *_: None)
    elif case == "annealed":
        runner.callbacks.append(lambda r: setattr(r.algo, "entropy_weight", 1 / r.epoch))
    elif case == "convolutions":
        import torch

        images, loss = torch.ones(1, 1, 1), type(runner.algo).loss
        with_convolution = lambda *a: loss(*a) + torch.conv1d(images, images).sum()  # noqa: E731
        monkeypatch.setattr(type(runner.algo), "loss", with_convolution)
    runner.callbacks[0] = stop_at(13)
    runner.train(1000, 16)
    assert not compiled
    assert not runner.algo.compile_choice()


def test_it_is_given_up_when_the_update_starts_to_change_in_every_epoch(compiled):
    def anneal(runner):
        runner.algo.entropy_weight = max(0, runner.epoch - 9) / 100

    runner = small_run("ppo")
    runner.callbacks += [anneal, stop_at(16)]
    runner.train(1000, 16)
    assert (runner.algo.compile_choice(), len(compiled)) == (None, 4)


def test_a_run_that_chose_it_can_be_requeued_and_repeated(tmp_path, compiled):
    config = {"batch_size": 16, "n_envs": 1, "minibatch_size": 8, "update_epochs": 4}
    config.update(hidden_sizes=(8,), eval_episodes=0, backend="torch", steps=19 * 16)
    options = {"callbacks": [stop_at(10)], "console": False, "resume": True}
    garage_lite.train("ppo", "CartPole-v1", config=config, out=tmp_path / "a", **options)
    with pytest.warns(UserWarning, match="ended itself"):
        garage_lite.train("ppo", "CartPole-v1", config=config, out=tmp_path / "a", **options)
    stored = json.loads((tmp_path / "a/config.json").read_text())
    again = garage_lite.train("ppo", "CartPole-v1", config=stored, out=tmp_path / "b", **options)
    assert stored["chose_compiler"] is again.algo.compile_choice() is True
