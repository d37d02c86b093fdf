"""Flat parameters, states, copies and moves between back ends."""

import inspect
import io
import pickle
import subprocess
import sys
from pathlib import Path

import cloudpickle
import numpy as np
import pytest

from garage_lite.core import ConfigError, StateError, StorageError, get_backend, set_seed
from tests.components.helpers import (
    COMPONENTS,
    COPIERS,
    MIXED,
    assert_close,
    build,
    called,
    class_of,
    inputs_of,
    outputs,
    spec_for,
    train,
    users_code,
    weights,
)

UNUSUAL = {"hidden_nonlinearity": "elu", "layer_normalization": True, "normalize_obs": True}


def used(backend, name):
    """A component with unusual arguments, whose weights and statistics have moved."""
    component = build(backend, name, MIXED, **UNUSUAL)
    component.update_obs_statistics(inputs_of(component)[0])
    train(component)
    return component


def unpickled_elsewhere(data, report):
    """The value of the expression `report` in a fresh process, where `loaded` is the data."""
    code = (
        "import pickle, sys; loaded = pickle.load(sys.stdin.buffer)\n"
        "from tests.components.helpers import called\n"
        f"sys.stdout.buffer.write(pickle.dumps({report}))"
    )
    root = Path(__file__).parents[2]
    result = subprocess.run([sys.executable, "-c", code], input=data, capture_output=True, cwd=root)
    assert result.returncode == 0, result.stderr.decode()
    return pickle.loads(result.stdout)


@pytest.mark.parametrize("name", COMPONENTS)
def test_copies_are_equal_and_independent_before_and_after_use(backend, name):
    component = build(backend, name, **UNUSUAL)
    before = called(component)
    early = [copier(component) for copier in COPIERS.values()]
    outputs(component)
    component.update_obs_statistics(inputs_of(component)[0])
    train(component)
    after = called(component)
    late = [copier(component) for copier in COPIERS.values()]
    component.set_param_values(0 * component.get_param_values())
    assert not np.allclose(before, after)
    for twins, expected in ((early, before), (late, after)):
        for twin in twins:
            assert type(twin) is type(component)
            assert (called(twin) == expected).all()
            assert getattr(twin, "qf", twin).arguments() == (
                getattr(component, "qf", component).arguments()
            )


def test_a_clone_acts_with_its_own_weights(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy", name="first")
    expected, twin = outputs(policy), policy.clone("second")
    twin.set_param_values(np.zeros_like(twin.get_param_values()))
    assert not outputs(twin).any()
    assert (outputs(policy) == expected).all()
    assert (policy.name, twin.name, twin.clone().name) == ("first", "second", "second")


def test_a_copy_draws_the_same_actions_and_leaves_the_seed_alone(any_backend):
    def next_weights(copier):
        set_seed(0)
        policy = build(any_backend, "GaussianMLPPolicy")
        policy.get_action(np.ones(3))
        twin = copier(policy)
        if twin is not policy:
            assert (twin.get_action(np.ones(3))[0] == policy.get_action(np.ones(3))[0]).all()
        return build(any_backend, "GaussianMLPPolicy").get_param_values().tolist()

    for copier in COPIERS.values():
        assert next_weights(copier) == next_weights(lambda policy: policy)


def test_pickles_open_in_a_fresh_process(backend):
    users = users_code(backend)
    components = [used(backend, name) for name in COMPONENTS]
    components += [
        build(backend, "GaussianMLPPolicy", network=n()) for n in users.NETWORKS.values()
    ]
    components += [
        users.ShiftedPolicy(spec_for("GaussianMLPPolicy"), 4, shift=1.0),
        build(backend, "GaussianMLPPolicy", hidden_nonlinearity=lambda x: x * x),
    ]
    data = pickle.dumps([dumps(components) for dumps in (pickle.dumps, cloudpickle.dumps)])
    report = "[called(component) for data in loaded for component in pickle.loads(data)]"
    for result, component in zip(unpickled_elsewhere(data, report), components * 2, strict=True):
        assert_close(result, called(component))


def test_a_numpy_twin_takes_its_statistics_to_a_process_with_no_framework(backend):
    policy = build(backend, "GaussianMLPPolicy", normalize_obs=True)
    observations = np.random.default_rng(0).normal(1000, 1, (8, 3))
    policy.update_obs_statistics(observations)
    data = pickle.dumps((policy.to_backend("np"), observations))
    report = "(called(*loaded), {'torch', 'tensorflow'} & sys.modules.keys())"
    means, frameworks = unpickled_elsewhere(data, report)
    assert_close(means, called(policy, observations))
    assert not frameworks


def test_a_pickle_holds_public_names_and_arrays_only(any_backend):
    names = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    policy = build(any_backend, "DiscreteQFArgmaxPolicy", MIXED)
    outputs(policy.actor())
    Noting(io.BytesIO(pickle.dumps(policy))).load()
    ours = {"garage_lite.core.blueprint.unpickle", "garage_lite.spaces.base.unpickle"}
    assert {name for name in names if not name.startswith("numpy")} == ours


def test_a_pickle_from_a_gpu_opens_on_the_cpu_and_a_newer_one_is_refused(any_backend):
    load, (version, name, arguments), _ = build(any_backend, "GaussianMLPPolicy").__reduce__()
    with pytest.warns(UserWarning, match="opens on the CPU"):
        assert load(version, name, {**arguments, "device": "cuda:99"}).device == "cpu"
    with pytest.raises(StorageError, match="upgrade garage_lite"):
        load(version + 1, name, arguments)


@pytest.mark.parametrize("name", COMPONENTS)
def test_flat_parameters_carry_the_trained_weights(backend, name):
    source, target = build(backend, name), build(backend, name)
    assert not np.allclose(called(target), called(source))
    values = source.get_param_values()
    target.set_param_values(values)
    values[:] = 0
    assert (called(target) == called(source)).all()
    with pytest.raises(StateError, match=f"has {len(values)} parameters"):
        target.set_param_values(values[1:])


def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(any_backend):
    policy = build(any_backend, "GaussianMLPPolicy")
    before = called(policy)
    with pytest.raises(StateError, match=r"hidden_0_bias it has \(7,\).* has \(5,\)"):
        policy.set_state(build(any_backend, "GaussianMLPPolicy", hidden_sizes=(7,)).get_state())
    assert (called(policy) == before).all()


@pytest.mark.parametrize("tau", [1.0, 0.25])
def test_a_target_network_gets_the_observation_statistics(backend, tau):
    qf = build(backend, "DiscreteMLPQFunction", normalize_obs=True)
    target, start = qf.clone(), qf.get_param_values()
    qf.update_obs_statistics(np.full((2, 3), 5.0))
    qf.set_param_values(start + 1)
    backend.polyak(target, qf, tau)
    assert weights(target)["obs_mean"].tolist() == [5, 5, 5]
    assert_close(target.get_param_values(), start + tau)


@pytest.mark.parametrize("name", COMPONENTS)
def test_a_component_moves_to_numpy_and_back(backend, name):
    component = used(backend, name)
    twin = component.to_backend("np")
    assert type(twin) is class_of(get_backend("np"), name)
    assert (twin.get_param_values() == component.get_param_values()).all()
    assert_close(called(twin), called(component))
    assert (called(twin.to_backend(backend.name)) == called(component)).all()


def test_what_cannot_move_says_why(backend):
    users = users_code(backend)
    for component, reason in [
        (build(backend, "GaussianMLPPolicy", output_nonlinearity=users.sine), "output_nonlinear"),
        (build(backend, "DiscreteQFArgmaxPolicy", network=users.Plain()), "its network exists"),
        (users.ShiftedPolicy(spec_for("GaussianMLPPolicy"), 4), "code of its own"),
    ]:
        with pytest.raises(ConfigError, match=reason):
            component.to_backend("np")
    with pytest.raises(ConfigError, match="Did you mean 'torch'"):
        build(backend, "GaussianMLPPolicy").to_backend("pytorch")


@pytest.mark.both
@pytest.mark.parametrize("name", COMPONENTS)
def test_torch_and_tf_start_alike_and_agree_after_updates(name):
    torch, tf = get_backend("torch"), get_backend("tf")
    assert inspect.signature(class_of(torch, name)) == inspect.signature(class_of(tf, name))
    pair = []
    for backend in (torch, tf):
        set_seed(3)
        pair.append(build(backend, name, MIXED, **UNUSUAL))
    assert weights(pair[0]).keys() == weights(pair[1]).keys()
    assert (pair[0].get_param_values() == pair[1].get_param_values()).all()
    for component in pair:
        train(component, steps=3)
    assert_close(called(pair[0]), called(pair[1]), 1e-4)
    assert_close(called(pair[0].to_backend("tf")), called(pair[0]))
    assert_close(called(pair[1].to_backend("torch")), called(pair[1]))


@pytest.mark.both
def test_a_baseline_goes_on_fitting_on_the_other_back_end():
    torch = get_backend("torch")
    policy = build(torch, "GaussianMLPPolicy")
    baseline = build(torch, "GaussianMLPBaseline", trunk=policy, update_epochs=2, minibatch_size=4)
    path = {"observations": inputs_of(baseline, 8)[0], "returns": np.arange(8)}
    baseline.fit([path])
    moved = baseline.to_backend("tf")
    for one in (baseline, moved):
        one.fit([path])
    assert_close(moved.predict(path), baseline.predict(path), 1e-4)


@pytest.mark.both
def test_parts_from_two_back_ends_are_refused():
    torch, tf = get_backend("torch"), get_backend("tf")
    qf = build(tf, "DiscreteMLPQFunction")
    with pytest.raises(ConfigError, match="needs one back end"):
        class_of(torch, "DiscreteQFArgmaxPolicy")(qf.env_spec, qf)
    with pytest.raises(ConfigError, match="needs one back end"):
        build(tf, "GaussianMLPBaseline", trunk=build(torch, "GaussianMLPPolicy"))
    for own, other in ((torch, tf), (tf, torch)):
        for arguments in (
            {"network": users_code(other).Plain()},
            {"hidden_nonlinearity": users_code(other).relu},
            {"hidden_w_init": users_code(other).ones},
        ):
            with pytest.raises(ConfigError, match=own.name):
                build(own, "GaussianMLPPolicy", **arguments)
