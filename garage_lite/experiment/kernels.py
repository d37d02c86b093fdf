"""How a run computes: its threads, deterministic kernels, CUDA graphs and torch's compiler.

The last three choices are recorded in the run's config, which snapshots hold, so a restored run
keeps them.
"""

import contextlib
from collections.abc import Iterator, MutableMapping

import threadpoolctl

from garage_lite.algos.trainable import as_trainable
from garage_lite.components import Component
from garage_lite.components.policy import suitable_threads
from garage_lite.core import get_backend, logger
from garage_lite.core.backend import loaded_backends
from garage_lite.core.modules import backend_of
from garage_lite.core.settings import check
from garage_lite.experiment.requeue import CHOSE_COMPILER
from garage_lite.experiment.run import Run


def set_framework_threads(n_threads: int | None) -> None:
    """Set the threads of each framework that is loaded. None leaves them as they are."""
    if n_threads is not None:
        for backend in loaded_backends():
            backend.set_threads(n_threads)


@contextlib.contextmanager
def training_threads(n_threads: int | None, policy: object) -> Iterator[None]:
    """In this scope, NumPy too has `n_threads`. Without a number, the policy's size decides."""
    set_framework_threads(n_threads)
    with (
        threadpoolctl.threadpool_limits(n_threads),
        suitable_threads(None if n_threads else policy),
    ):
        yield


class KernelSwitches:
    """The runner's arguments `deterministic_kernels` and `cuda_graphs`. None means not given."""

    def __init__(self, *, deterministic_kernels: bool | None, cuda_graphs: bool | None) -> None:
        switches = {"deterministic_kernels": deterministic_kernels, "cuda_graphs": cuda_graphs}
        self._given: dict[str, bool] = {
            name: check(name, value, bool) for name, value in switches.items() if value is not None
        }

    def record_in(self, config: MutableMapping[str, object]) -> None:
        config.update(self._given)

    @contextlib.contextmanager
    def applied(self, policy: object, config: MutableMapping[str, object]) -> Iterator[None]:
        """Switch on, in this scope, what was given or else what the run's config holds."""
        self.record_in(config)
        if isinstance(policy, Component):
            backend = policy.backend  # Unlike `backend_of`, this also knows the device.
        else:
            backend = backend_of(policy) or get_backend("np")
        # A restored run that used CUDA graphs can go on without them on a machine with no GPU.
        keeps_graphs = config.get("cuda_graphs") and backend.has_cuda_graphs
        with contextlib.ExitStack() as scopes:
            if config.get("deterministic_kernels"):
                scopes.enter_context(backend.deterministic_kernels())
            if keeps_graphs or self._given.get("cuda_graphs"):
                scopes.enter_context(backend.cuda_graphs())
            yield


def consider_compiler(run: Run, config: MutableMapping[str, object]) -> None:
    """After an epoch, let the algorithm turn torch's compiler on or off, and record a change."""
    is_chosen = as_trainable(run.algo).consider_compiler(run.n_epochs - run.epoch)
    if is_chosen is None or is_chosen == config.get(CHOSE_COMPILER, False):
        return
    config[CHOSE_COMPILER] = is_chosen
    if is_chosen:
        logger.log(
            "This run is long enough to gain from torch's compiler, which may take a minute."
        )
    else:
        logger.log("The update keeps changing, so the run goes on without torch's compiler.")
