"""Optimizers on torch."""

import contextlib
import copy
import inspect
from collections.abc import Iterator
from typing import cast

import numpy as np
import torch

from garage_lite.core import Backend, ConfigError, Optimizer, State, StateError, Tensor, tree
from garage_lite.core.backend import get_backend
from garage_lite.core.update_rules import BuiltInRule, FrameworkRule, Moments, Step, UpdateRule
from garage_lite.torch import replay
from garage_lite.torch.kernels import adam_kernel, for_each
from garage_lite.torch.operations import substitute

__all__ = ["Adam"]


def _clip(rule: UpdateRule, step: Step) -> tuple[Step, Tensor]:
    """The step with its gradients clipped, and their norm before clipping."""
    if not step.positions:
        return step, torch.zeros((), device=rule.optimizer.device)
    # Fused kernels go through memory in order, so a gradient needs the strides of its variable.
    gradients = [
        gradient
        if gradient.stride() == rule.variables[i].stride()
        else torch.empty_like(rule.variables[i]).copy_(gradient)
        for i, gradient in zip(step.positions, step.gradients, strict=True)
    ]
    norm = torch.linalg.vector_norm(torch.stack(for_each("norm", gradients)))
    if (limit := rule.optimizer.max_grad_norm) is not None:
        gradients = for_each("div", gradients, (norm / limit).clamp(min=1.0))
    return Step(step.positions, gradients, step.rates), norm


class _BuiltInRule(BuiltInRule):
    """Calls torch's kernels directly, as `torch.optim` costs more than a small MLP's step."""

    def new_counter(self, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape, dtype=torch.int64, device=self.optimizer.device)

    def new_moments(self) -> list[list[torch.Tensor]]:
        return [[torch.zeros_like(variable) for variable in self.variables] for _ in range(2)]

    def get_moments(self) -> Moments:
        # NumPy has no bfloat16, in which a frozen encoder may well be kept.
        widened = tree.map_leaves(
            lambda x: x.float() if x.dtype is torch.bfloat16 else x, self.moments
        )
        return tree.copy(self.backend.arrays(widened))

    def set_moments(self, moments: Moments) -> None:
        tree.map_leaves(self.backend.assign, self.moments, moments)

    def clear_moments(self) -> None:
        tree.map_leaves(torch.Tensor.zero_, self.moments)

    def apply(self, step: Step) -> Tensor:
        step, norm = _clip(self, step)
        with torch.no_grad():
            counts = self._count_step(step.positions)
            for part in step.by_rate():
                if self.name in ("adam", "adamw"):
                    self._adam(part, counts)
                else:
                    self._rmsprop_or_sgd(part)
        return norm

    def _count_step(self, positions: list[int]) -> list[Tensor]:
        """Count this step, and give the number of steps that each weight has taken."""
        self.age.add_(1)
        if len(positions) < len(self.weights):
            self.layout = True  # From now on, each weight needs a count of its own.
            moving = set(positions)
            are_frozen = [i not in moving for i in range(len(self.weights))]
            self.missed.add_(self.backend.tensor(np.array(are_frozen)))
        if self.layout:
            return list((self.age - self.missed).float().unbind())
        return [self.age.float()] * len(self.weights)

    def _adam(self, step: Step, counts: list[Tensor]) -> None:
        settings = self.optimizer
        lists = [self.variables, *self.moments, counts]
        if len(step.positions) < len(self.weights):
            lists = [[each[i] for i in step.positions] for each in lists]
        variables, firsts, seconds, counts = lists
        adam_kernel(self.name)(
            variables,
            step.gradients,
            firsts,
            seconds,
            [],
            counts,
            lr=step.rates[0],
            beta1=settings.beta1,
            beta2=settings.beta2,
            weight_decay=settings.weight_decay,
            eps=settings.epsilon,
            amsgrad=False,
            maximize=False,
        )

    def _rmsprop_or_sgd(self, step: Step) -> None:
        settings = self.optimizer
        variables, changes = [self.variables[i] for i in step.positions], step.gradients
        if settings.weight_decay:
            changes = for_each("add", changes, variables, alpha=settings.weight_decay)
        if self.name == "rmsprop":
            beta2 = cast(float, settings.beta2)  # The optimizer has replaced None by its default.
            squares = [self.moments[1][i] for i in step.positions]
            for_each("mul_", squares, beta2)
            for_each("addcmul_", squares, changes, changes, value=1 - beta2)
            scales = for_each("add", for_each("sqrt", squares), settings.epsilon)
            changes = for_each("div", changes, scales)
        for_each("sub_", variables, for_each("mul", changes, step.rates[0]))


class _TorchOptimRule(FrameworkRule):
    """Steps the `torch.optim.Optimizer` that the user's function made.

    Its groups' rates are scaled only during a step. Between steps, they are the rates that the
    function set.
    """

    expected = "a torch.optim.Optimizer"
    example = "lambda variables, lr: torch.optim.AdamW(variables, lr)"

    _steps = 0

    def offered_variables(self) -> list[torch.Tensor]:
        return list(self.variables)

    def adopt(self, made: object) -> list[list[Tensor]] | None:
        if not isinstance(made, torch.optim.Optimizer):
            return None
        closure = inspect.signature(made.step).parameters.get("closure")
        if closure is not None and closure.default is closure.empty:
            raise ConfigError(
                f"{type(made).__name__} evaluates the loss several times in a step, which "
                "`minimize` cannot do. Choose an optimizer whose `step` needs no closure."
            )
        self._native, self.name = made, f"torch {type(made).__name__}"
        self._first_state = {id(v): copy.deepcopy(state) for v, state in made.state.items()}
        self._first_options = [_options(group) for group in made.param_groups]
        return [group["params"] for group in made.param_groups]

    def bind(self, groups: list[list[int]]) -> None:
        for group, positions in zip(self._native.param_groups, groups, strict=True):
            variables = [self.variables[i] for i in positions]
            if list(map(id, variables)) != list(map(id, group["params"])):
                group["params"] = variables
                group.pop("param_names", None)
        self.reset()

    def get_steps(self) -> int:
        return self._steps

    def set_steps(self, steps: int) -> None:
        self._steps = steps

    def reset(self) -> None:
        self._native.state.clear()
        for variable in self.variables:
            if id(variable) in self._first_state:  # Adagrad has a state before its first step.
                self._native.state[variable] = copy.deepcopy(self._first_state[id(variable)])

    def apply(self, step: Step) -> Tensor:
        replay.keep_in_python()
        step, norm = _clip(self, step)
        if replay.is_rehearsing():  # A rehearsal cannot undo changes to Python values.
            return norm
        gradients = dict(zip(step.positions, step.gradients, strict=True))
        accumulated = [variable.grad for variable in self.variables]
        try:
            for position, variable in enumerate(self.variables):
                variable.grad = gradients.get(position)
            with self._scaled_rates(step):
                self._native.step()
        finally:
            for variable, gradient in zip(self.variables, accumulated, strict=True):
                variable.grad = gradient
        self._steps += 1
        return norm

    @contextlib.contextmanager
    def _scaled_rates(self, step: Step) -> Iterator[None]:
        """A scope in which each group's learning rate is scaled to follow the step's rates."""
        native, groups = self._native, self._native.param_groups
        parts = [step.by_rate(positions) for positions in self.bound_groups()]
        if not self.follows_lr:
            yield
            return
        rates, scaled = [group["lr"] for group in groups], []
        try:
            for group, rate, own in zip(groups, rates, parts, strict=True):
                scales = [self.scale(float(part.rates[0])) for part in own]
                if len(set(scales)) <= 1:
                    group["lr"] = rate * scales[0] if scales else rate
                    scaled.append(group)
                    continue
                # torch's own optimizers treat each variable by itself, so a group can be split.
                if not type(native).__module__.startswith("torch.optim."):
                    raise ConfigError(
                        f"A group of this {type(native).__name__} spans modules with different "
                        "learning rates. Give each module groups of its own, or use one rate."
                    )
                for part, scale in zip(own, scales, strict=True):
                    variables = [self.variables[i] for i in part.positions]
                    scaled.append({**group, "params": variables, "lr": rate * scale})
            native.param_groups = scaled
            yield
        finally:
            native.param_groups = groups
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate

    def get_framework_state(self) -> State:
        state = dict(self._native.state_dict())
        names, groups = self._names_in_order(), state.pop("param_groups")
        state["state"] = {names[number]: each for number, each in state["state"].items()}
        # Save only the options that training changed, so that a resumed run obeys an edited
        # function.
        state["changed_options"] = [
            {
                k: v
                for k, v in _options(now).items()
                if k not in first or not _are_equal(v, first[k])
            }
            for now, first in zip(groups, self._first_options, strict=True)
        ]
        return dict(substitute(state, torch.Tensor, lambda x: np.array(self.backend.numpy(x))))

    def set_framework_state(self, state: State) -> None:
        state = substitute(state, np.ndarray, torch.tensor)
        groups, changed = self._native.state_dict()["param_groups"], state.pop("changed_options")
        if len(changed) != len(groups):
            if any(changed):
                raise StateError(
                    f"This optimizer state has {len(changed)} groups, but the function makes "
                    f"{len(groups)}. Use the function that the run had."
                )
            changed = [{}] * len(groups)
        stored, names = state["state"], self._names_in_order()
        state["state"] = {i: stored[name] for i, name in enumerate(names) if name in stored}
        state["param_groups"] = [
            {**group, **first, **options}
            for group, first, options in zip(groups, self._first_options, changed, strict=True)
        ]
        self._native.load_state_dict(state)

    def _names_in_order(self) -> list[str]:
        return [self.weights[i].name for group in self.bound_groups() for i in group]


def _options(group: dict[str, object]) -> dict[str, object]:
    """A copy of a parameter group's settings, such as its `lr`."""
    options = {key: value for key, value in group.items() if key not in ("params", "param_names")}
    return dict(substitute(options, torch.Tensor, torch.clone))


def _are_equal(first: object, second: object) -> bool:
    return tree.equal(*substitute((first, second), torch.Tensor, torch.Tensor.tolist))


class Adam(Optimizer):
    """The `Optimizer` of the torch back end. It is Adam unless `kind` says otherwise."""

    _built_in_rule = _BuiltInRule
    _framework_rule = _TorchOptimRule

    @property
    def backend(self) -> Backend:
        return get_backend("torch", self.device)
