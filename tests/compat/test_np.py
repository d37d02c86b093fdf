import pickle

import numpy as np
import pytest

from garage_lite import spaces
from garage_lite.compat import EnvSpec
from garage_lite.compat import np as helpers
from garage_lite.compat.np.baselines import LinearFeatureBaseline, ZeroBaseline
from garage_lite.compat.np.optimizers import BatchDataset
from garage_lite.compat.np.policies import FixedPolicy, ScriptedPolicy, UniformRandomPolicy
from garage_lite.core import set_seed
from garage_lite.sampler import LocalSampler
from garage_lite.testing import NoiseEnv

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(-2, 2, (1,)))


def test_statistics_by_hand():
    assert helpers.discount_cumsum([1, 2, 4], 0.5).tolist() == [3, 4, 4]
    assert helpers.discount_cumsum([], 0.5).tolist() == []
    truth, guess = np.array([0.0, 4, 99]), np.array([1.0, 3, 0])
    assert helpers.explained_variance_1d(guess, truth, np.array([1, 1, 0])) == pytest.approx(0.75)
    assert [helpers.explained_variance_1d(x, np.ones(3)) for x in (np.zeros(3), guess)] == [1, 0]
    assert helpers.rrse(truth[:2], guess[:2]) == pytest.approx(0.5)


def test_windows_and_padding():
    assert helpers.sliding_window(np.arange(4), 2).tolist() == [[0, 1], [1, 2]]
    assert helpers.sliding_window(np.arange(4), 2, smear=True).tolist() == [[0, 1], *[[1, 2]] * 3]
    assert helpers.sliding_window(np.arange(2), 2).tolist() == [[0, 1], [0, 1]]
    assert helpers.pad_tensor_dict({"a": {"b": [4, 5]}}, 3, "last")["a"]["b"].tolist() == [4, 5, 5]
    assert helpers.pad_tensor_n([[[4]], [[5], [6]]], 2).tolist() == [[[4], [0]], [[5], [6]]]
    with pytest.warns(UserWarning, match="An episode has 2 steps"):
        assert helpers.pad_batch_array(np.array([4, 5, 6]), [1, 2], 1).tolist() == [[4, 0], [5, 6]]
    with pytest.raises(ValueError, match="do not fit into max_len=1"):
        helpers.pad_tensor([4, 5], 1)


def test_flattening_is_undone():
    flat = helpers.flatten_tensors([np.eye(2), np.array(5.0), [6.0]])
    parts = helpers.unflatten_tensors(flat, [(2, 2), (), (1,)])
    assert [part.tolist() for part in parts] == [[[1, 0], [0, 1]], 5, [6]]


def test_a_dict_that_lacks_a_key_adds_no_rows():
    dicts = [{"a": {"b": [[1, 2]]}}, {}, {"a": {"b": [[3, 4]]}}]
    assert helpers.concat_tensor_dict_list(dicts)["a"]["b"].tolist() == [[1, 2], [3, 4]]
    assert helpers.stack_tensor_dict_list(dicts)["a"]["b"].tolist() == [[[1, 2]], [], [[3, 4]]]
    padded = helpers.stack_and_pad_tensor_dict_list(dicts, 1)["a"]["b"]
    assert padded.tolist() == [[[1, 2]], [[0, 0]], [[3, 4]]]


def test_a_fixed_policy_keeps_a_place_for_each_env_of_a_sampler():
    policy = FixedPolicy(SPEC, [[1.0], [2.0]])
    env = NoiseEnv(SPEC.observation_space, SPEC.action_space)
    with LocalSampler(env, n_envs=2) as sampler:
        assert sampler.obtain_steps(policy.to_core(), 4).actions.ravel().tolist() == [1, 1, 2, 2]
    assert [policy.get_action(None)[0] for _ in range(2)] == [[1], [2]]
    with pytest.raises(IndexError, match="used up its 2 actions"):
        policy.get_action(None)


def test_a_scripted_policy_gives_each_observations_own_info():
    actions, info = ScriptedPolicy([7, 8], [{"x": 1}, {"x": 2}]).get_actions(np.array([1, 0]))
    assert (actions, info["x"].tolist()) == ([8, 7], [2, 1])


def test_random_actions_follow_the_seed_and_fill_the_bounds():
    def draw():
        set_seed(3)
        return np.ravel(UniformRandomPolicy(SPEC).get_actions(range(500))[0])

    actions = draw()
    assert (actions == draw()).all()
    assert -2 <= actions.min() < -1.9 < 1.9 < actions.max() <= 2


def test_the_linear_baseline_fits_a_parabola_within_its_bounds():
    x = np.random.default_rng(0).uniform(-3, 3, (50, 1))
    path = {"observations": x, "rewards": x[:, 0], "returns": 1 + 2 * x[:, 0] ** 2}
    baseline = LinearFeatureBaseline(SPEC)
    assert baseline.get_param_values() is None
    assert baseline.predict(path).tolist() == ZeroBaseline(SPEC).predict(path).tolist() == [0] * 50
    baseline.fit([path])
    baseline.upper_bound = 4
    predictions = pickle.loads(pickle.dumps(baseline)).predict({"observations": [[1], [7]]})
    assert predictions == pytest.approx([3, 33], abs=1e-3)


def test_a_subclass_of_the_linear_baseline_chooses_its_features():
    class Constant(LinearFeatureBaseline):
        def _features(self, path):
            return np.ones((len(path["observations"]), 1))

    baseline, path = Constant(SPEC), {"observations": np.eye(2)[:, :1], "returns": [1.0, 3.0]}
    baseline.fit([path])
    assert baseline.predict(path) == pytest.approx([2, 2], abs=1e-4)


def test_minibatches_cover_every_row_once_in_a_new_order_each_time():
    set_seed(0)
    data = BatchDataset([np.arange(7), -np.arange(7)], 3, extra_inputs=["whole"])
    first, second = list(data.iterate()), list(data.iterate())
    assert data.number_batches == 3
    assert [len(rows) for rows, *_ in first] == [3, 3, 1]
    assert all((rows == -others).all() and extra == "whole" for rows, others, extra in first)
    orders = [np.concatenate([rows for rows, *_ in each]).tolist() for each in (first, second)]
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == [*range(7)]
