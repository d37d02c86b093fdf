import numpy as np
import pytest

from garage_lite.core import get_backend
from garage_lite.functional import Categorical, Deterministic

VALUES = np.zeros((1, 2), np.float32)


def test_a_deterministic_distribution_names_what_it_lacks():
    distribution = Deterministic(get_backend("np"), VALUES)
    with pytest.raises(NotImplementedError, match="Deterministic distribution has no density"):
        distribution.log_prob(VALUES)
    with pytest.raises(NotImplementedError, match="has no entropy"):
        distribution.entropy()
    with pytest.raises(NotImplementedError, match="has no KL divergence"):
        distribution.kl(distribution)


def test_a_category_cannot_be_rebuilt_for_gradients():
    with pytest.raises(NotImplementedError, match="Categorical sample is not differentiable"):
        Categorical(get_backend("np"), VALUES).rebuild(np.zeros(1, int))
