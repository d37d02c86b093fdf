"""A natural-gradient step with a line search, for any loss and any divergence."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from garage_lite.core import Backend, Tensor, tree
from garage_lite.core.tree import Tree
from garage_lite.functional import conjugate_gradient

#: Moving batch norm's running statistics changes the policy too. These pairs, (share of the step of
#: the weights, share of the move of the statistics), are tried in order until one is within the
#: limit. The full step may already be at the limit, so the later pairs shorten it.
_SHARES = [(1.0, 1.0), *((0.8, 0.5**n) for n in range(8))]


class HasWeights(Protocol):
    """What `TrustRegion` needs of a network. Every `Component` has these members."""

    @property
    def backend(self) -> Backend: ...

    def named_variables(self, *, trainable_only: bool = False) -> Mapping[str, Tensor]: ...

    def get_param_values(self) -> np.ndarray: ...

    def set_param_values(self, values: np.ndarray, /) -> None: ...


class TrustRegion:
    """Lowers `loss(*data)` as far as it can while `divergence(*data)` stays small.

    This is the step of TRPO (Schulman et al. 2015, arXiv:1502.05477). With g the gradient of the
    loss and H the Hessian of the divergence, conjugate gradients solve (H + damping I) x = g, and

        θ ← θ - backtrack_ratio^k sqrt(2 limit / (x · (H + damping I) x)) x

    with the first k = 0, 1, ... that lowers the loss and keeps the divergence within `limit`.

    Both are scalar functions of the module's weights. The divergence must have its minimum, 0, at
    the weights from which `step` starts. Keras regularisers are added to the loss.

    The limit is for the policy as it acts, so users' networks run in inference mode. Batch norm's
    running statistics move only with an accepted step, and count towards the same limit.

    Args:
        module: A component, or a list of components that share no weights.
        optimize: As for `Backend.compile`.
        any_rows: Use `Backend.compile_any_rows` instead, for data whose size keeps changing.
    """

    _calls_networks = False

    def __init__(
        self,
        module: HasWeights | Sequence[HasWeights],
        loss: Callable[..., Tensor],
        divergence: Callable[..., Tensor],
        *,
        optimize: bool | None = None,
        any_rows: bool = False,
    ) -> None:
        self._module, self._loss, self._divergence = module, loss, divergence
        b = self._backend
        self.compiled = tuple(
            b.compile_any_rows(function) if any_rows else b.compile(function, optimize=optimize)
            for function in (self._gradient, self._curvature_product, self._measure)
        )

    def step(
        self,
        *data: Tree,
        limit: float,
        n_iterations: int = 10,
        damping: float = 0.1,
        backtrack_ratio: float = 0.8,
        max_backtracks: int = 15,
        line_search: bool = True,
    ) -> dict[str, float]:
        """Take the longest step that lowers the loss within the limit, or else none at all.

        Args:
            line_search: If false, take the step that reaches the limit to second order, whatever
                the loss and the divergence then are, as long as they are finite.
        """
        b = self._backend
        gradient_of, product_of, measure = self.compiled
        data = b.tensors(data)
        statistics = _Statistics(b, self._modules)

        def multiply(vector: np.ndarray) -> np.ndarray:
            return b.numpy(product_of(vector, *data)) + damping * vector

        def try_out(move: np.ndarray, least_improvement: float) -> dict[str, float] | None:
            """Set the weights to `start + move`. Returns the metrics, or None if unacceptable."""
            self._set_weights(start + move)
            loss, divergence = map(float, b.arrays(measure(*data)))
            statistics.undo_changes()
            if line_search:
                is_acceptable = first_loss - loss > least_improvement and divergence <= limit
            else:
                is_acceptable = math.isfinite(loss + divergence)
            if is_acceptable:
                return {"Improvement": first_loss - loss, "KL": divergence}
            return None

        def with_statistics(move: np.ndarray, outcome: dict[str, float]) -> dict[str, float]:
            """Also move the running statistics, if that keeps over half of the improvement."""
            if ends := self._statistics_after_training(statistics, data):
                for weights_share, share in _SHARES:
                    statistics.move(ends, share)
                    if joint := try_out(weights_share * move, outcome["Improvement"] / 2):
                        return joint
                statistics.move(ends, 0.0)
                self._set_weights(start + move)
            return outcome

        start = np.concatenate([module.get_param_values() for module in self._modules])
        first_loss, _ = map(float, b.arrays(measure(*data)))
        report = {"Loss": first_loss, "GradNorm": 0.0, "Improvement": 0.0, "KL": 0.0}
        if start.size:  # It is 0 if all weights are frozen.
            gradient = b.numpy(gradient_of(*data)).astype(np.float64)
            report["GradNorm"] = float(np.linalg.norm(gradient))
            direction = conjugate_gradient(multiply, gradient, n_iterations=n_iterations)
            curvature = direction @ multiply(direction)
            n_tries = max_backtracks + 1 if line_search else 1
            for n_backtracks in range(n_tries if curvature > 0 else 0):
                size = math.sqrt(2 * limit / curvature) * backtrack_ratio**n_backtracks
                if outcome := try_out(-size * direction, 0.0):
                    return report | with_statistics(-size * direction, outcome)
            self._set_weights(start)
        statistics.undo_changes()
        return report

    @property
    def _modules(self) -> Sequence[HasWeights]:
        return self._module if isinstance(self._module, Sequence) else [self._module]

    @property
    def _backend(self) -> Backend:
        return self._modules[0].backend

    def _set_weights(self, values: np.ndarray) -> None:
        for module in self._modules:
            weights = module.named_variables(trainable_only=True).values()
            own, values = np.split(values, [sum(math.prod(each.shape) for each in weights)])
            module.set_param_values(own)

    def _statistics_after_training(
        self, statistics: "_Statistics", data: Sequence[Tree]
    ) -> dict[int, np.ndarray]:
        """The running statistics that one pass in training mode would change, and their values."""
        if not (statistics.were_changed or (self._calls_networks and statistics.variables)):
            return {}
        self._backend.gradients(lambda: self._loss(*data), [])
        return statistics.undo_changes()

    def _flat_gradient(self, function: Callable[[], Tensor], *, nested: bool = False) -> Tensor:
        b = self._backend
        variables = [
            variable
            for module in self._modules
            for variable in module.named_variables(trainable_only=True).values()
        ]
        with b.inference_mode() as networks:
            gradients = b.gradients(function, variables, nested=nested)
        self._calls_networks |= bool(networks)
        return b.concat([b.reshape(gradient, (-1,)) for gradient in gradients])

    def _whole_loss(self, *data: Tree) -> Tensor:
        with self._backend.framework_losses(self._modules) as penalties:
            loss = self._loss(*data)
        return sum(penalties, loss)

    def _gradient(self, *data: Tree) -> Tensor:
        return self._flat_gradient(lambda: self._whole_loss(*data))

    def _curvature_product(self, vector: Tensor, *data: Tree) -> Tensor:
        """The divergence's Hessian times a vector. For KL, that Hessian is the Fisher matrix."""

        def slope() -> Tensor:
            gradient = self._flat_gradient(lambda: self._divergence(*data), nested=True)
            return self._backend.sum(gradient * vector)

        return self._flat_gradient(slope)

    def _measure(self, *data: Tree) -> tuple[Tensor, Tensor]:
        with self._backend.no_grad(), self._backend.inference_mode():
            return self._whole_loss(*data), self._divergence(*data)


class _Statistics:
    """Remembers and restores the modules' running statistics and other untrained variables."""

    def __init__(self, backend: Backend, modules: Sequence[HasWeights]) -> None:
        self._backend = backend
        self.variables: list[Tensor] = []
        for module in modules:
            weights, variables = backend.weights(module), module.named_variables()
            self.variables += [each for name, each in variables.items() if name not in weights]
        self._first = self._read()
        self.were_changed = False
        self._wanted = list(self._first)

    def move(self, ends: dict[int, np.ndarray], share: float) -> None:
        """Move the variables in `ends` this share of the way from their first values to those.

        Integers, such as counters and seeds, move all the way unless the share is 0.
        """
        for i, end in ends.items():
            first = self._first[i]
            if 0 < share < 1 and end.dtype.kind == "f":
                self._wanted[i] = np.asarray(first + share * (end - first))
            else:
                self._wanted[i] = end if share else first
            self._backend.assign(self.variables[i], self._wanted[i])

    def undo_changes(self) -> dict[int, np.ndarray]:
        """Undo every change that `move` did not make. Returns the discarded values by position.

        A subclass's own layers may be in training mode throughout, and change them at every call.
        """
        pairs = enumerate(zip(self._read(), self._wanted, strict=True))
        changed = {i: now for i, (now, wanted) in pairs if not tree.equal(now, wanted)}
        for i in changed:
            self._backend.assign(self.variables[i], self._wanted[i])
            self.were_changed = True
        return changed

    def _read(self) -> list[np.ndarray]:
        return tree.copy(self._backend.read(self.variables))
