import numpy as np
import pytest
from numpy.testing import assert_equal

from garage_lite import spaces
from garage_lite.core import get_backend
from garage_lite.experiment import load_policy, save_policy
from tests.components.helpers import (
    COPIERS,
    MIXED,
    assert_close,
    build,
    class_of,
    inputs_of,
    weights,
)

SPACE = spaces.Box(0, 4000, (1,))


def after_many(backend, name="CategoricalMLPPolicy", count=2**25):
    """As after `count` observations with the mean 1800 and the variance 1."""
    component = build(backend, name, SPACE, normalize_obs=True)
    for key, variable in component.named_variables().items():
        for suffix, value in {"obs_mean": [1800], "obs_std": [1], "obs_count": count}.items():
            if key.endswith(suffix):
                backend.assign(variable, np.float32(value))
    return component


def take(component, n, value=1810):
    for _ in range(n):
        component.update_obs_statistics(np.float32([[value]]))


def test_single_observations_move_the_statistics_of_millions(any_backend):
    policy, n = after_many(any_backend), 1000
    take(policy, n)
    share, found = n / (2**25 + n), weights(policy)
    assert found["obs_count"] == 2**25 + n
    assert found["obs_mean"] == np.float32(1800 + 10 * share) != 1800
    assert found["obs_std"] == np.float32(np.sqrt((1 - share) * (1 + 100 * share)))


@pytest.mark.parametrize("name", ["CategoricalMLPPolicy", "DiscreteQFArgmaxPolicy"])
def test_copies_and_files_go_on_exactly(backend, name, tmp_path):
    policy, restored = after_many(backend, name), after_many(backend, name)
    take(policy, 3)
    restored.set_state(policy.get_state())
    save_policy(policy, tmp_path / "policy.safetensors")
    twins = [copier(policy) for copier in COPIERS.values()]
    twins += [restored, load_policy(tmp_path), policy.to_backend("np")]
    for each in (policy, *twins):
        take(each, 2)
    [exact] = policy.get_state()["obs_statistics"].values()
    assert exact["count"] == 2**25 + 5
    for twin in twins:
        assert_equal(twin.get_state(), policy.get_state())


def test_a_state_without_them_goes_on_from_its_variables(any_backend):
    policy, state = after_many(any_backend), after_many(any_backend, count=3).get_state()
    take(policy, 3)
    del state["obs_statistics"]
    policy.set_state(state)
    take(policy, 1, 1804)
    assert (weights(policy)["obs_mean"], weights(policy)["obs_count"]) == (1801, 4)


def test_a_variable_that_is_overwritten_has_the_last_word(backend):
    edited, followed = after_many(backend), after_many(backend)
    take(edited, 3), take(followed, 3)
    state = edited.get_state()
    state["variables"].update(obs_mean=np.float32([8]), obs_count=np.float32(1))
    edited.set_state(state)
    backend.polyak(followed, edited, 1.0)
    for policy in (edited, followed):
        take(policy, 1, 10)
        assert (weights(policy)["obs_mean"], weights(policy)["obs_count"]) == (9, 2)


def test_a_constant_has_no_spread_to_pass_on(any_backend):
    policy = class_of(any_backend, "CategoricalMLPPolicy")(
        after_many(any_backend).env_spec, normalize_obs=True
    )
    take(policy, 3, 0)
    take(policy, 1, 4e-4)
    assert weights(policy)["obs_std"] == pytest.approx(np.std([0, 0, 0, 4e-4]))


@pytest.mark.torch
def test_statistics_of_tensors_are_taken_on_their_device():
    from tests.devices.fake_gpu import fake_gpu

    with fake_gpu() as gpu:
        options = {"observations": MIXED, "normalize_obs": True, "device": gpu.device}
        policy, other = (
            build(get_backend("torch"), "GaussianCNNPolicy", **options) for _ in range(2)
        )
        (observations,) = inputs_of(policy, 50)
        other.update_obs_statistics(observations)
        tensors = policy.backend.tensors(observations)
        gpu.copies.clear()
        policy.update_obs_statistics(tensors)
        assert 0 < max(np.prod(each.shape) for each in gpu.copies) < 50
        for name in ("parts_0_obs_mean", "parts_0_obs_std", "parts_0_obs_count"):
            assert_close(weights(policy)[name], weights(other)[name])
        tensors["parts"] = tensors["parts"][0][:, :2], tensors["parts"][1]
        with pytest.raises(ValueError, match="do not fit"):
            policy.update_obs_statistics(tensors)
