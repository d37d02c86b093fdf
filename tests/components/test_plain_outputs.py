"""The arguments that leave actions unstretched or unclipped, and that place normalisation."""

import math

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.core import ConfigError
from tests.components.helpers import assert_close, build, called, weights

# An observation of ones then gives the output 3.
SUMMING = {"hidden_sizes": (), "output_w_init": "ones"}
ONES = np.ones(3, np.float32)
UNBOUNDED = spaces.Box(-np.inf, np.inf, (2,))


def test_actions_are_clipped_unless_that_is_switched_off(any_backend):
    for options, expected in (({}, 2), ({"clip_actions": False}, 3)):
        policy = build(any_backend, "GaussianMLPPolicy", **SUMMING, **options)
        assert_close(policy.get_action(ONES, deterministic=True)[0], expected)


@pytest.mark.parametrize("name", ["DeterministicMLPPolicy", "TanhGaussianMLPPolicy"])
def test_unstretched_actions_stay_within_one_and_need_no_bounds(any_backend, name):
    for actions in (None, UNBOUNDED):
        policy = build(any_backend, name, actions=actions, stretch_actions=False, **SUMMING)
        assert_close(policy.get_action(ONES, deterministic=True)[0], math.tanh(3))


def test_a_tanh_policy_can_report_its_squashed_mean_and_knows_its_stretch(any_backend):
    for stretches, radius in ((True, 2), (False, 1)):
        options = {"report_squashed_mean": True, "stretch_actions": stretches}
        policy = build(any_backend, "TanhGaussianMLPPolicy", **SUMMING, **options)
        assert_close(policy.get_action(ONES)[1]["mean"], radius * math.tanh(3))
        assert_close(called(policy, ONES[None]), 3)
        assert_close(policy.log_stretch, 2 * math.log(radius))


def test_a_softplus_std_starts_at_init_std_and_keeps_its_limits(any_backend):
    options = {"std_parameterization": "softplus", "init_std": 0.5, "min_std": 0.1, "max_std": 4}
    policy = build(any_backend, "GaussianMLPPolicy", **options)
    assert_close(np.exp(policy.get_action(ONES)[1]["log_std"]), 0.5)
    for parameters, stds in (([0, 1], np.log1p(np.exp([0, 1]))), ([-9, 9], [0.1, 4])):
        any_backend.assign(policy.log_std, np.float32(parameters))
        assert_close(np.exp(policy.get_action(ONES)[1]["log_std"]), stds)


@pytest.mark.parametrize("position", ["inputs", "outputs"])
def test_layer_normalization_goes_where_it_is_asked_to(any_backend, position):
    def normalized(x, here):
        centred = x - x.mean(-1, keepdims=True)
        return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) if here == position else x

    options = {"layer_normalization": True, "layer_norm_position": position}
    policy = build(any_backend, "GaussianMLPPolicy", **options)
    w, x = weights(policy), np.float32([[1, -2, 0.5]])
    hidden = np.tanh(normalized(x, "inputs") @ w["hidden_0_kernel"] + w["hidden_0_bias"])
    assert_close(called(policy, x), normalized(hidden, "outputs") @ w["output_kernel"])


@pytest.mark.parametrize("name", ["layer_norm_position", "std_parameterization"])
def test_an_unknown_choice_is_refused(any_backend, name):
    with pytest.raises(ConfigError, match=f"Unknown {name} 'other'"):
        build(any_backend, "GaussianMLPPolicy", **{name: "other"})
