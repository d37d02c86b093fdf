"""Masks for actions of several entries, on answers worked out by hand."""

import math

import numpy as np
import pytest

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError
from garage_lite.np.dynamics import MLPDynamicsModel
from tests.components.helpers import assert_close, build

LOG2, LOG3 = math.log(2), math.log(3)
#: The masks leave one entry free, with odds of 1 to 3, and force the others against their logits.
#: Then the likely and the unlikely action.
CASES = {
    "MultiBinary": (
        spaces.MultiBinary([1, 3]),
        [40, LOG3, -40],
        [1, 0, 1, 1, 0, 1],
        [[0, 1, 1]],
        [[0, 0, 1]],
    ),
    "MultiDiscrete": (
        spaces.MultiDiscrete([2, 3], start=[-1, 5]),
        [0, 40, 0, 40, LOG3],
        [1, 0, 1, 0, 1],
        [-1, 7],
        [-1, 5],
    ),
}


def policy_with(backend, actions, logits, size):
    space = spaces.Dict(action_mask=spaces.MultiBinary(size))
    policy = build(backend, "CategoricalMLPPolicy", space, actions, output_w_init="zeros")
    backend.assign(policy.named_variables()["output_bias"], np.float32(logits))
    return policy


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", CASES)
def test_only_the_free_entry_counts(any_backend, case):
    actions, logits, mask, likely, unlikely = CASES[case]
    policy = policy_with(any_backend, actions, logits, len(mask))
    uniform = policy_with(any_backend, actions, np.zeros(len(logits)), len(mask))
    seen, read = {"action_mask": np.int8([mask] * 2)}, any_backend.numpy
    own, other = policy(seen), uniform(seen)
    assert_close(read(own.log_prob(np.array([likely, unlikely]))), np.log([0.75, 0.25]))
    assert_close(read(own.entropy()), [2 * LOG2 - 0.75 * LOG3] * 2)
    assert_close(read(own.kl(other)), [0.75 * LOG3 - LOG2] * 2)
    assert_close(read(other.kl(own)), [LOG2 - 0.5 * LOG3] * 2)
    assert policy.get_action({"action_mask": mask}, deterministic=True)[0].tolist() == likely
    drawn = policy.get_actions({"action_mask": np.int8([mask] * 2000)})[0].tolist()
    assert drawn.count(likely) + drawn.count(unlikely) == 2000
    assert drawn.count(likely) == pytest.approx(1500, abs=80)


def test_a_switch_with_no_choice_is_free_as_after_the_last_step(any_backend):
    policy = policy_with(any_backend, spaces.MultiBinary(2), [LOG3, 0], 4)
    _, info = policy.get_action({"action_mask": [0, 0, 0, 1]})
    assert_close(info["prob"], [0.75, 1])


def test_gymnasiums_form_for_switches_is_refused_with_the_way_to_convert_it(any_backend):
    with pytest.raises(ConfigError, match=r"m != 1, m != 0"):
        policy_with(any_backend, spaces.MultiBinary(3), [0] * 3, 3)


def test_a_learned_model_refuses_a_mask_of_floats_too():
    spec = EnvSpec(spaces.Dict(action_mask=spaces.Box(0, 1, (2,))), spaces.Discrete(2))
    with pytest.raises(ConfigError, match="cannot predict an action_mask"):
        MLPDynamicsModel(spec)
