"""Launches all the kernels of a `Record` at once, as a CUDA graph. Untested on a real GPU."""

import contextlib
import contextvars
from collections.abc import Iterator

import torch

from garage_lite.torch.operations import Runner, Tensors

_are_on = contextvars.ContextVar("cuda_graphs", default=False)
are_on = _are_on.get


@contextlib.contextmanager
def switched_on() -> Iterator[None]:
    """A scope in which compiled functions on a GPU replay as CUDA graphs."""
    token = _are_on.set(True)
    try:
        yield
    finally:
        _are_on.reset(token)


class Captured:
    """A `Runner` that replays another one as a CUDA graph.

    A graph works on fixed addresses, so each call copies the inputs in and the results out.

    Args:
        outside: The tensors that `run` uses besides its inputs, such as weights.
    """

    def __init__(self, run: Runner, inputs: Tensors, outside: Tensors, device: torch.device):
        self._run, self._outside, self._device = run, outside, device
        self._inputs = [tensor.clone() for tensor in inputs]
        self._capture()

    def __call__(self, inputs: Tensors) -> Tensors:
        # Assigning a weight's `data`, for example, gives it a new address.
        if self._addresses != self._read_addresses():
            self._capture()
        for own, given in zip(self._inputs, inputs, strict=True):
            own.copy_(given)
        self._graph.replay()
        return [result.clone() for result in self._results]

    def _capture(self) -> None:
        """Build the graph. Capturing runs no kernel, so it changes no weight."""
        self._graph, self._addresses = torch.cuda.CUDAGraph(), self._read_addresses()
        with torch.cuda.device(self._device):
            capture = torch.cuda.graph(self._graph, stream=torch.cuda.Stream())
            with torch.no_grad(), capture:
                self._results = self._run(self._inputs)

    def _read_addresses(self) -> list[int]:
        return [tensor.data_ptr() for tensor in self._outside]
