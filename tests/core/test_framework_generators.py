"""The frameworks' own generators, which only users' code draws from."""

import warnings

import numpy as np
import pytest

from garage_lite.core import get_backend, pickling, set_seed
from garage_lite.core.seeding import get_global_state, set_global_state


@pytest.mark.tf
@pytest.mark.parametrize("source", ["eager", "generator", "keras"])
def test_tensorflows_generators_are_seeded_and_restored(source):
    import keras
    import tensorflow as tf

    b = get_backend("tf")
    draw = {
        "eager": lambda: tf.random.normal([3]),
        "generator": b.compile(lambda: tf.random.get_global_generator().normal([3])),
        "keras": b.compile(lambda: keras.random.normal([3])),
    }[source]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        set_seed(1)
        first, state, second = draw(), get_global_state(), draw()
    assert not np.array_equal(first, second)
    set_seed(1)
    np.testing.assert_array_equal(draw(), first)
    set_seed(2)
    assert not np.array_equal(draw(), first)
    set_global_state(state)
    np.testing.assert_array_equal(draw(), second)
    set_global_state({**state, "frameworks": {"tf": None}})  # As older snapshots have it.


@pytest.mark.tf
def test_randomness_that_cannot_be_saved_is_warned_of():
    import tensorflow as tf

    def noisy(x):
        return x + tf.random.normal([])

    with pytest.warns(UserWarning, match="will not resume exactly.*get_global_generator"):
        get_backend("tf").compile_loop(noisy, optimize=False)(np.zeros(3))
    own = tf.function(noisy, autograph=False)
    own(tf.zeros(3))
    with pytest.warns(UserWarning, match="will not resume exactly"):
        pickling.dump(own)


@pytest.mark.torch
def test_the_generators_of_the_gpus_that_are_there_are_restored(monkeypatch):
    import torch

    b, events = get_backend("torch"), []
    states = [torch.tensor([number], dtype=torch.uint8) for number in (7, 8)]
    on_two_gpus = {"is_initialized": lambda: True, "get_rng_state_all": lambda: states}
    on_one_gpu = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "init": lambda: events.append("init"),
        "set_rng_state": lambda state, number: events.append((state.item(), number)),
    }
    for name, function in (on_two_gpus | on_one_gpu).items():
        monkeypatch.setattr(torch.cuda, name, function)
    state, expected = b.get_framework_random_state(), torch.rand(3)
    b.set_framework_random_state(state)
    assert torch.equal(torch.rand(3), expected)
    assert events == ["init", (7, 0)]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    b.set_framework_random_state(state)
    assert torch.equal(torch.rand(3), expected)
    assert len(events) == 2
