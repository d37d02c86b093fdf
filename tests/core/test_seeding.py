import random

import numpy as np
import pytest

from garage_lite.core import ConfigError, new_generator, set_seed
from garage_lite.core.seeding import get_global_state, get_seed, set_global_state


def draws():
    return [new_generator().random(), new_generator().random(), random.random(), np.random.rand()]


def test_a_seed_fixes_every_source_and_each_is_different():
    results = []
    for seed in (1, 2**40, 1):
        set_seed(seed)
        assert get_seed() == seed
        results.append(draws())
    assert results[0] == results[2]
    assert len({*results[0], *results[1]}) == 8


def test_a_seed_reaches_a_loaded_framework(backend):
    def draw(seed):
        set_seed(seed)
        if backend.name == "torch":
            import torch

            return float(torch.rand(()))
        import tensorflow as tf

        return float(tf.random.uniform(()))

    assert draw(1) == draw(1) != draw(2)


def test_the_global_state_rewinds_every_source():
    state, expected = get_global_state(), draws()
    set_global_state(state)
    assert draws() == expected


@pytest.mark.parametrize("seed", [-1, 1.5, "1", None])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(ConfigError, match="seed must be"):
        set_seed(seed)
