import numpy as np
import pytest

from garage_lite.functional import conjugate_gradient


@pytest.mark.parametrize("scale", [1e-9, 1.0, 1e9])
def test_it_solves_a_system_in_as_many_iterations_as_unknowns(scale):
    rng = np.random.default_rng(0)
    factor, target = rng.normal(size=(6, 6)), scale * rng.normal(size=6)
    matrix = factor @ factor.T + np.eye(6)
    solution = conjugate_gradient(matrix.dot, target, n_iterations=6)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, target), rtol=1e-6)


def test_one_iteration_is_the_best_step_along_the_target():
    solution = conjugate_gradient(np.diag([1.0, 3.0]).dot, np.ones(2), n_iterations=1)
    assert solution.tolist() == [0.5, 0.5]


@pytest.mark.parametrize(("diagonal", "target"), [(1, 0), (0, 1), (-1, 1)])
def test_no_target_or_no_curvature_gives_zero(diagonal, target):
    assert conjugate_gradient(lambda v: diagonal * v, np.full(2, target)).tolist() == [0, 0]
