"""Networks with a memory."""

import abc
import math
from typing import NamedTuple

import numpy as np

from garage_lite.components.layers import Nonlinearity
from garage_lite.components.network import ObservationNetwork
from garage_lite.components.preprocessing import Preprocessor
from garage_lite.core import ConfigError, Tensor, configurable
from garage_lite.core.errors import unknown_name
from garage_lite.core.settings import Width
from garage_lite.core.tree import Tree


class WithMemory(NamedTuple):
    """The input of a recurrent network that continues from a known memory.

    Attributes:
        observations: One step, (batch, ...), or with `starts` a sequence, (batch, time, ...).
        memory: The memory before the first of those steps, (batch, memory_size).
        starts: Flags of shape (batch, time) for the steps that begin an episode. The memory is
            cleared before each of them.
    """

    observations: Tree
    memory: Tensor
    starts: Tensor = None


class MemoryAndActions(NamedTuple):
    """The `memory` of a sequence, for a policy that sees its previous action.

    Attributes:
        memory: The memory before the first step. It ends with the previous action, flattened.
        actions: The action taken at each step, (batch, time, ...).
    """

    memory: Tensor
    actions: Tree


class _Cell(abc.ABC):
    """One step of a recurrent layer, whose weights are variables of the owner.

    The input's part of the gates does not depend on the memory. So `project` computes it for all
    steps at once, outside the loop over time.
    """

    n_gates: int
    n_states: int

    def __init__(self, owner: "MemoryNetwork", n_inputs: int) -> None:
        self.owner = owner
        self.width = owner.hidden_dim
        n_outputs = self.n_gates * self.width
        owner._check_weight_count("recurrent layer", (n_inputs + self.width) * n_outputs)
        for name, n_rows in (("cell_input_kernel", n_inputs), ("cell_state_kernel", self.width)):
            owner._add_weights(name, "orthogonal", (n_rows, n_outputs), (n_rows, n_outputs))
        owner._add_drawn("cell_bias", lambda backend, rng: self.first_bias())
        self.squash = owner._activation("cell_nonlinearity", "cell", (self.width,)) or _identity
        self.gate = owner._activation("gate_nonlinearity", "gate", (self.width,)) or _identity

    @abc.abstractmethod
    def __call__(self, projected: Tensor, memory: Tensor) -> Tensor:
        """The next memory, from one step of what `project` gave."""

    def first_bias(self) -> np.ndarray:
        return np.zeros(self.n_gates * self.width)

    def project(self, x: Tensor) -> Tensor:
        owner = self.owner
        return owner.backend.linear(x, owner._get("cell_input_kernel"), owner._get("cell_bias"))


class _GRU(_Cell):
    """The gates are ordered reset, update, candidate. The reset gate acts after the product."""

    n_gates, n_states = 3, 1

    def __call__(self, projected: Tensor, memory: Tensor) -> Tensor:
        n = self.width
        recalled = memory @ self.owner._get("cell_state_kernel")
        gates = self.gate(projected[:, : 2 * n] + recalled[:, : 2 * n])
        candidate = self.squash(projected[:, 2 * n :] + gates[:, :n] * recalled[:, 2 * n :])
        return candidate + gates[:, n:] * (memory - candidate)


class _LSTM(_Cell):
    """The gates are ordered input, forget, output, candidate. The memory is (output, cell)."""

    n_gates, n_states = 4, 2

    def first_bias(self) -> np.ndarray:
        return np.repeat([0.0, 1.0, 0.0, 0.0], self.width)  # The forget gate starts mostly open.

    def __call__(self, projected: Tensor, memory: Tensor) -> Tensor:
        b, n = self.owner.backend, self.width
        total = projected + memory[:, :n] @ self.owner._get("cell_state_kernel")
        gates = self.gate(total[:, : 3 * n])
        cell = gates[:, n : 2 * n] * memory[:, n:] + gates[:, :n] * self.squash(total[:, 3 * n :])
        return b.concat([gates[:, 2 * n :] * self.squash(cell), cell])


def _identity(x: Tensor) -> Tensor:
    return x


_CELLS: dict[str, type[_GRU | _LSTM]] = {"gru": _GRU, "lstm": _LSTM}


@configurable
class MemoryNetwork(ObservationNetwork):
    """A body that may end in a recurrent layer.

    A recurrent one takes `WithMemory`. Plain observations of shape (batch, time, ...) are
    sequences from the start of an episode, and those of shape (batch, ...) are first steps.

    Attributes:
        recurrent: "gru", "lstm" or None.
        hidden_dim: The width of the recurrent layer.
        cell_nonlinearity: The function for that layer's new values.
        gate_nonlinearity: The function for its gates.
    """

    recurrent: str | None = None
    hidden_dim: Width = 64
    cell_nonlinearity: Nonlinearity = "tanh"
    gate_nonlinearity: Nonlinearity = "sigmoid"

    def __post_init__(self) -> None:
        if self.recurrent is not None and str(self.recurrent) not in _CELLS:
            raise ConfigError(unknown_name("recurrent layer", self.recurrent, _CELLS))
        super().__post_init__()
        if self.recurrent:
            self._cell = _CELLS[self.recurrent](self, self._hidden.n_outputs)
        if n_inputs := self._n_action_inputs:
            if not self.recurrent:
                raise ConfigError("sees_previous_action needs recurrent='gru' or 'lstm'.")
            space = self.env_spec.action_space
            self._encode_actions = Preprocessor(self, space, normalize=False, limit=None)
            shape = n_inputs, _CELLS[self.recurrent].n_gates * self.hidden_dim
            self._add_weights("cell_action_kernel", "orthogonal", shape, shape)

    @property
    def _n_action_inputs(self) -> int:
        """How many columns at the end of the memory hold the previous action. Usually none."""
        return 0

    @property
    def n_features(self) -> int:
        return self.hidden_dim if self.recurrent else super().n_features

    @property
    def memory_size(self) -> int:
        """The width of the memory, or 0 if there is none."""
        if not self.recurrent:
            return 0
        return _CELLS[self.recurrent].n_states * self.hidden_dim + self._n_action_inputs

    def features(self, observations: Tree, *extra: Tensor) -> Tensor:
        if not self.recurrent:
            return super().features(observations)
        return self.memories(observations)[..., : self.hidden_dim]

    def memories(self, inputs: Tree) -> Tensor:
        """The memory after each step."""
        b = self.backend
        cell = self._step_after_action if self._n_action_inputs else self._cell
        if not isinstance(inputs, WithMemory):
            inputs = WithMemory(inputs, memory=None)
        observations, memory, starts = inputs
        actions = None
        if isinstance(memory, MemoryAndActions):
            memory, actions = memory
        projected = self._cell.project(super().features(observations))
        if len(projected.shape) not in (2, 3):
            raise ValueError(
                f"{self.name} takes observations as (batch, ...) or (batch, time, ...)."
            )
        if memory is None:
            memory = b.broadcast_to(b.tensor(0.0), (b.shape(projected)[0], self.memory_size))
        memory = b.tensor(memory)
        if len(projected.shape) == 2:
            return cell(projected, memory)
        if projected.shape[1] is None:
            raise ValueError(f"To be traced, {self.name} needs a fixed size for the time axis.")
        sequences = {"projected": projected}
        if starts is not None:
            sequences["kept"] = 1 - b.to_float(b.tensor(starts))[..., None]
        if self._n_action_inputs:
            sequences["taken"] = self._flat_actions(actions)

        def advance(memory: Tensor, *inputs: Tensor) -> Tensor:
            now = dict(zip(sequences, inputs, strict=True))
            memory = cell(now["projected"], memory * now["kept"] if "kept" in now else memory)
            if "taken" in now:
                return b.concat([memory[:, : -self._n_action_inputs], now["taken"]])
            return memory

        return b.recur(advance, memory, *sequences.values())

    def _step_after_action(self, projected: Tensor, memory: Tensor) -> Tensor:
        """One step that also sees the previous action, which stays at the end of the memory.

        The caller overwrites that action once it has chosen the next one.
        """
        state, action = memory[:, : -self._n_action_inputs], memory[:, -self._n_action_inputs :]
        state = self._cell(projected + action @ self._get("cell_action_kernel"), state)
        return self.backend.concat([state, action])

    def _flat_actions(self, actions: Tree) -> Tensor:
        """Flatten a sequence of actions as their space does, with categories one-hot."""
        if actions is None:
            raise ValueError(
                f"{self.name} sees its previous action, so a sequence needs its actions: call it "
                "on WithMemory(observations, MemoryAndActions(memory, actions), starts)."
            )
        b = self.backend
        parts, leading = self._encode_actions(actions)
        return b.concat([b.reshape(x, (*leading, math.prod(x.shape[1:]))) for x in parts])


@configurable
class WithGRU:
    """A mixin that makes "gru" the default of `recurrent`."""

    recurrent: str | None = "gru"


@configurable
class WithLSTM:
    """A mixin that makes "lstm" the default of `recurrent`."""

    recurrent: str | None = "lstm"
