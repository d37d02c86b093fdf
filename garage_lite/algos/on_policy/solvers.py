"""The ways in which `EpisodicPolicyGradient` can lower a loss over one batch."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any


@dataclasses.dataclass(frozen=True, kw_only=True)
class Descent:
    """Passes of gradient steps. Without a size for the minibatches, a pass is one step.

    Attributes:
        optimizer: Keywords for `Backend.optimizer`, such as `kind` and `lr`.
        minibatch_size: In steps. The last minibatch of a pass holds what is left.
        minibatch_episodes: In place of `minibatch_size`: split the steps evenly, into one minibatch
            for each time that this many episodes fit into the batch.
        tolerance: Stop after a pass that changes the whole batch's loss by less than this.
    """

    optimizer: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    n_passes: int = 1
    minibatch_size: int | None = None
    minibatch_episodes: int | None = None
    tolerance: float = 0.0

    def count_minibatches(self, n_episodes: int) -> int:
        """The number of minibatches in a pass, if `minibatch_size` is None."""
        return math.ceil(n_episodes / self.minibatch_episodes) if self.minibatch_episodes else 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class NaturalStep:
    """One step of `TrustRegion`. The fields are the keywords of its `step`."""

    limit: float = 0.01
    n_iterations: int = 10
    damping: float = 0.1
    backtrack_ratio: float = 0.8
    max_backtracks: int = 15
    line_search: bool = True


@dataclasses.dataclass(frozen=True, kw_only=True)
class QuasiNewton:
    """L-BFGS on the whole batch. The fields are the keywords of `LBFGS.minimize`."""

    max_iterations: int = 20
    max_divergence: float | None = None
    max_attempts: int = 10


Solver = Descent | NaturalStep | QuasiNewton
