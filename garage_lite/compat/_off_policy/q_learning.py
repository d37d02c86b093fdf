"""What torch's and TensorFlow's DQN share."""

from collections.abc import Mapping
from typing import Any, ClassVar

from garage_lite import algos, components
from garage_lite.algos import Minibatch
from garage_lite.compat._algorithm import FIXED_NETWORK
from garage_lite.compat._attributes import AttributeTable, refused
from garage_lite.compat._off_policy.base import OffPolicy, apply_optimizer_settings
from garage_lite.compat._types import OptimizerSettings
from garage_lite.core.settings import Count, check


class QLearning(OffPolicy):
    """The target network is copied in round 0, and then every `_target_update_freq` rounds."""

    core: algos.DQN

    _garage_attributes: ClassVar[AttributeTable] = {
        "_n_train_steps": "core.gradient_steps",
        "_reward_scale": "core.reward_scale",
        "_double_q": "core.double",
        **refused("_qf", FIXED_NETWORK),
        **refused("_target_qf _qf_optimizer"),
    }

    _columns: ClassVar[Mapping[str, str]] = {
        "Loss": "QFunction/AverageQFunctionLoss",
        "AverageQ": "QFunction/AverageQ",
    }

    def _build_core(
        self,
        policy: components.Policy,
        qf: components.DiscreteQFunction,
        optimizer: OptimizerSettings,
        target_update_freq: int,
        **settings: Any,
    ) -> None:
        """Make the core's DQN from the core's networks. `settings` are its further keywords."""
        self._target_update_freq = check("target_update_freq", target_update_freq, Count)
        if "lr" in optimizer:
            settings["lr"] = optimizer["lr"]
        self.core = algos.DQN(self.env_spec, policy, qf, optimizer=optimizer["kind"], **settings)
        apply_optimizer_settings(self.core.optimizer, optimizer)

    def _take_gradient_steps(self, itr: int) -> None:
        self._replay(self.core.gradient_step, self.core.gradient_steps)
        if itr % self._target_update_freq == 0:
            self.core.update_targets()

    def _log_minibatch(self, batch: Minibatch) -> None:
        self._log_values(self.core.predictions(batch), self.core.targets(batch))
