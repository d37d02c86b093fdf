"""For parts of the core whose gradient steps are Adam's, with no setting but the rate."""

from garage_lite.algos.on_policy.solvers import Descent, Solver
from garage_lite.compat._refusals import refuse
from garage_lite.compat.tf.optimizers.first_order_optimizer import FirstOrderOptimizer


def adam_steps(owner: object, argument: str, solver: Solver) -> Descent:
    """The solver, if it is a `FirstOrderOptimizer`'s with the usual Adam."""
    if not isinstance(solver, Descent):
        refuse(owner, argument, solver, "Leave it out, or pass FirstOrderOptimizer.")
    usual = FirstOrderOptimizer().to_core().optimizer
    if {**solver.optimizer, "lr": usual["lr"]} != usual:
        advice = "Its gradient steps are Adam's, of which only the learning rate can be set."
        refuse(owner, f"{argument}_args", solver.optimizer, advice)
    return solver
