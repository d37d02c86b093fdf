"""The fast paths through TensorFlow's private functions, and life without them."""

import warnings

import numpy as np
import pytest

from garage_lite.core import get_backend
from tests.tf.helpers import SMALL, note_direct_calls, trained

pytestmark = pytest.mark.tf


@pytest.fixture
def lose_private_functions(monkeypatch):
    """TensorFlow itself needs them, so only the library loses its way to them."""
    from garage_lite.tf import internals

    def lose():
        monkeypatch.setattr(internals, "_python", object())
        monkeypatch.setattr(internals, "_gone", set())

    return lose


@pytest.mark.parametrize("name", SMALL)
def test_real_algorithms_call_xla_by_the_short_way(name, monkeypatch):
    from garage_lite.tf import internals

    calls = note_direct_calls(monkeypatch)
    trained(name)
    n_updates = 2 if name == "ppo" else 7
    assert sum(call.attr["_XlaMustCompile"].b for call in calls) == n_updates - 1  # One compiles.
    assert not internals._gone


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_without_them_a_run_warns_once_and_learns_the_same(name, lose_private_functions):
    expected = trained(name, compile=False).policy.get_param_values()
    lose_private_functions()
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        weights = trained(name, compile=False).policy.get_param_values()
    assert len([each for each in seen if "private function" in str(each.message)]) == 1
    np.testing.assert_allclose(weights, expected, atol=1e-6)


@pytest.mark.filterwarnings("ignore:A private function")
def test_without_them_no_grad_still_stops_gradients(lose_private_functions):
    lose_private_functions()
    b = get_backend("tf")
    x = b.tensor(3.0)

    def loss():
        with b.no_grad(), b.no_grad():
            constant = x * x
            (slope,) = b.gradients(lambda: x * x * x, [x])
        return (constant + slope) * x

    assert b.arrays(b.gradients(loss, [x])) == [9 + 27]


def test_a_bad_argument_is_not_blamed_on_tensorflow():
    from garage_lite.tf import internals

    with pytest.raises(AttributeError):
        get_backend("tf").read(["no variable"])
    assert not internals._gone


def test_an_error_in_a_graph_keeps_its_type():
    import tensorflow as tf

    b = get_backend("tf")
    take = b.compile(b.take, optimize=False)
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in"):
        take(np.zeros(2), np.array([5]))


def test_dicts_with_other_keys_get_another_graph():
    b = get_backend("tf")
    difference = b.compile(lambda x: x["b"] - x.get("a", 0.0) + x.get("c", 0.0), optimize=False)
    inputs = [{"b": 5.0, "a": 1.0}, {"a": 1.0, "b": 5.0}, {"b": 5.0, "c": 1.0}]
    assert [float(difference(each)) for each in inputs] == [4, 4, 6]


def test_deterministic_kernels_leave_the_users_choice_as_it_was():
    import tensorflow as tf
    from tensorflow.python.framework.config import is_op_determinism_enabled

    b = get_backend("tf")
    with b.deterministic_kernels():
        with b.deterministic_kernels():
            pass
        assert is_op_determinism_enabled()
        tf.random.set_seed(None)
        with pytest.raises(RuntimeError, match="require a seed"):
            tf.random.normal(())
    assert not is_op_determinism_enabled()
