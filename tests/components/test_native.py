"""Components as the frameworks' own modules, in users' own loops."""

import copy
import gc
import io
import pickle
import weakref

import numpy as np
import pytest

from garage_lite.core import get_backend, pickling
from tests.components.helpers import (
    COMPONENTS,
    COPIERS,
    MIXED,
    RECURRENT,
    assert_close,
    build,
    called,
    inputs_of,
    loss_of,
    main_tensor,
    outputs,
    spec_for,
    users_code,
    weights,
)


def as_in_a_snapshot(value):
    return pickling.load(pickling.dump(value))


@pytest.mark.parametrize("name", COMPONENTS)
def test_the_frameworks_own_optimizer_trains_it(backend, name):
    users, component = users_code(backend), build(backend, name)
    assert backend.is_module(component)
    optimizer, loss = users.native_optimizer(component), loss_of(component)
    before = backend.numpy(loss())
    for _ in range(2):
        users.native_step(component, optimizer, loss)
    assert backend.numpy(loss()) < before


def copying_cases(name, how, copier, kinds):
    marks = getattr(pytest.mark, name)
    return [pytest.param(name, copier, k, marks=marks, id=f"{name}-{how}-{k}") for k in kinds]


TORCH_KINDS = ["built_in", "subclass", "plain", "wrapping", "sequential"]


@pytest.mark.parametrize(
    ("backend_name", "copier", "kind"),
    copying_cases("torch", "deepcopy", copy.deepcopy, TORCH_KINDS)
    + copying_cases("torch", "pickle", COPIERS["pickle"], TORCH_KINDS)
    # A copied Keras optimizer cannot find the variables of a copied Keras network.
    + copying_cases("tf", "snapshot", as_in_a_snapshot, ["built_in", "subclass", "plain"]),
)
def test_an_optimizer_copied_with_it_trains_the_copy(backend, copier, kind):
    users = users_code(backend)
    if kind == "subclass":
        policy = users.ShiftedPolicy(spec_for("GaussianMLPPolicy"), 4)
    else:
        network = users.NETWORKS[kind]() if kind in users.NETWORKS else None
        policy = build(backend, "GaussianMLPPolicy", network=network)
    optimizer = users.native_optimizer(policy)
    users.native_step(policy, optimizer, loss_of(policy))
    before = policy.get_param_values()
    twin_optimizer, twin = copier((optimizer, policy))
    users.native_step(twin, twin_optimizer, loss_of(twin))
    assert (policy.get_param_values() == before).all()
    users.native_step(policy, optimizer, loss_of(policy))
    assert_close(twin.get_param_values(), policy.get_param_values())


def test_a_used_component_can_be_freed(backend):
    policy = build(backend, "GaussianMLPPolicy")
    outputs(policy)
    reference = weakref.ref(policy)
    del policy
    gc.collect()
    assert reference() is None


@pytest.mark.torch
def test_torch_saves_and_loads_its_state_dict():
    import torch

    backend, file = get_backend("torch"), io.BytesIO()
    source, target = (build(backend, "DiscreteQFArgmaxPolicy", normalize_obs=True) for _ in "ab")
    source.update_obs_statistics(*inputs_of(source))
    torch.save(source.state_dict(), file)
    target.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert (outputs(target) == outputs(source)).all()


@pytest.mark.torch
def test_a_torch_hook_sees_acting():
    policy, seen = build(get_backend("torch"), "GaussianMLPPolicy"), []
    policy.actor()
    policy.register_forward_hook(lambda *call: seen.append(call))
    policy.actor().get_action(np.ones(3))
    assert len(seen) == 1


@pytest.mark.torch
@pytest.mark.parametrize("how", COPIERS)
def test_a_torch_copy_stays_frozen_and_in_eval_mode(how):
    policy = users_code(get_backend("torch")).ShiftedPolicy(spec_for("GaussianMLPPolicy"), 4)
    policy.log_std.requires_grad_(False)
    policy.before.eval()
    twin = COPIERS[how](policy)
    assert (twin.training, twin.before.training) == (True, False)
    assert twin.get_param_values().tolist() == policy.get_param_values().tolist()
    frozen = COPIERS[how](policy.requires_grad_(False))
    frozen.set_param_values(frozen.get_param_values())
    assert frozen.get_param_values().shape == (0,)


@pytest.mark.torch
def test_a_torch_component_follows_its_weights_to_another_device():
    baseline = build(get_backend("torch"), "GaussianMLPBaseline")
    [observations] = inputs_of(baseline)
    baseline.fit([{"observations": observations, "returns": np.arange(4)}])
    assert baseline.to("cpu").get_state()["optimizer"] is not None
    baseline.to("meta")
    assert baseline.device == baseline.value(observations).device.type == "meta"


@pytest.mark.tf
@pytest.mark.parametrize("name", COMPONENTS)
def test_it_runs_in_a_tf_function_with_unknown_batch_and_time(name):
    import tensorflow as tf

    component = build(get_backend("tf"), name, MIXED)
    inputs = tf.nest.map_structure(lambda x: x.reshape(2, 2, *x.shape[1:]), inputs_of(component))
    time = 2 if name in RECURRENT else None
    signature = tf.nest.map_structure(
        lambda x: tf.TensorSpec((None, time, *x.shape[2:]), x.dtype), inputs
    )
    function = tf.function(lambda *x: main_tensor(component(*x)), input_signature=signature)
    assert_close(function(*inputs), called(component, *inputs))
    assert_close(called(pickle.loads(pickle.dumps(component))), called(component))


@pytest.mark.tf
def test_tf_lists_the_variables_of_keras_layers_too():
    import tensorflow as tf

    backend = get_backend("tf")
    policy = build(backend, "GaussianMLPPolicy", network=users_code(backend).batch_norm())
    assert policy.parameters.keys() == weights(policy).keys()
    assert all(isinstance(variable, tf.Variable) for variable in policy.parameters.values())
    assert len(policy.trainable_variables) == 5 + len(policy.network.trainable_variables)
    assert len(policy.variables) == len(policy.trainable_variables + policy.non_trainable_variables)


@pytest.mark.tf
def test_tf_checkpoints_and_exports_it(tmp_path):
    import tensorflow as tf

    source, target = (build(get_backend("tf"), "DiscreteQFArgmaxPolicy") for _ in "ab")
    outputs(source)
    path = tf.train.Checkpoint(policy=source).write(str(tmp_path / "checkpoint"))
    tf.train.Checkpoint(policy=target).read(path).assert_consumed()
    assert (called(target) == called(source)).all()
    exported = tf.Module()
    exported.policy = source
    signature = [tf.TensorSpec((None, 3))]
    exported.values = tf.function(lambda x: source(x).values, input_signature=signature)
    tf.saved_model.save(exported, str(tmp_path / "model"))
    loaded = tf.saved_model.load(str(tmp_path / "model"))
    assert_close(loaded.values(*inputs_of(source)), called(source))
