import itertools

import numpy as np
import pytest
from scipy import special, stats

from garage_lite.functional import Bernoulli, Categorical, Gaussian, Joint, MultiCategorical

LOGITS, OTHER = np.random.default_rng(0).normal(size=(2, 5))


def multi_categorical(b, logits, n):
    """The distribution in `n` rows, every action, and each action's probability."""
    actions = np.array(list(itertools.product([1, 2], [-1, 0, 1])))
    probs = np.outer(special.softmax(logits[:2]), special.softmax(logits[2:])).ravel()
    rows = b.tensor(np.tile(logits, (n, 1)))
    return MultiCategorical(b, rows, sizes=[2, 3], start=[1, -1]), actions, probs


def bernoulli(b, logits, n):
    actions = np.array(list(itertools.product([0, 1], repeat=4)))
    probs = stats.bernoulli.pmf(actions, special.expit(logits[:4])).prod(axis=1)
    rows = b.tensor(np.tile(logits[:4], (n, 1)))
    return Bernoulli(b, rows, shape=(2, 2)), actions.reshape(-1, 2, 2), probs


def assert_close(backend, tensor, expected):
    np.testing.assert_allclose(backend.numpy(tensor), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(("make", "n"), [(multi_categorical, 6), (bernoulli, 16)])
def test_against_enumeration(any_backend, make, n):
    own, actions, probs = make(any_backend, LOGITS, n)
    other, _, other_probs = make(any_backend, OTHER, n)
    assert_close(any_backend, own.log_prob(actions), np.log(probs))
    assert_close(any_backend, own.entropy(), [stats.entropy(probs)] * n)
    assert_close(any_backend, own.kl(other), [stats.entropy(probs, other_probs)] * n)
    assert_close(any_backend, own.mode, [actions[probs.argmax()]] * n)


@pytest.mark.parametrize("make", [multi_categorical, bernoulli])
def test_samples_have_the_joint_frequencies(any_backend, make):
    distribution, actions, probs = make(any_backend, LOGITS, 8000)
    drawn = any_backend.numpy(distribution.sample(np.random.default_rng(0)))
    shares = [(drawn == action).reshape(8000, -1).all(axis=1).mean() for action in actions]
    np.testing.assert_allclose(shares, probs, atol=0.02)


def test_saturated_bits_stay_finite(any_backend):
    bits = Bernoulli(any_backend, any_backend.tensor([[200.0, -200.0]] * 2))
    assert_close(any_backend, bits.log_prob(np.array([[1, 0], [0, 1]])), [0, -400])
    assert_close(any_backend, bits.entropy(), [0, 0])


def test_a_joint_adds_up_its_parts(any_backend):
    b = any_backend

    def joint(probs, mean, std):
        gear = Categorical(b, b.tensor(np.log([probs])))
        steer = Gaussian(b, b.tensor([[mean]]), b.tensor(np.log([std])))
        return Joint(b, {"gear": gear, "rest": (steer,)})

    own, other = joint([0.2, 0.8], 1.0, 2.0), joint([0.5, 0.5], 0.0, 1.0)
    log_prob = own.log_prob({"rest": (np.array([[0.5]]),), "gear": np.array([0])})
    assert_close(b, log_prob, [np.log(0.2) + stats.norm.logpdf(0.5, 1, 2)])
    assert_close(b, own.entropy(), [stats.entropy([0.2, 0.8]) + stats.norm.entropy(1, 2)])
    assert_close(b, own.kl(other), [stats.entropy([0.2, 0.8], [0.5, 0.5]) + 2 - np.log(2)])
    sample = own.sample({"gear": b.tensor([[9.0, 0.0]]), "rest": (b.tensor([[1.0]]),)})
    assert_close(b, sample["gear"], [0])
    assert_close(b, sample["rest"][0], [[3]])
    assert list(own.info) == ["gear/prob", "rest/0/mean", "rest/0/log_std"]
