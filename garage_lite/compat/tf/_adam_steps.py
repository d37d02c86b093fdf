"""For baselines and `TEPPO`, whose core classes use Adam and take only its learning rate."""

from garage_lite.algos.on_policy.solvers import Descent, Solver
from garage_lite.compat._refusals import refuse
from garage_lite.compat.tf.optimizers.first_order_optimizer import FirstOrderOptimizer


def require_plain_adam(owner: object, argument: str, solver: Solver) -> Descent:
    """Return the solver if it is Adam with at most another learning rate, or else refuse it."""
    if not isinstance(solver, Descent):
        refuse(owner, argument, solver, "Leave it out, or pass FirstOrderOptimizer.")
    usual = FirstOrderOptimizer().to_core().optimizer
    if {**solver.optimizer, "lr": usual["lr"]} != usual:
        advice = "Its gradient steps are Adam's, of which only the learning rate can be set."
        refuse(owner, f"{argument}_args", solver.optimizer, advice)
    return solver
