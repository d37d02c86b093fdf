"""Users' own algorithms in plain torch and in plain TensorFlow resume exactly."""

import numpy as np
import pytest

from garage_lite.core import NonFiniteError, StateError
from garage_lite.core.backend import backend_module
from garage_lite.experiment import LocalRunner, tabular
from tests.experiment.helpers import (
    assert_same_run,
    resume,
    rows,
    run_python,
    set_up,
    snapshot_epochs,
    stored_weights,
    train,
    train_and_crash,
)


class Learner:
    def train(self, runner):
        for _ in runner.step_epochs():
            steps = runner.obtain_steps()
            loss = self.step(steps.observations.reshape(-1, 4), steps.actions.ravel())
            tabular.record("Loss", loss)


def make_policy(backend, spec):
    return backend_module(backend, "policies").CategoricalMLPPolicy(spec, hidden_sizes=(4,))


class PlainTorch(Learner):
    """Two critics share a layer, one has a generator, and dropout draws on torch's own."""

    def __init__(self, spec):
        import torch
        from torch import nn

        self.policy, trunk = make_policy("torch", spec), nn.Linear(4, 3)
        self.critics = [nn.Sequential(trunk, nn.Dropout(0.3), nn.BatchNorm1d(3)) for _ in range(2)]
        self.critics[0].rng = np.random.default_rng(1)
        self.critics[0].register_buffer("mask", torch.tensor(-np.inf))
        self.scale = nn.Parameter(torch.ones(()))
        trained = nn.ModuleList([self.policy, *self.critics]).parameters()
        self.optimizer = torch.optim.Adam([*trained, self.scale], lr=0.05)
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(self.optimizer, lambda i: 0.7**i)

    def step(self, observations, actions):
        import torch

        x = torch.tensor(observations) + self.critics[0].rng.normal()
        values = (self.critics[0](x) * self.critics[1](x)).mean(1) * self.scale
        loss = (self.policy(x).log_prob(torch.tensor(actions)) * values).mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.scheduler.step()
        return loss


class PlainKeras(Learner):
    def __init__(self, spec):
        import keras
        import tensorflow as tf

        self.policy = make_policy("tf", spec)
        layer = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.3))
        self.critic = keras.Sequential([keras.Input((4,)), layer])
        self.scale, self.rng = tf.Variable(1.0), tf.random.Generator.from_seed(1)

        class Decay(keras.optimizers.schedules.LearningRateSchedule):
            def __call__(self, step):
                return 0.05 * 0.7 ** tf.cast(step, tf.float32)

        self.optimizer = keras.optimizers.Adam(Decay())
        # Without XLA, TensorFlow may run a Keras optimizer's writes before the loss's reads.
        self.step = tf.function(self._step, jit_compile=True)

    def _step(self, observations, actions):
        import tensorflow as tf

        with tf.GradientTape() as tape:
            x = observations + self.rng.normal(())
            values = self.critic(x)[:, 0] * self.scale
            loss = tf.reduce_mean(self.policy(x).log_prob(actions) * values)
        trained = [*self.policy.trainable_variables, *self.critic.trainable_variables, self.scale]
        self.optimizer.apply_gradients(zip(tape.gradient(loss, trained), trained, strict=True))
        return loss


class OverBackend(Learner):
    """Written once for both back ends, with the networks of its optimizer in a list."""

    def __init__(self, spec, backend):
        self.policy = make_policy(backend, spec)
        self.b, self.others = self.policy.backend, [make_policy(backend, spec)]
        self.optimizer = self.b.optimizer(self.policy, *self.others, lr=0.01)
        self.compiled = self.b.compile(self._step, optimize=False)

    def step(self, observations, actions):
        return self.compiled(observations, actions)["Loss"]

    def _step(self, observations, actions):
        def loss():
            networks = (self.policy, *self.others)
            return sum(self.b.mean(net(observations).log_prob(actions)) for net in networks)

        return self.optimizer.minimize(loss)


PLAIN = {"torch": PlainTorch, "tf": PlainKeras}


def test_plain_framework_code_resumes_exactly(tmp_path, backend):
    make = PLAIN[backend.name]
    whole, cold, warm = (tmp_path / name for name in ("whole", "cold", "warm"))
    train(whole, make)
    train_and_crash(cold, make)
    runner = set_up(warm, make, seed=2)
    runner.restore(cold)
    runner.resume()
    assert_same_run(warm, whole)
    run_python("import sys, garage_lite; garage_lite.resume(sys.argv[1])", cold)
    assert_same_run(cold, whole)


@pytest.mark.parametrize("is_set_up", [False, True])
def test_code_over_the_backend_resumes_exactly(tmp_path, backend_name, is_set_up):
    def make(spec):
        return OverBackend(spec, backend_name)

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(whole, make)
    train_and_crash(broken, make)
    runner = set_up(broken, make, seed=2) if is_set_up else LocalRunner(console=False)
    runner.restore(broken)
    runner.resume()
    assert_same_run(broken, whole)
    assert rows(broken)[-1]["GradientSteps"] == "6"


@pytest.mark.both
def test_code_over_the_backend_changes_back_end(tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    train(whole, lambda spec: OverBackend(spec, "torch"))
    train_and_crash(broken, lambda spec: OverBackend(spec, "torch"))
    assert resume(broken, backend="tf").algo.b.name == "tf"
    np.testing.assert_allclose(stored_weights(broken), stored_weights(whole), atol=1e-4)


@pytest.mark.both
def test_plain_framework_code_refuses_to_change_back_end(tmp_path):
    train_and_crash(tmp_path, PlainTorch)
    with pytest.raises(StateError, match="cannot change back end"):
        resume(tmp_path, backend="tf")


@pytest.mark.torch
def test_a_layer_shared_with_a_policys_network_is_never_split(tmp_path):
    from torch import nn

    from garage_lite.torch.policies import CategoricalMLPPolicy

    class Sharing(Learner):
        def __init__(self, spec):
            layer = nn.Linear(4, 3)
            self.policy = CategoricalMLPPolicy(spec, network=nn.Sequential(layer, nn.Tanh()))
            self.critic = nn.Sequential(layer, nn.Linear(3, 1))

    set_up(tmp_path, Sharing).save()
    for runner in (LocalRunner(), set_up(tmp_path, Sharing)):
        runner.restore(tmp_path)
        assert runner.algo.critic[0] is runner.policy.network[0]


def test_nan_in_an_own_network_reaches_no_file(tmp_path, backend):
    def spoil(runner):
        critic = runner.algo.critic if backend.name == "tf" else runner.algo.critics[1]
        variable = next(iter(backend.variables(critic).values()))
        backend.assign(variable, backend.numpy(variable) * np.nan)

    with pytest.raises(NonFiniteError, match="of Sequential"):
        train(tmp_path, PLAIN[backend.name], gap=1, callbacks=[spoil])
    assert snapshot_epochs(tmp_path) == [0]
