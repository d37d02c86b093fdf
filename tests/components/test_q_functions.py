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


def with_biases(backend, biases, observations=None, **arguments):
    """A Q-function for two actions that gives these outputs, whatever it sees."""
    arguments.update(hidden_sizes=(), output_w_init="zeros")
    qf = build(backend, "DiscreteMLPQFunction", observations, spaces.Discrete(2), **arguments)
    backend.assign(qf.named_variables()["output_bias"], np.float32(biases))
    return qf


def test_the_value_of_a_distribution_is_its_mean(any_backend):
    atoms = with_biases(any_backend, np.log([1, 3, 1, 1]), n_atoms=2, v_min=-2, v_max=6)
    assert_close(atoms.get_qval(np.zeros((1, 3))), [[4, 2]])
    quantiles = with_biases(any_backend, [1, 2, 6, 0, 0, 3], n_quantiles=3)
    assert_close(quantiles.get_qval(np.zeros((1, 3))), [[3, 1]])


def test_dueling_centres_each_quantile_over_the_actions(any_backend):
    qf = with_biases(any_backend, [1, 2, 3, 8], n_quantiles=2, dueling=True)
    any_backend.assign(qf.named_variables()["state_value_bias"], np.float32([10, 20]))
    assert_close(any_backend.numpy(qf.outputs(np.zeros((1, 3)))), [[[9, 17], [11, 23]]])


def test_noise_is_factorised_and_applies_only_when_given(any_backend):
    """Sigma is 0.5 / sqrt(4), and the signed roots are (1, 2, 0, 0) in and (3, -1) out."""
    qf = with_biases(any_backend, [10, 20], spaces.Box(0, 1, (4,)), noisy=True)
    observations, noise = np.ones((1, 4), np.float32), np.float32([1, 4, 0, 0, 9, -1])
    assert qf.noise_size == 6
    assert_close(any_backend.numpy(qf(observations, noise)), [[13, 19]])
    assert_close(qf.get_qval(observations), [[10, 20]])


def test_illegal_actions_are_worthless_unless_all_are(any_backend):
    qf = with_biases(any_backend, [1, 2], spaces.Dict(action_mask=spaces.MultiBinary(2)))
    values = qf.get_qval({"action_mask": np.int8([[1, 0], [0, 0]])})
    assert_close(values, [[1, -1e9], [1, 2]])


@pytest.mark.parametrize("clash", [{"n_atoms": 1}, {"v_min": 10}, {"n_quantiles": 5}])
def test_impossible_atoms_are_refused(any_backend, clash):
    with pytest.raises(ConfigError, match="n_atoms needs"):
        build(any_backend, "DiscreteMLPQFunction", **{"n_atoms": 5} | clash)


def test_actions_can_be_scaled_to_their_bounds(any_backend):
    arguments = {"hidden_sizes": (), "normalize_actions": True, **ONES}
    actions = spaces.Box([10, 3], [20, 3])
    qf = build(any_backend, "ContinuousMLPQFunction", actions=actions, **arguments)
    assert_close(qf.get_qval(np.zeros((2, 3)), [[10, 3], [17.5, 3]]), [[-1], [0.5]])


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
