import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError, EnvSpec, set_seed

pytestmark = pytest.mark.torch

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2))
X = np.linspace(-1, 1, 21)[:, None]
PATH = {"observations": X, "returns": 3 * X[:, 0] + 5}


def linear_baseline(**options):
    from garage_lite.torch.baselines import GaussianMLPBaseline

    set_seed(0)
    return GaussianMLPBaseline(
        SPEC, hidden_sizes=(), output_w_init="zeros", learn_std=False, **options
    )


def test_without_a_bound_it_finds_the_least_squares_line():
    baseline = linear_baseline(fit_method="lbfgs", normalize_returns=False)
    before, after = baseline.fit([PATH])
    np.testing.assert_allclose(np.sort(baseline.get_param_values()), [3, 5], atol=1e-3)
    assert before.loss - after.loss == pytest.approx(np.mean(PATH["returns"] ** 2) / 2)


@pytest.mark.parametrize(("max_kl", "least", "most"), [(0.01, 0.005, 0.01), (50, 0.4, 0.501)])
def test_a_fit_uses_its_bound_and_keeps_within_it(max_kl, least, most):
    baseline = linear_baseline(fit_method="lbfgs", max_kl=max_kl)
    _, after = baseline.fit([PATH])
    # The exact fit moves the standardised mean by 1 on average, which is a KL of 0.5.
    moved = (baseline.predict(PATH) - 5) / PATH["returns"].std()
    assert after.divergence == pytest.approx(np.mean(moved**2) / 2, rel=1e-3)
    assert least < after.divergence <= most


def test_a_bound_needs_lbfgs():
    with pytest.raises(ConfigError, match="max_kl needs"):
        linear_baseline(max_kl=0.01)
