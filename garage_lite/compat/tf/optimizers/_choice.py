"""Turns the `optimizer` and `optimizer_args` of an algorithm into the core's solver."""

from collections.abc import Mapping

from garage_lite.algos.on_policy.solvers import QuasiNewton, Solver
from garage_lite.compat._functions import make_optimizer
from garage_lite.compat._on_policy import natural_step
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice
from garage_lite.compat.tf.optimizers.conjugate_gradient_optimizer import ConjugateGradientOptimizer
from garage_lite.compat.tf.optimizers.first_order_optimizer import FirstOrderOptimizer
from garage_lite.compat.tf.optimizers.lbfgs_optimizer import LBFGSOptimizer
from garage_lite.compat.tf.optimizers.penalty_lbfgs_optimizer import PenaltyLBFGSOptimizer
from garage_lite.core import ConfigError
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import NonNegative, Positive, check

_FOR_KL_CONSTRAINT = {"hard": ConjugateGradientOptimizer, "soft": PenaltyLBFGSOptimizer}


def optimizer_for_constraint(kl_constraint: str) -> type:
    if kl_constraint not in _FOR_KL_CONSTRAINT:
        raise ConfigError(unknown_name("kl_constraint", kl_constraint, _FOR_KL_CONSTRAINT))
    return _FOR_KL_CONSTRAINT[kl_constraint]


def solver_for(
    owner: object,
    optimizer: OptimizerChoice,
    optimizer_args: Mapping[str, object] | None,
    max_kl_step: float | None,
) -> Solver:
    """The core's solver. As in garage, only the two constrained optimizers read `max_kl_step`.

    Args:
        max_kl_step: None if the algorithm has no such argument.
    """
    is_buildable = callable(optimizer) or isinstance(optimizer, tuple)
    made = make_optimizer(optimizer, **(optimizer_args or {})) if is_buildable else None
    # Subclasses are refused, because their own methods would never be called.
    if type(made) is FirstOrderOptimizer:
        return made.to_core()
    if type(made) is LBFGSOptimizer:
        return QuasiNewton(max_iterations=made.max_opt_itr)
    if type(made) is PenaltyLBFGSOptimizer and max_kl_step is not None:
        return QuasiNewton(
            max_iterations=made.max_opt_itr,
            max_divergence=check("max_kl_step", max_kl_step, Positive),
            max_attempts=made.max_penalty_itr,
        )
    if type(made) is ConjugateGradientOptimizer and max_kl_step is not None:
        return natural_step(
            made,
            limit=check("max_kl_step", max_kl_step, NonNegative),
            cg_iters=made.cg_iters,
            damping=check("reg_coeff", made.reg_coeff, NonNegative),
            backtrack_ratio=made.backtrack_ratio,
            max_backtracks=made.max_backtracks,
            accept_violation=made.accept_violation,
        )
    kinds: list[type] = [FirstOrderOptimizer, LBFGSOptimizer]
    if max_kl_step is not None:
        kinds += _FOR_KL_CONSTRAINT.values()
    names = ", ".join(each.__name__ for each in kinds)
    advice = f"Pass one of the classes {names}, and its arguments as optimizer_args."
    return refuse(owner, "optimizer", optimizer, advice)
