import numpy as np
import pytest

from garage_lite.algos import TrustRegion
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
