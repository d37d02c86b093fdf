import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats

from garage_lite.functional import Categorical, Deterministic, Gaussian, Greedy, TanhGaussian

LOGITS = np.array([[0.0, 1, -2], [3, 3.5, 0]])
PROBS = special.softmax(LOGITS, axis=-1)
MEAN = np.array([[0.5, -1], [0, 0.25]])
LOG_STD = np.array([-0.5, 0.25])
NORMAL = stats.norm(MEAN, np.exp(LOG_STD))


@pytest.fixture
def b(any_backend):
    return any_backend


def assert_close(backend, tensor, expected):
    assert tuple(tensor.shape) == np.shape(expected)
    assert_allclose(backend.numpy(tensor), expected, rtol=1e-5, atol=1e-5)


def test_categorical_against_scipy(b):
    ours = Categorical(b, b.tensor(LOGITS), start=1)
    assert_close(b, ours.info["prob"], PROBS)
    assert_close(b, ours.mode, [2, 2])
    assert_close(b, ours.log_prob(np.array([3, 1])), np.log([PROBS[0, 2], PROBS[1, 0]]))
    assert_close(b, ours.entropy(), stats.entropy(PROBS, axis=-1))
    other = Categorical(b, b.tensor(LOGITS[::-1]), start=1)
    assert_close(b, ours.kl(other), stats.entropy(PROBS, PROBS[::-1], axis=-1))


def test_categorical_samples_follow_the_probabilities(b):
    ours = Categorical(b, b.tensor(np.tile(LOGITS[0], (5000, 1))), start=1)
    counts = np.bincount(b.numpy(ours.sample(np.random.default_rng(0))))
    assert counts[0] == 0
    assert stats.chisquare(counts[1:], 5000 * PROBS[0]).pvalue > 0.01


def test_extreme_logits_stay_finite(b):
    ours = Categorical(b, b.tensor([[1e4, -1e4]]))
    assert_close(b, ours.entropy(), [0])
    assert_close(b, ours.log_prob(np.array([1])), [-2e4])


def test_greedy_is_certain_of_the_first_best_value(b):
    ours = Greedy(b, b.tensor([[1.0, 3, 3], [2, 0, 1]]), start=1)
    assert_close(b, ours.sample(np.random.default_rng(0)), [2, 1])
    assert_close(b, ours.probs, [[0, 1, 0], [1, 0, 0]])
    assert_close(b, ours.entropy(), [0, 0])
    assert_close(b, ours.log_prob(ours.mode), [0, 0])


def test_gaussian_against_scipy(b):
    ours = Gaussian(b, b.tensor(MEAN), b.tensor(LOG_STD))
    actions = np.array([[3.0, 0], [-1, 0.5]])
    assert_close(b, ours.info["log_std"], [LOG_STD] * 2)
    assert_close(b, ours.std, NORMAL.std())
    assert_close(b, ours.mode, MEAN)
    assert_close(b, ours.log_prob(actions), NORMAL.logpdf(actions).sum(-1))
    assert_close(b, ours.entropy(), NORMAL.entropy().sum(-1))


def test_gaussian_kl_against_an_integral(b):
    p, q = stats.norm(0.5, 2), stats.norm(-1, 0.7)
    expected, _ = integrate.quad(lambda x: p.pdf(x) * (p.logpdf(x) - q.logpdf(x)), -30, 30)
    for kind in (Gaussian, TanhGaussian):
        ours, other = (
            kind(b, b.tensor([[d.mean()] * 2]), b.tensor([np.log(d.std())] * 2)) for d in (p, q)
        )
        assert_close(b, ours.kl(other), [2 * expected])


def test_gaussian_samples_follow_the_density(b):
    ours = Gaussian(b, b.tensor(np.tile(MEAN[0], (2000, 1))), b.tensor(LOG_STD))
    samples = b.numpy(ours.sample(np.random.default_rng(0)))
    assert stats.kstest(((samples - MEAN[0]) / np.exp(LOG_STD)).ravel(), "norm").pvalue > 0.01
    assert abs(np.corrcoef(samples.T)[0, 1]) < 0.1


@pytest.mark.parametrize("event_dims", [0, 1, 2])
def test_only_the_axes_of_one_action_are_summed(b, event_dims):
    zeros = b.tensor(np.zeros((4, 3, 2)))
    expected = stats.norm.logpdf(np.zeros((4, 3, 2))).sum(tuple(range(3 - event_dims, 3)))
    assert_close(b, Gaussian(b, zeros, zeros, event_dims=event_dims).log_prob(zeros), expected)


def test_samples_are_differentiable(backend):
    mean, log_std, noise = backend.tensors((MEAN, LOG_STD, np.full((2, 2), 2.0)))
    slopes = backend.gradients(
        lambda: backend.sum(Gaussian(backend, mean, log_std).sample(noise)), [mean, log_std]
    )
    assert_close(backend, slopes[0], np.ones((2, 2)))
    assert_close(backend, slopes[1], 4 * np.exp(LOG_STD))


def test_actions_with_a_wrong_number_of_axes_are_refused(b):
    with pytest.raises(ValueError, match=r"shape \(2, 1\)"):
        Categorical(b, b.tensor(LOGITS)).log_prob(np.zeros((2, 1), int))
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        Gaussian(b, b.tensor(MEAN), b.tensor(LOG_STD)).log_prob(np.zeros(2))


def test_tanh_gaussian_changes_variables(b):
    centre, radius = np.array([15.0, 0]), np.array([5.0, 2])
    ours = TanhGaussian(b, b.tensor(MEAN), b.tensor(LOG_STD), centre=centre, radius=radius)
    noise = np.array([[0.3, 0.2], [-1, 0.1]])
    raw = MEAN + np.exp(LOG_STD) * noise
    expected = (NORMAL.logpdf(raw) - np.log(radius / np.cosh(raw) ** 2)).sum(-1)
    actions, log_probs = ours.sample_with_log_prob(b.tensor(noise))
    assert_close(b, actions, centre + radius * np.tanh(raw))
    assert_close(b, ours.sample(b.tensor(noise)), centre + radius * np.tanh(raw))
    assert_close(b, log_probs, expected)
    assert_close(b, ours.log_prob(actions), expected)
    assert b.numpy(ours.mode)[1, 0] == 15


def test_tanh_gaussian_entropy_against_an_integral(b):
    raw = stats.norm(0.5, 0.8)
    expected = raw.entropy() + raw.expect(lambda x: np.log(5 / np.cosh(x) ** 2), lb=-10, ub=10)
    ours = TanhGaussian(b, b.tensor([[0.5]]), b.tensor([np.log(0.8)]), radius=5.0)
    assert_allclose(b.numpy(ours.entropy()), [expected], atol=1e-3)


def test_a_saturated_tanh_stays_exact(b):
    raw = b.tensor([[20.0], [-20.0]])
    ours = TanhGaussian(b, raw, b.tensor([0.0]))
    assert_close(b, ours.log_jacobian(raw), [-38.6137] * 2)
    assert np.isfinite(b.numpy(ours.log_prob(ours.mode))).all()


def test_a_saturated_tanh_has_finite_gradients(backend):
    mean, zero = backend.tensors((np.array([[20.0], [-20], [-100]]), np.zeros(1)))

    def log_prob():
        return backend.sum(TanhGaussian(backend, mean, zero).sample_with_log_prob(zero)[1])

    assert_close(backend, backend.gradients(log_prob, [mean])[0], [[2], [-2], [-2]])


def test_deterministic_has_no_spread(b):
    ours = Deterministic(b, b.tensor(MEAN))
    assert_array_equal(b.numpy(ours.sample(np.random.default_rng(0))), MEAN)
    assert_close(b, ours.std, np.zeros((2, 2)))
