"""A subclass is as fast as its built-in class, unless it changes what that computes."""

import numpy as np
import pytest
from numpy.testing import assert_equal

from garage_lite import spaces
from garage_lite.core import ConfigError, configurable, get_backend
from garage_lite.envs import PointEnv
from garage_lite.experiment import load_policy, save_policy
from garage_lite.sampler import LocalSampler, MultiprocessingSampler
from garage_lite.tools import export
from tests.components.helpers import (
    COPIERS,
    assert_close,
    build,
    called,
    class_of,
    inputs_of,
    loss_of,
    outputs,
    spec_for,
    train,
    users_code,
    weights,
)

SPEC = spec_for("Gaussian")


def harmless(backend, name="GaussianMLPPolicy"):
    mlp = class_of(backend, "MLP")

    class WithAuxiliaryHead(class_of(backend, name)):
        def __init__(self, env_spec, width=5, **arguments):
            super().__init__(
                env_spec, hidden_sizes=[width], output_w_init="orthogonal", **arguments
            )
            self.env_spec, self.hidden_sizes, self.weight = env_spec, [width], 1.0
            self.add_variable("gain", np.ones(2))
            self.auxiliary = mlp(self.n_features, 1)

        def predict_reward(self, observations):
            return self.weight * self.auxiliary(self.features(observations))

    return WithAuxiliaryHead


def test_a_subclass_that_only_adds_acts_in_numpy(backend):
    policy = harmless(backend)(SPEC, normalize_obs=True)
    assert policy.has_built_in_forward
    assert not policy.is_built_in
    for _ in range(2):
        train(policy)
        policy.update_obs_statistics(inputs_of(policy)[0])
        assert policy.actor().backend.name == "np"
        assert_close(outputs(policy.actor()), outputs(policy))


@pytest.mark.parametrize(
    "name", ["DiscreteMLPQFunction", "GaussianMLPBaseline", "GaussianGRUPolicy"]
)
def test_its_numpy_copy_computes_the_same(backend, name):
    component = harmless(backend, name)(spec_for(name))
    train(component)
    twin = component.to_backend("np")
    assert type(twin) is class_of(get_backend("np"), name)
    assert_close(outputs(twin), outputs(component))


def test_other_defaults_and_further_arguments_reach_its_numpy_twin(backend):
    @configurable
    class Small(class_of(backend, "GaussianMLPPolicy")):
        hidden_nonlinearity: str = "relu"
        bonus: float = 0.1

        default_hidden_sizes = (3,)

    policy = Small(SPEC)
    policy.bonus = 0.2
    assert (policy.actor().backend.name, policy.actor().hidden_sizes) == ("np", (3,))
    assert_close(outputs(policy.actor()), outputs(policy))
    assert policy.clone().bonus == 0.2


def test_an_argmax_policy_over_such_a_q_function_acts_in_numpy(backend):
    qf = harmless(backend, "DiscreteMLPQFunction")(spec_for("Discrete"))
    policy = class_of(backend, "DiscreteQFArgmaxPolicy")(qf.env_spec, qf)
    assert policy.actor().backend.name == "np"
    assert_close(outputs(policy.actor()), outputs(policy))
    assert policy.portability_obstacle()


@pytest.mark.both
def test_it_moves_to_another_framework_unless_variables_would_be_lost():
    class Wide(class_of(get_backend("torch"), "GaussianMLPPolicy")):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, hidden_sizes=(9,), **kwargs)

    policy = Wide(SPEC, init_std=0.5)
    assert_close(outputs(policy.to_backend("tf")), outputs(policy))
    with pytest.raises(ConfigError, match=r"has no auxiliary\..*gain"):
        harmless(get_backend("torch"))(SPEC).to_backend("tf")


def test_its_file_and_its_copies_are_of_the_subclass(backend, tmp_path):
    policy = harmless(backend)(SPEC, 7)
    policy.weight = 3.0
    save_policy(policy, tmp_path / "policy.safetensors")
    loaded = load_policy(tmp_path / "policy.safetensors", allow_pickle=True)
    for twin in (loaded, COPIERS["cloudpickle"](policy), policy.clone()):
        assert (type(twin).__name__, twin.weight) == ("WithAuxiliaryHead", 3)
        assert twin.has_built_in_forward
        assert_equal(weights(twin), weights(policy))


def test_its_own_methods_are_not_frozen_by_inference(backend):
    policy = harmless(backend)(SPEC)
    before = policy.infer("predict_reward", *inputs_of(policy))
    policy.weight = 2.0
    assert_close(policy.infer("predict_reward", *inputs_of(policy)), 2 * before)


def test_its_update_is_compiled(backend):
    policy, calls = harmless(backend)(SPEC), []
    optimizer, loss = backend.optimizer(policy), loss_of(policy)

    def update():
        calls.append(None)
        return optimizer.minimize(loss)

    step = backend.compile(update)
    for _ in range(8):
        step()
    assert len(calls) <= 4


def test_workers_act_as_it_does(backend):
    policy = harmless(backend)(PointEnv().spec)
    with MultiprocessingSampler(PointEnv, n_workers=1, seed=1) as sampler:
        steps = sampler.obtain_steps(policy, 4)
    assert_equal(steps.actions, LocalSampler(PointEnv, seed=1).obtain_steps(policy, 4).actions)


def test_it_is_exported_to_onnx(backend, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    policy = harmless(backend)(SPEC)
    save_policy(policy, tmp_path / "policy.safetensors")
    export(tmp_path, tmp_path / "policy.onnx", allow_pickle=True)
    [batch] = inputs_of(policy)
    session = onnxruntime.InferenceSession(tmp_path / "policy.onnx")
    [actions] = session.run(None, {"observation": batch})
    assert_close(actions, policy.get_actions(batch, deterministic=True)[0])


@pytest.mark.both
def test_it_is_exported_from_torch_to_a_saved_model(tmp_path):
    import tensorflow as tf

    policy = harmless(get_backend("torch"))(SPEC)
    export(policy, tmp_path / "model")
    [batch], model = inputs_of(policy), tf.saved_model.load(str(tmp_path / "model"))
    actions = model.signatures["serving_default"](observation=batch)["action"]
    assert_close(actions, policy.get_actions(batch, deterministic=True)[0])


@pytest.mark.parametrize(
    "name",
    [
        *("__call__", "forward", "features", "memories", "head", "distribution"),
        *("act", "get_action", "get_actions", "reset", "_step", "_get"),
    ],
)
def test_an_override_on_the_path_of_acting_is_run(backend, name):
    base = class_of(backend, "GaussianMLPPolicy")

    def method(self, *args, **kwargs):
        return getattr(base, name)(self, *args, **kwargs)

    overriding = type("Overriding", (base,), {name: method})
    mixed = type("Mixed", (type("Mixin", (), {name: method}), base), {})
    for cls in (overriding, mixed, type("Derived", (overriding,), {})):
        policy = cls(SPEC)
        assert policy.actor() is policy
        with pytest.raises(ConfigError, match="code of its own"):
            policy.to_backend("np")


def test_a_method_that_is_assigned_is_run_until_it_is_deleted(backend):
    policy = build(backend, "GaussianMLPPolicy")
    before, features = outputs(policy), policy.features
    policy.features = lambda observations: 0 * features(observations)
    assert not policy.actor().get_actions(*inputs_of(policy))[1]["mean"].any()
    assert not policy.get_actions(*inputs_of(policy))[1]["mean"].any()
    del policy.features
    assert policy.actor().backend.name == "np"
    assert_close(outputs(policy), before)


def test_a_constructor_that_replaces_a_part_of_the_forward_pass_is_obeyed(backend):
    mlp, base = class_of(backend, "MLP"), class_of(backend, "GaussianMLPPolicy")

    class OwnLayer(base):
        def __init__(self):
            super().__init__(SPEC)
            self._mean = mlp(self.n_features, 2)

    class OneStd(base):
        def __init__(self):
            super().__init__(SPEC)
            self.add_variable("log_std", np.zeros(1))

    class LateArgument(base):
        def __init__(self):
            super().__init__(SPEC)
            self.hidden_nonlinearity = "relu"

    for cls in (OwnLayer, OneStd, LateArgument):
        policy = cls()
        assert policy.actor() is policy
        assert_close(policy.get_actions(*inputs_of(policy))[1]["mean"], called(policy))


@pytest.mark.torch
def test_hooks_and_parametrizations_are_run():
    import torch

    backend = get_backend("torch")
    hooked, parametrized = (harmless(backend)(SPEC) for _ in range(2))
    assert hooked.actor() is not hooked
    handle = hooked.register_forward_hook(lambda *_: None)
    assert hooked.actor() is hooked
    handle.remove()
    assert hooked.actor() is not hooked
    torch.nn.utils.parametrize.register_parametrization(parametrized, "log_std", torch.nn.Tanh())
    assert parametrized.actor() is parametrized


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("hidden_sizes", (9,)),
        ("min_std", 0.5),
        ("normalize_obs", True),
        ("network", "mine"),
        ("device", "cuda"),
        ("env_spec", spec_for("Gaussian", spaces.Box(0, 1, (9,)))),
    ],
)
def test_an_argument_that_shapes_the_network_is_refused(any_backend, name, value):
    for policy in (build(any_backend, "GaussianMLPPolicy"), harmless(any_backend)(SPEC)):
        before = getattr(policy, name)
        with pytest.raises(ConfigError, match=f"{name} cannot change"):
            setattr(policy, name, value)
        setattr(policy, name, before)
        policy.name = "renamed"
        assert getattr(policy, name) == before
        assert policy.clone().has_built_in_forward


def test_a_forward_pass_of_ones_own_may_read_an_assigned_argument(backend):
    policy = users_code(backend).ShiftedPolicy(SPEC, 4)
    policy.min_std = 0.5
    assert policy.clone().min_std == 0.5


def test_a_stored_subclass_with_an_assigned_argument_opens_whole(any_backend):
    policy = harmless(any_backend)(SPEC)
    state = policy.get_state()
    state["attributes"]["min_std"] = 2.0
    policy.set_state(state)
    assert policy.clone().min_std == 2
    assert_close(outputs(policy.actor()), outputs(policy))


def test_another_q_function_takes_effect(backend):
    policy = build(backend, "DiscreteQFArgmaxPolicy")
    outputs(policy), policy.actor()
    policy.qf = qf = build(backend, "DiscreteMLPQFunction", hidden_sizes=(3, 3))
    for acting in (policy, policy.actor(), policy.clone()):
        assert_close(outputs(acting)[:, -4:], outputs(qf))
    with pytest.raises(ConfigError, match="must be a network"):
        policy.qf = None
