"""Gathers minibatches on a GPU, from a copy of a replay buffer that lives there."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from garage_lite.core import Backend, ConfigError, EnvSpec, Tensor, tree
from garage_lite.core.naming import is_defined_with
from garage_lite.replay_buffer.buffer import ReplayBuffer, Transitions
from garage_lite.replay_buffer.columns import holds_frames
from garage_lite.spaces.nested import map_spaces


class _Column(NamedTuple):
    """Where one array of the transitions lies: in which table, and in which of its columns."""

    table: np.dtype
    span: slice
    shape: tuple[int, ...]


class DeviceCopy:
    """A copy of a replay buffer's columns on a device.

    The buffer itself still draws the ids, and it alone goes into snapshots. Here, all columns of
    one dtype share a table, so that new steps go over in one transfer.
    """

    def __init__(self, buffer: ReplayBuffer, backend: Backend) -> None:
        self._buffer, self._backend, self._source = buffer, backend, buffer._columns
        self._n_copied = 0
        example = buffer._single_steps(np.array([buffer._oldest()]))
        widths: dict[np.dtype, int] = collections.defaultdict(int)
        self._columns: list[_Column] = []
        for array in tree.leaves(example):
            dtype = np.dtype(np.float32) if array.dtype == np.float64 else array.dtype
            span = slice(widths[dtype], widths[dtype] + array.size)
            self._columns.append(_Column(dtype, span, array.shape[1:]))
            widths[dtype] = span.stop
        self._tables = {dtype: self._new_table(dtype, width) for dtype, width in widths.items()}
        numbers = iter(range(len(self._columns)))
        self._layout = tree.map_leaves(lambda _: next(numbers), example)

    def is_of(self, buffer: ReplayBuffer, backend: Backend) -> bool:
        """False once the buffer was replaced, resized or restored, or the networks have moved."""
        return buffer._columns is self._source and backend is self._backend

    def sample(
        self,
        size: tuple[int, ...],
        *,
        discount: float,
        n_steps: int,
        beta: float,
        info_keys: Sequence[str] = (),
    ) -> Transitions:
        """What the buffer's `sample` would give, with its columns as tensors on the device."""
        buffer = self._buffer
        self._copy_new_steps()
        ids = buffer._draw_ids(size)
        batch = self._gather(self._layout, ids)
        if n_steps == 1:
            batch = batch._replace(discounts=discount * batch.discounts)
        else:
            rewards, discounts, last_ids, _ = buffer._look_ahead(ids, discount, n_steps, None)
            batch = batch._replace(
                rewards=self._backend.tensor(rewards),
                discounts=self._backend.tensor(discounts),
                next_observations=self._gather(self._layout.next_observations, last_ids),
            )
        return buffer._with_infos(buffer._with_weights(batch, ids, beta), ids, info_keys)

    def _new_table(self, dtype: np.dtype, width: int) -> Tensor:
        b, shape = self._backend, (self._buffer.buffer_size, width)
        try:
            flat = b.zeros_like(b.broadcast_to(b.tensor(np.zeros(1, dtype)), [math.prod(shape)]))
        except RuntimeError as error:
            raise ConfigError(
                f"A replay buffer of {shape[0]:,} transitions does not fit on {b.device}. Lower "
                "buffer_size, or set buffer_on_device=False."
            ) from error
        return b.reshape(flat, shape)

    def _copy_new_steps(self) -> None:
        buffer, size = self._buffer, self._buffer.buffer_size
        first = max(self._n_copied, buffer._oldest())
        while first < buffer.n_added:  # Twice, if they go past the end of the ring.
            slot = first % size
            count = min(buffer.n_added - first, size - slot)
            arrays = tree.leaves(buffer._single_steps(np.arange(first, first + count)))
            parts = collections.defaultdict(list)
            for column, array in zip(self._columns, arrays, strict=True):
                parts[column.table].append(array.reshape(count, math.prod(column.shape)))
            for dtype, table in self._tables.items():
                rows = self._backend.tensor(np.concatenate(parts[dtype], 1, dtype=dtype))
                self._backend.assign(table[slot : slot + count], rows)
            first += count
        self._n_copied = buffer.n_added

    def _gather(self, layout: tree.Tree, ids: np.ndarray) -> tree.Tree:
        b = self._backend
        slots = b.tensor(ids.ravel() % self._buffer.buffer_size)

        def take(number: int) -> Tensor:
            table, span, shape = self._columns[number]
            return b.reshape(b.take(self._tables[table][:, span], slots), (*ids.shape, *shape))

        return tree.map_leaves(take, layout)


def why_no_device_copy(spec: EnvSpec, backend: Backend, buffer_class: type) -> str | None:
    """Why a `DeviceCopy` cannot be used, as words that follow the setting's name, or None."""
    if backend.name != "torch":
        return "needs the torch back end"
    if any(tree.leaves(map_spaces(holds_frames, spec.observation_space))):
        return "cannot hold images or stacked frames, which would fill the device"
    if not is_defined_with(buffer_class, "_draw_ids", "sample"):
        return f"would pass over {buffer_class.__name__}.sample"
    return None
