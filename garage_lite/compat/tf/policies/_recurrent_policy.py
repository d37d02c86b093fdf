"""What the GRU and LSTM policies share."""

import numpy as np

from garage_lite.compat._refusals import refuse
from garage_lite.compat.tf._layers import (
    Initializer,
    Settings,
    initial_weights,
    initializer,
    nonlinearity,
)
from garage_lite.compat.tf.policies._network_policy import NetworkPolicy
from garage_lite.components.layers import Nonlinearity


class RecurrentPolicy(NetworkPolicy):
    """One recurrent layer and an output layer. Call `reset` before each episode."""

    @property
    def input_dim(self) -> int:
        """The width of a flattened observation, plus that of the previous action if used."""
        return super().input_dim + sum(size for _, (size,) in self.state_info_specs)

    @property
    def state_info_specs(self) -> list[tuple[str, tuple[int, ...]]]:
        shape = (int(self.action_space.flat_dim),)
        return [("prev_action", shape)] if self.core.sees_previous_action else []

    def _initialize_cell(
        self,
        hidden_w_init: Initializer,
        hidden_b_init: Initializer,
        recurrent_w_init: Initializer,
        forget_bias: bool = False,
    ) -> None:
        """Assign the cell's initial weights, since the core's cells take no initialisers."""
        core, width = self.core, self.core.hidden_dim
        n_observed, n_gates = core.cell_input_kernel.shape
        kernel = initial_weights(core, initializer(hidden_w_init), (self.input_dim, n_gates))
        core.cell_input_kernel.assign(kernel[:n_observed])
        if core.sees_previous_action:
            core.cell_action_kernel.assign(kernel[n_observed:])
        core.cell_state_kernel.assign(
            initial_weights(core, initializer(recurrent_w_init), (width, n_gates))
        )
        bias = initial_weights(core, initializer(hidden_b_init, "zeros"), (n_gates,))
        if forget_bias:
            bias[width : 2 * width] = 1
        core.cell_bias.assign(bias)

    def _require_zero_start(self, argument: str, given: Initializer, trainable: bool) -> None:
        """Refuse an initial memory that is trainable, or is not zero."""
        advice = "Here a memory starts each episode at zero: leave the argument out."
        if trainable:
            refuse(self, f"{argument}_trainable", trainable, advice)
        if np.any(initial_weights(self.core, initializer(given, "zeros"), (self.core.hidden_dim,))):
            refuse(self, argument, given, advice)


def recurrent_layers(
    hidden_dim: int,
    hidden_nonlinearity: Nonlinearity,
    recurrent_nonlinearity: Nonlinearity,
    output_nonlinearity: Nonlinearity,
    output_w_init: Initializer,
    output_b_init: Initializer,
    state_include_action: bool,
) -> Settings:
    """The core's settings for the recurrent layer and the output layer."""
    return {
        "hidden_sizes": (),
        "hidden_dim": hidden_dim,
        "cell_nonlinearity": nonlinearity(hidden_nonlinearity),
        "gate_nonlinearity": nonlinearity(recurrent_nonlinearity),
        "output_nonlinearity": nonlinearity(output_nonlinearity),
        "output_w_init": initializer(output_w_init),
        "output_b_init": initializer(output_b_init, "zeros"),
        "sees_previous_action": state_include_action,
    }


def recurrent_std(
    learn_std: bool, std_share_network: bool, init_std: float, output_nonlinearity: Nonlinearity
) -> Settings:
    """The core's settings for the standard deviation: a variable, or further outputs."""
    return {
        "learn_std": learn_std,
        "adaptive_std": std_share_network,
        "init_std": init_std,
        "min_std": None,
        "std_output_nonlinearity": nonlinearity(output_nonlinearity) if std_share_network else None,
        "clip_actions": False,
    }
