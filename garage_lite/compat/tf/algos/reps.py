"""Relative entropy policy search."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from scipy.optimize import fmin_l_bfgs_b

from garage_lite.algos.on_policy.episodic import EpisodicPolicyGradient
from garage_lite.compat._algorithm import NEVER_CALLED
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._facade import core_of
from garage_lite.compat._refusals import refuse
from garage_lite.compat._types import OptimizerChoice, TrainablePolicy
from garage_lite.compat.tf.algos.npo import OneBatchEachEpoch, sequence_length
from garage_lite.compat.tf.optimizers._choice import solver_for
from garage_lite.compat.tf.optimizers.lbfgs_optimizer import LBFGSOptimizer
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.core import EnvSpec, tabular
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import NonNegative, check
from garage_lite.np.baselines import ZeroBaseline

if TYPE_CHECKING:
    from garage_lite.compat.sampler import Sampler


class REPS(OneBatchEachEpoch):
    """Reweights each batch within a KL divergence of `epsilon`, and fits the policy to that.

    It maximises mean(w log π(a|s)) (Peters, Mülling and Altün 2010). The weights w are those of
    `garage_lite.algos.REPS`, which takes the baseline's prediction as one of its features.
    """

    policy: NetworkPolicy

    _garage_attributes: ClassVar[AttributeTable] = {
        "_epsilon": "core.weights_kl",
        **refused("_dual_opt_input_values", NEVER_CALLED),
        **refused(
            "_gae_lambda _center_adv _positive_adv _l2_reg_dual _l2_reg_loss _dual_optimizer "
            "_dual_optimizer_args _dual_opt_inputs _feat_diff _param_eta _param_v _f_dual "
            "_f_dual_grad"
        ),
    }

    def __init__(
        self,
        env_spec: EnvSpec,
        policy: TrainablePolicy,
        baseline: FittedBaseline | None,
        sampler: "Sampler | None" = None,
        discount: float = 0.99,
        gae_lambda: float = 1,
        center_adv: bool = True,
        positive_adv: bool = False,
        fixed_horizon: bool = False,
        epsilon: float = 0.5,
        l2_reg_dual: float = 0.0,
        l2_reg_loss: float = 0.0,
        optimizer: OptimizerChoice = LBFGSOptimizer,
        optimizer_args: Mapping[str, object] | None = None,
        dual_optimizer: object = fmin_l_bfgs_b,
        dual_optimizer_args: Mapping[str, object] | None = None,
        name: str = "REPS",
        max_path_length: int | None = None,
    ) -> None:
        del gae_lambda, center_adv, positive_adv, fixed_horizon  # garage's REPS never reads them.
        del dual_optimizer_args  # The dual is solved until it converges.
        del name  # It names a part of TF 1's graph.
        super().__init__(env_spec, policy, sampler, max_path_length)
        if dual_optimizer is not fmin_l_bfgs_b:
            refuse(self, "dual_optimizer", dual_optimizer, "It is always L-BFGS-B: leave it out.")
        if l2_reg_dual:
            advice = "The temperature has a lower bound, and needs no penalty: leave it out."
            refuse(self, "l2_reg_dual", l2_reg_dual, advice)
        if l2_reg_loss:
            advice = "To shrink the weights, give FirstOrderOptimizer tf.keras.optimizers.AdamW."
            refuse(self, "l2_reg_loss", l2_reg_loss, advice)
        if optimizer is LBFGSOptimizer and not optimizer_args:
            optimizer_args = {"max_opt_itr": 50}
        self._baseline = baseline
        self.core = EpisodicPolicyGradient(
            env_spec,
            core_of(policy),
            ZeroBaseline(env_spec) if baseline is None else baseline,
            objective="reps",
            solver=solver_for(self, optimizer, optimizer_args, max_kl_step=None),
            weights_kl=check("epsilon", epsilon, NonNegative),
            sequence_length=sequence_length(self.max_episode_length),
            discount=discount,
        )

    def _record_update(self, metrics: dict[str, float]) -> None:
        super()._record_update(metrics)
        tabular.record("EtaAfter", metrics["Temperature"])
