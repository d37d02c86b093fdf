import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError
from tests.components.helpers import Q_FUNCTIONS, assert_close, build, called, inputs_of

ONES = {"hidden_w_init": "ones", "hidden_b_init": "zeros", "output_w_init": "ones"}


@pytest.mark.parametrize("name", Q_FUNCTIONS)
def test_get_qval_gives_what_a_call_gives(any_backend, name):
    qf = build(any_backend, name)
    values = qf.get_qval(*inputs_of(qf, 3))
    assert values.shape == ((3, 1) if name.startswith("Continuous") else (3, 4))
    assert_close(values, called(qf, *inputs_of(qf, 3)))


def test_the_action_joins_the_observation(any_backend):
    qf = build(any_backend, "ContinuousMLPQFunction", **ONES)
    assert_close(qf.get_qval([np.ones(3)], [[2, 2]]), [[5 * (3 + 4)]])


def test_the_action_joins_the_features_of_the_convolutions(any_backend):
    qf = build(any_backend, "ContinuousCNNQFunction", **ONES)
    white = np.full((1, 6, 5, 3), 255, np.uint8)
    assert_close(qf.get_qval(white, [[2, 2]]), [[5 * (27 * 4 * 3 * 3 + 4)]])


def test_the_value_is_differentiable_in_the_action(backend):
    qf = build(backend, "ContinuousMLPQFunction", **ONES)
    observations, actions = backend.tensors((np.ones((1, 3)), np.ones((1, 2))))
    [gradient] = backend.gradients(lambda: backend.sum(qf(observations, actions)), [actions])
    assert_close(backend.numpy(gradient), [[5, 5]])


@pytest.mark.parametrize("name", ["DiscreteMLPQFunction", "DiscreteCNNQFunction"])
def test_dueling_adds_a_state_value_to_centred_advantages(any_backend, name):
    qf = build(any_backend, name, dueling=True, output_w_init="zeros")
    any_backend.assign(qf.named_variables()["output_bias"], np.float32([1, 2, 3, 6]))
    any_backend.assign(qf.named_variables()["state_value_bias"], np.float32([10]))
    assert_close(qf.get_qval(*inputs_of(qf, 1)), [[8, 9, 10, 13]])


def test_a_batch_too_large_for_one_pass_keeps_its_order(any_backend):
    wide = spaces.Box(0, 255, (2**16,), np.uint8)
    qf = build(any_backend, "ContinuousMLPQFunction", wide, hidden_sizes=(), **ONES)
    observations, numbers = wide.zeros(131), np.arange(131)[:, None]
    observations[:, :1] = numbers
    assert_close(qf.get_qval(observations, np.hstack([numbers, numbers])), 3 * numbers)


def test_actions_that_do_not_match_are_refused(any_backend):
    qf = build(any_backend, "ContinuousMLPQFunction")
    with pytest.raises(ValueError, match="4 observations and 1 actions"):
        qf.get_qval(np.zeros((4, 3)), np.zeros((1, 2)))
    with pytest.raises(ValueError, match=r"\(2, 4\).*\(2,\)"):
        called(qf, np.zeros((4, 3)), np.zeros((2, 4)))


@pytest.mark.parametrize("name", Q_FUNCTIONS)
def test_the_wrong_kind_of_actions_is_refused(any_backend, name):
    wrong = spaces.Discrete(2) if name.startswith("Continuous") else spaces.Box(-1, 1, (2,))
    with pytest.raises(ConfigError, match=r"needs (Discrete|Box) actions"):
        build(any_backend, name, actions=wrong)
