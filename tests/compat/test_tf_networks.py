import importlib
import math
import pickle

import numpy as np
import pytest

import garage_lite
from garage_lite import spaces
from garage_lite.compat import EnvSpec
from garage_lite.core import ConfigError, set_seed, tabular
from garage_lite.experiment import save_policy

pytestmark = pytest.mark.tf

LINE, PLANE = spaces.Box(-2, 2, (1,)), spaces.Box(-np.inf, np.inf, (2,))
CONTINUOUS, DISCRETE = EnvSpec(PLANE, LINE, 10), EnvSpec(PLANE, spaces.Discrete(2), 10)
PICTURES = spaces.Image((6, 6, 1))
ONES = np.ones(2)
LINEAR_ONES = {"hidden_nonlinearity": None, "hidden_w_init": "ones", "output_w_init": "ones"}


def module_fixture(name, path):
    return pytest.fixture(name=name)(lambda: importlib.import_module(path))


_tf = module_fixture("tf", "tensorflow")
_policies = module_fixture("policies", "garage_lite.compat.tf.policies")
_q_functions = module_fixture("q_functions", "garage_lite.compat.tf.q_functions")
_baselines = module_fixture("baselines", "garage_lite.compat.tf.baselines")
_optimizers = module_fixture("optimizers", "garage_lite.compat.tf.optimizers")


@pytest.fixture(autouse=True)
def empty_log():
    yield
    tabular.mark_all()  # Or dowel would warn that no output took the columns.
    tabular.clear()


def assign(network, **values):
    old = network.parameters
    new = {name: np.broadcast_to(np.float32(x), old[name].shape) for name, x in values.items()}
    network.parameters = {**old, **new}


def test_the_output_nonlinearity_gives_the_probabilities(policies, tf):
    logits = np.array([0.0, 3.0])
    for function, weights in [(tf.nn.softmax, np.exp(logits)), (tf.exp, np.exp(logits))]:
        policy = policies.CategoricalMLPPolicy(DISCRETE, output_nonlinearity=function)
        assign(policy, output_kernel=0, output_bias=logits)
        action, info = policy.get_action(ONES)
        assert action in (0, 1)
        np.testing.assert_allclose(info["prob"], weights / weights.sum(), rtol=1e-5)


def test_actions_are_neither_clipped_nor_stretched(policies):
    gaussian = policies.GaussianMLPPolicy(CONTINUOUS, init_std=1e-5)
    assign(gaussian, output_kernel=0, output_bias=4)
    action, info = gaussian.get_action(ONES)
    assert action == pytest.approx([4], abs=1e-3)
    assert info == {"mean": [4], "log_std": pytest.approx([math.log(1e-5)])}
    squashed = policies.ContinuousMLPPolicy(CONTINUOUS)
    assign(squashed, output_kernel=0, output_bias=60)
    assert squashed.get_action(ONES) == ([1], {})


def test_where_the_standard_deviation_comes_from(policies, tf):
    def log_std(**options):
        policy = policies.GaussianMLPPolicy(CONTINUOUS, hidden_sizes=(3,), **LINEAR_ONES, **options)
        return policy.get_action(ONES / 10)[1]["log_std"].item()

    # Each hidden unit is 0.2.
    assert log_std(init_std=2, std_parameterization="softplus") == pytest.approx(math.log(2))
    assert log_std(std_share_network=True) == pytest.approx(0.6)
    assert log_std(std_share_network=True, output_nonlinearity=tf.square) == pytest.approx(0.36)
    own = {"adaptive_std": True, "std_hidden_sizes": (5,), "std_hidden_nonlinearity": tf.square}
    assert log_std(**own) == pytest.approx(5 * 0.04)


def test_usual_functions_become_names_and_others_are_obeyed(policies, tf, tmp_path):
    policy = policies.GaussianMLPPolicy(
        CONTINUOUS, hidden_nonlinearity=tf.nn.relu, output_b_init=tf.constant_initializer(3.0)
    )
    kernel = policy.parameters["hidden_1_kernel"]
    assert kernel.shape == (32, 32)
    assert np.abs(kernel).max() == pytest.approx(math.sqrt(6 / 64), rel=0.02)
    save_policy(policy.to_core(), tmp_path / "policy.safetensors")
    loaded = garage_lite.load_policy(tmp_path / "policy.safetensors")
    assert loaded.get_action(np.zeros(2), deterministic=True)[0] == [3]


def test_copies_are_independent_and_keep_shared_weights_shared(policies, q_functions):
    qf = q_functions.DiscreteMLPQFunction(DISCRETE, hidden_sizes=())
    policy = policies.DiscreteQFArgmaxPolicy(DISCRETE, qf)
    qf.set_param_values(np.zeros(6))
    clone = qf.clone("target")
    policy_copy, qf_copy = pickle.loads(pickle.dumps((policy, qf)))
    assign(qf_copy, output_bias=[0, 1])
    assign(clone, output_bias=[0, 1])
    assert (policy.get_action(ONES), policy_copy.get_action(ONES)) == ((0, {}), (1, {}))
    assert (clone.name, qf.name) == ("target", "DiscreteMLPQFunction")
    parts = clone.flat_to_params(clone.get_param_values())
    assert [part.shape for part in parts] == clone.get_param_shapes()


@pytest.mark.parametrize(("layer", "value"), [(0, 30), (-2, 18), (-1, 15)])
def test_the_action_joins_at_the_merge_layer(q_functions, layer, value):
    qf = q_functions.ContinuousMLPQFunction(
        CONTINUOUS, hidden_sizes=(3, 2), action_merge_layer=layer, **LINEAR_ONES
    )
    assert qf.get_qval([ONES], [[3.0]]) == [[value]]


def test_dueling_streams_share_no_layer(q_functions):
    qf = q_functions.DiscreteMLPDuelingQFunction(DISCRETE, hidden_sizes=(3,), **LINEAR_ONES)
    assign(qf, output_bias=[0, 2], hidden_0_kernel=7)
    assert qf.get_qval([ONES]).tolist() == [[5, 7]]


def test_former_spellings_of_convolutions(policies, q_functions, baselines):
    spec = EnvSpec(PICTURES, spaces.Discrete(2))
    halves = {"num_filters": (4,), "filter_dims": (3,), "strides": (2,), "hidden_sizes": (5,)}
    qf = q_functions.DiscreteCNNQFunction(spec, **halves, hidden_w_init="ones")
    baseline = baselines.GaussianCNNBaseline(spec, regressor_args={**halves, "padding": "SAME"})
    policy = policies.CategoricalCNNPolicy(
        spec, conv_filters=(4,), conv_filter_sizes=(3,), conv_strides=(2,), conv_pad="VALID"
    )
    for network, side in [(qf, 3), (baseline, 3), (policy, 2)]:
        assert network.parameters["conv_0_kernel"].shape == (4, 3, 3, 1)
        assert network.parameters["conv_0_kernel"].std() > 0
        assert len(network.parameters["hidden_0_kernel"]) == 4 * side * side
    with pytest.raises(ConfigError, match="former spelling of filters"):
        q_functions.DiscreteCNNQFunction(spec, filters=((4, (3, 3)),), **halves)


def test_a_recurrent_policy_sees_its_previous_action(policies):
    policy = policies.GaussianGRUPolicy(CONTINUOUS, 1, hidden_nonlinearity=None, init_std=1e-8)
    # With both gates at a half, the memory is the mean of its old value and the previous action.
    assign(policy, cell_input_kernel=0, cell_state_kernel=0, cell_action_kernel=[0, 0, 1])
    assign(policy, output_kernel=1, output_bias=8)
    for _ in range(2):
        policy.reset()
        steps = [policy.get_action(ONES) for _ in range(3)]
        assert [action.item() for action, _ in steps] == [8, 12, 16]
        assert [info["prev_action"].item() for _, info in steps] == [0, 8, 12]
    assert (policy.input_dim, policy.state_info_specs) == (3, [("prev_action", (1,))])


def test_an_lstm_starts_by_remembering_and_from_zero(policies):
    for forget_bias in (True, False):
        policy = policies.CategoricalLSTMPolicy(DISCRETE, hidden_dim=1, forget_bias=forget_bias)
        assert policy.parameters["cell_bias"].tolist() == [0, forget_bias, 0, 0]
    with pytest.raises(ConfigError, match="cell_state_init_trainable"):
        policies.GaussianLSTMPolicy(CONTINUOUS, cell_state_init_trainable=True)


def linear_paths(offset=0.0):
    observations = np.random.default_rng(0).normal(offset, 3, (64, 2))
    return [{"observations": observations, "returns": observations @ [2, -1] + 50}]


def test_a_baseline_standardises_by_its_latest_batch(baselines):
    baseline = baselines.ContinuousMLPBaseline(CONTINUOUS, hidden_sizes=())
    for paths in (linear_paths(), linear_paths(100)):
        baseline.fit(paths)
    np.testing.assert_allclose(baseline.predict(paths[0]), paths[0]["returns"], atol=0.01)
    np.testing.assert_allclose(baseline.parameters["obs_mean"], paths[0]["observations"].mean(0))
    assert baseline.parameters["return_std"] == 1


def test_a_trust_region_bounds_each_fit(baselines):
    set_seed(0)
    baseline = baselines.GaussianMLPBaseline(
        CONTINUOUS, hidden_sizes=(), output_w_init="zeros", learn_std=False, max_kl_step=0.02
    )
    (path,) = linear_paths()
    baseline.fit([path])
    # For normals of one width, the KL is half the squared distance of their means in that unit.
    moved = (baseline.predict(path) - path["returns"].mean()) / path["returns"].std()
    assert 0.01 < np.mean(moved**2) / 2 <= 0.02
    assert np.corrcoef(moved, path["returns"])[0, 1] > 0.999
    logged = tabular.as_dict["GaussianMLPBaseline/MeanKL"]
    assert logged == pytest.approx(np.mean(moved**2) / 2, rel=1e-3)


def test_a_baselines_first_order_optimizer(baselines, optimizers):
    arguments = {"learning_rate": 0.5, "max_optimization_epochs": 1, "batch_size": None}
    baseline = baselines.ContinuousMLPBaseline(
        CONTINUOUS, optimizer=optimizers.FirstOrderOptimizer, optimizer_args=arguments
    )
    baseline.fit(linear_paths())
    assert baseline.parameters["output_bias"] == pytest.approx([0.5])  # Adam's first step.


def test_graph_code_is_told_what_to_do(policies):
    policy = policies.GaussianMLPPolicy(CONTINUOUS)
    for name in ("build", "dist_info_sym"):
        with pytest.raises(AttributeError, match="to_core"):
            getattr(policy, name)
    with pytest.raises(ImportError, match="Keras model"):
        from garage_lite.compat.tf.models import MLPModel  # noqa: F401

    class Doubling(policies.GaussianMLPPolicy):
        def get_actions(self, observations):
            actions, info = super().get_actions(observations)
            return 2 * actions, info

    with pytest.raises(ConfigError, match="overrides get_actions"):
        Doubling(CONTINUOUS).to_core()
