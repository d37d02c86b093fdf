import numpy as np
import pytest
from numpy.testing import assert_allclose

from garage_lite.functional import discounted_returns, generalized_advantages, n_step_returns

TERMINAL, CUT_OFF = [3.8696, 3.43, 1.5], [4.80272, 4.726, 3.3]


def episode(final_discount):
    return {
        "rewards": np.array([1.0, 2, 3]),
        "values": np.array([0.5, 1, 1.5]),
        "next_values": np.array([1, 1.5, 2]),
        "discounts": np.array([0.9, 0.9, final_discount]),
        "ends": np.array([False, False, True]),
    }


@pytest.mark.parametrize(("final_discount", "expected"), [(0, TERMINAL), (0.9, CUT_OFF)])
def test_gae(final_discount, expected):
    assert_allclose(generalized_advantages(**episode(final_discount), gae_lambda=0.8), expected)


@pytest.mark.parametrize("join", [np.concatenate, np.column_stack], ids=["episodes", "envs"])
def test_gae_keeps_episodes_and_envs_apart(join):
    cut_off, terminal = episode(0.9), episode(0)
    both = {name: join([cut_off[name], terminal[name]]) for name in cut_off}
    assert_allclose(generalized_advantages(**both, gae_lambda=0.8), join([CUT_OFF, TERMINAL]))


def test_gae_refuses_to_broadcast():
    with pytest.raises(ValueError, match=r"values \(3, 1\)"):
        generalized_advantages(**{**episode(0), "values": np.zeros((3, 1))}, gae_lambda=0.8)


def test_discounted_returns_leave_their_input_alone():
    rewards = np.array([1.0, 2, 3])
    assert_allclose(discounted_returns(rewards, 0.9), [5.23, 4.7, 3])
    assert_allclose(discounted_returns(rewards, np.array([0.9, 0, 0.9])), [2.8, 2, 3])
    assert_allclose(rewards, [1, 2, 3])


def test_n_step_returns_stop_at_an_episodes_end():
    # The columns: no end, terminal at the second step, cut off there, cut off at the first.
    discounts = np.full((3, 4), 0.9)
    discounts[1, 1] = 0
    returns, discounts, lengths = n_step_returns(
        rewards=np.tile([[1.0], [2], [3]], 4),
        discounts=discounts,
        ends=np.array([[0, 0, 0, 1], [0, 1, 1, 0], [0, 0, 0, 1]], bool),
    )
    assert_allclose(returns, [5.23, 2.8, 2.8, 1])
    assert_allclose(discounts, [0.729, 0, 0.81, 0.9])
    assert_allclose(lengths, [3, 2, 2, 1])
