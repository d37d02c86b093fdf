import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.algos import TrustRegion
from garage_lite.core import get_backend, set_seed
from tests.components.helpers import assert_close, class_of

START = np.float32([0.3, -0.7])
SLOPE, CURVATURE = np.array([1.0, -2.0]), np.array([[2.0, 1.0], [1.0, 4.0]])


def step(backend, *, slope=SLOPE, bend=0.0, quartic=0.0, **options):
    """The move and the report, for a linear loss and a quadratic divergence, plus extra terms."""
    b = backend
    module = class_of(b, "MLP")(1, 1, hidden_sizes=())
    module.set_param_values(START)

    def move():
        variables = module.named_variables().values()
        return b.concat([b.reshape(v, (1, 1)) for v in variables]) - b.tensor(START)

    def loss(slope):
        return b.sum(move() * slope) + bend * b.sum(b.square(move()))

    def divergence(slope):
        quadratic = 0.5 * b.sum(move() @ b.tensor(CURVATURE) * move())
        return quadratic + quartic * b.square(quadratic)

    report = TrustRegion(module, loss, divergence, optimize=False).step(slope, **options)
    return module.get_param_values() - START, report


def full_move(limit, damping):
    direction = np.linalg.solve(CURVATURE + damping * np.eye(2), SLOPE)
    return -np.sqrt(2 * limit / (SLOPE @ direction)) * direction


@pytest.mark.parametrize("damping", [1e-3, 1.0])
def test_the_step_is_the_scaled_natural_gradient(backend, damping):
    move, report = step(backend, limit=0.5, damping=damping)
    assert_close(move, full_move(0.5, damping))
    expected = {"Loss": 0, "GradNorm": 5**0.5, "Improvement": -SLOPE @ move}
    assert report == pytest.approx({**expected, "KL": move @ CURVATURE @ move / 2}, abs=1e-5)


@pytest.mark.parametrize(
    ("surprise", "share"),
    [
        ({"quartic": 100.0}, 0.25),  # The divergences are 25.5, 1.69 and 0.129.
        ({"bend": 3.0}, 0.5),  # The losses are 0.75 and -0.29.
    ],
)
def test_it_backtracks_until_the_loss_falls_within_the_limit(backend, surprise, share):
    move, _ = step(backend, limit=0.5, damping=1e-3, backtrack_ratio=0.5, **surprise)
    assert_close(move, share * full_move(0.5, 1e-3))


@pytest.mark.parametrize(
    "case",
    [
        {"quartic": 100.0, "max_backtracks": 1},
        {"bend": 1e4},
        {"slope": np.zeros(2)},
        {"slope": np.full(2, np.nan)},
        {"limit": 0.0},
    ],
)
def test_a_failed_search_leaves_the_weights_alone(backend, case):
    move, report = step(backend, **{"limit": 0.5, **case})
    assert move.tolist() == [0, 0]
    assert report["KL"] == report["Improvement"] == 0


def test_it_follows_freezing_after_it_has_compiled(backend):
    b, module = backend, class_of(backend, "MLP")(1, 1, hidden_sizes=())
    kernel, bias = module.named_variables()

    def output():
        return module(b.tensor([[1.0], [-1.0]]))

    region = TrustRegion(
        [module],
        lambda old: b.sum(output() * b.tensor([[1.0], [2.0]])),
        lambda old: b.sum(b.square(output() - old)),
    )
    for frozen in ([], [kernel], [bias], [kernel, bias], []):
        b.set_trainable(module, True)
        b.set_trainable(module, False, frozen)
        before = module.get_state()["variables"]
        for _ in range(2):
            region.step(np.array(b.numpy(output())), limit=0.1)
        after = module.get_state()["variables"]
        assert [name for name in after if after[name] == before[name]] == frozen


def with_batch_norm(backend, dropout):
    """A policy, and the running mean of its batch norm."""
    set_seed(1)
    if backend.name == "torch":
        from torch import nn

        norm = nn.BatchNorm1d(8)
        body, mean = nn.Sequential(nn.Linear(3, 8), norm, nn.Dropout(dropout)), norm.running_mean
    else:
        import keras

        norm = keras.layers.BatchNormalization(momentum=0.9)
        body = keras.Sequential([keras.layers.Dense(8), norm, keras.layers.Dropout(dropout)])
        body.build((None, 3))
        mean = norm.moving_mean.value
    policy = class_of(backend, "GaussianMLPPolicy")(
        EnvSpec.from_sizes(3, 1), network=body, output_w_init="xavier_uniform"
    )
    return policy, lambda: np.array(backend.numpy(mean))


def policy_step(policy, x, **options):
    """The report, and the KL divergence between the policies that act before and after."""
    b, x = policy.backend, policy.backend.tensor(x)
    with b.no_grad():
        old = policy(x)
    region = TrustRegion(
        policy,
        lambda x: b.mean(policy(x).mean * x[:, :1]),
        lambda x: b.mean(old.kl(policy(x))),
        optimize=False,
    )
    report = region.step(x, **options)
    with b.no_grad():
        return report, float(b.numpy(b.mean(old.kl(policy(x)))))


INPUTS = np.random.default_rng(0).normal(2, 3, size=(64, 3))


@pytest.mark.parametrize("dropout", [0.0, 0.5])
def test_batch_norm_moves_within_the_limit_of_the_policy_that_acts(backend, dropout):
    policy, running_mean = with_batch_norm(backend, dropout)
    for _ in range(3):
        report, divergence = policy_step(policy, INPUTS, limit=0.01)
        assert 0.001 < divergence <= 0.01
        assert report["KL"] == pytest.approx(divergence, rel=1e-3)
    assert running_mean().any()


def test_a_rejected_step_leaves_batch_norm_alone(backend):
    policy, _ = with_batch_norm(backend, 0.5)
    before = policy.get_state()
    report, divergence = policy_step(policy, INPUTS, limit=0.0)
    np.testing.assert_equal(policy.get_state(), before)
    assert report["KL"] == divergence == 0


@pytest.mark.torch
def test_a_rejected_step_puts_back_the_statistics_of_a_subclasses_own_layer():
    from torch import nn

    b = get_backend("torch")
    module = class_of(b, "MLP")(3, 1, hidden_sizes=())
    module.norm = nn.BatchNorm1d(3)
    before = module.get_state()

    def output(x):
        return b.mean(b.square(module(module.norm(x))))

    TrustRegion(module, output, output).step(INPUTS, limit=0.0)
    np.testing.assert_equal(module.get_state(), before)
