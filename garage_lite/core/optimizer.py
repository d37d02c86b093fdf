"""Optimizers with one formula and one state layout on every back end."""

import abc
import operator
from collections.abc import Callable, Sequence
from dataclasses import field
from typing import Annotated, ClassVar, NamedTuple, TypedDict

from garage_lite.core import devices
from garage_lite.core.adjustable import Adjustable
from garage_lite.core.blueprint import configurable
from garage_lite.core.errors import ConfigError, warn_caller
from garage_lite.core.framework import Framework, Tensor
from garage_lite.core.protocols import NativeModule
from garage_lite.core.settings import Fraction, NonNegative, Positive
from garage_lite.core.state import State
from garage_lite.core.update_rules import BuiltInRule, FrameworkRule, Step, UpdateRule, Weight
from garage_lite.core.watching import watch

_KINDS = ("adam", "adamw", "rmsprop", "sgd")
_read_settings = operator.attrgetter(
    "_rule", "_rule.layout", "beta1", "beta2", "epsilon", "weight_decay", "max_grad_norm"
)


def _check_kind(value: object) -> object:
    if isinstance(value, str) and value.lower() in _KINDS:
        return value.lower()
    if callable(value):
        return value
    raise ValueError(
        f"one of {', '.join(_KINDS)}, or a function that makes a torch or Keras optimizer"
    )


#: "adam", "adamw", "rmsprop", "sgd", or a function that makes the framework's own optimizer.
OptimizerKind = Annotated[str | Callable[..., object], _check_kind]


class OptimizerOptions(TypedDict, total=False):
    """The keyword arguments of `Backend.optimizer`. `Optimizer` describes each of them."""

    kind: str | Callable[..., object]
    lr: float
    beta1: float
    beta2: float | None
    epsilon: float
    weight_decay: float
    max_grad_norm: float | None
    exclude: Sequence[NativeModule] | NativeModule


@configurable
class Optimizer(Adjustable, abc.ABC):
    """Gradient descent on the weights of some modules. Make one with `backend.optimizer(*modules)`.

    The formulas are those of `torch.optim`, on every back end. Assigning a setting, or freezing or
    unfreezing a weight, takes effect at the next step, in compiled functions too. If you move the
    components to another device with `to`, the optimizer's moments move with them.

    Attributes:
        modules: Components, or the framework's own modules. Shared variables count once.
        kind: "adam", "adamw", "rmsprop" or "sgd". Or a function that takes the variables, and
            optionally `lr`, and makes the framework's own optimizer. `beta1`, `beta2` and
            `epsilon` are then unused. Assigning `kind` resets the moments.
        beta2: The decay rate of the squared gradients' average, which RMSprop calls alpha. The
            default is 0.99 for RMSprop, and otherwise 0.999.
        weight_decay: Adds `weight_decay * weight` to the clipped gradient. AdamW instead shrinks
            each weight by the fraction `lr * weight_decay`.
        max_grad_norm: Scale the gradients down so that their joint norm is at most this.
        exclude: Modules whose variables it leaves alone, even where `modules` share them.
    """

    modules: Sequence[NativeModule] = field(kw_only=False)
    kind: OptimizerKind = "adam"
    lr: NonNegative = 1e-3
    beta1: Fraction = 0.9
    beta2: Fraction | None = None
    epsilon: Positive = 1e-8
    weight_decay: NonNegative = 0.0
    max_grad_norm: Positive | None = None
    exclude: Sequence[NativeModule] = ()
    device: str = "cpu"

    fixed_settings: ClassVar[tuple[str, ...]] = ("modules", "exclude", "device")

    #: The name of the algorithm that passes its own rate to every step, and so overrides `lr`.
    _stepped_by: ClassVar[str] = ""
    transient_fields: ClassVar[tuple[str, ...]] = ("_stepped_by",)
    _built_in_rule: ClassVar[type[BuiltInRule]]
    _framework_rule: ClassVar[type[FrameworkRule]]

    def __post_init__(self) -> None:
        self._beta2_follows_kind = self.beta2 is None
        if isinstance(self.modules, Sequence):
            self._take_device(devices.device_of(self.modules))
        if self.backend.is_module(self.exclude):
            self.exclude = (self.exclude,)
        super().__post_init__()
        self._attach_to_modules()
        self._rule = self._make_rule()
        self._n_extra_modules = 0

    def check_settings(self) -> None:
        if self._beta2_follows_kind or self.beta2 is None:
            vars(self)["beta2"] = 0.99 if self.kind == "rmsprop" else 0.999
        if callable(self.kind) and self.weight_decay:
            raise ConfigError(
                "weight_decay does not reach an optimizer that a function makes. Leave it at 0, "
                "and set the decay inside the function."
            )

    def apply_setting(self, name: str) -> None:
        if name == "kind":
            steps = self.steps
            self._rule = self._make_rule()
            self._rule.set_steps(steps)
        elif name == "lr" and self._stepped_by:
            warn_caller(
                f"This optimizer's lr will have no effect, since {self._stepped_by} steps it at "
                "its own lr, policy_lr or value_lr. Assign one of those instead."
            )

    def _assign_setting(self, name: str, value: object) -> None:
        """Assigning None to `beta2` makes it follow `kind` again, and a number ends that."""
        followed_kind = self._beta2_follows_kind
        if name == "beta2":
            self._beta2_follows_kind = value is None
        try:
            super()._assign_setting(name, value)
        except ConfigError:
            self._beta2_follows_kind = followed_kind
            raise

    @property
    @abc.abstractmethod
    def backend(self) -> Framework: ...

    @property
    def steps(self) -> int:
        """How many steps it has taken."""
        return self._rule.get_steps()

    @property
    def follows_lr(self) -> bool:
        """False if `kind` is a function that takes no rate, so that `lr` has no effect."""
        return self._rule.follows_lr

    def minimize(
        self,
        loss_fn: Callable[[], Tensor | tuple[Tensor, dict[str, Tensor]]],
        *,
        lr: Tensor | Sequence[Tensor] | None = None,
    ) -> dict[str, Tensor]:
        """Take one gradient step on the loss, plus the regularisers of any Keras layers.

        Args:
            loss_fn: Returns the loss, or the loss and a dict of metrics.
            lr: The learning rate for this step, if it is scheduled. Or a list with a rate for
                each module, where a shared variable takes that of the first.

        Returns:
            The metrics, with `Loss` and `GradNorm` (before clipping) added.
        """
        self._follow_modules()
        b = self.backend
        rates = self._rate_of_each_module(lr)
        moving = self._moving_weights()
        metrics: dict[str, Tensor] = {}

        def loss_alone() -> Tensor:
            with b.framework_losses(self.modules, self.exclude) as penalties:
                result = loss_fn()
            loss, extra = result if isinstance(result, tuple) else (result, {})
            metrics.update(extra, Loss=sum(penalties, loss))
            return metrics["Loss"]

        gradients = b.gradients(loss_alone, moving.variables)
        metrics = {name: b.stop_gradient(value) for name, value in metrics.items()}
        step = Step(moving.positions, gradients, [rates[module] for module in moving.modules])
        metrics["GradNorm"] = self._rule.apply(step)
        return metrics

    def reset(self) -> None:
        """Reset the moments and the bias correction, as for new weights. `steps` keeps counting."""
        self._rule.reset()

    def get_state(self) -> State:
        own = {"steps": self.steps, "rule": self._rule.name, **self._rule.get_state()}
        return {**super().get_state(), **own}

    def set_state(self, state: State) -> None:
        super().set_state(state)
        if (stored := state.get("rule", "adam")) == self._rule.name:
            self._rule.set_state(state)
        else:
            warn_caller(
                f"The {self._rule.name} optimizer starts afresh, because the saved state is that "
                f"of another kind of optimizer, {stored}."
            )
            self._rule.reset()
        self._rule.set_steps(state["steps"])

    def _get_pickled_state(self) -> State:
        return {**super()._get_pickled_state(), "beta2_follows_kind": self._beta2_follows_kind}

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        self._beta2_follows_kind = state.get("beta2_follows_kind", False)

    def _train_also(self, further: Sequence[NativeModule]) -> None:
        """Train these modules too, in place of those of the last call. A change resets moments."""
        own = self.modules[: len(self.modules) - self._n_extra_modules]
        modules = (*own, *(each for each in further if not any(each is m for m in own)))
        if list(map(id, modules)) != list(map(id, self.modules)):
            vars(self)["modules"] = modules  # A plain assignment would be refused: it is fixed.
            self._n_extra_modules = len(modules) - len(own)
            self._attach_to_modules()
            self.apply_setting("kind")

    def _attach_to_modules(self) -> None:
        self._weights, self._excluded = self._find_weights()
        self._flag_readers = [self.backend.framework_flag_reader(each) for each in self.modules]
        self._moving: _MovingWeights | None = None
        self._modules_have_moved = False
        for module in self.modules:
            if isinstance(module, devices.Placed):
                module._add_follower(self)

    def _notice_move(self) -> None:
        self._modules_have_moved = True  # Follow later, since the other modules may be moved next.

    def _follow_modules(self) -> None:
        """If the modules have moved to another device, move the optimizer's state there too."""
        if not self._modules_have_moved:
            return
        first, *others = filter(None, (devices.device_of([each]) for each in self.modules))
        if other := next((each for each in others if not devices.is_same(each, first)), None):
            raise ConfigError(
                f"The networks of one optimizer are on {first} and on {other}. Move all of them "
                "to one device."
            )
        steps, state = self.steps, self._rule.get_state()
        self._take_device(first)
        self._attach_to_modules()
        self._rule = self._make_rule()
        self._rule.set_state({**state, "steps": steps})
        self._rule.set_steps(steps)

    def _take_device(self, device: str | None) -> None:
        if device is not None and not devices.is_same(device, str(self.device)):
            vars(self)["device"] = device

    def _find_weights(self) -> tuple[list[Weight], list[Weight]]:
        """The weights that it trains, frozen or not, and the weights that are excluded."""
        b = self.backend
        unique: dict[int, Weight] = {}
        for position, module in enumerate(self.modules):
            for name, variable in b.weights(module).items():
                unique.setdefault(id(variable), Weight(f"{position}.{name}", variable, position))
        left_alone = {id(v) for module in self.exclude for v in b.weights(module).values()}
        weights = [weight for key, weight in unique.items() if key not in left_alone]
        if not weights:
            raise ConfigError("The optimizer was given no trainable variables.")
        return weights, [weight for key, weight in unique.items() if key in left_alone]

    def _make_rule(self) -> UpdateRule:
        rule = self._framework_rule if callable(self.kind) else self._built_in_rule
        return rule(self, self._weights, self._excluded)

    def _rate_of_each_module(self, lr: Tensor | Sequence[Tensor] | None) -> Sequence[Tensor]:
        if lr is not None and not isinstance(lr, (list, tuple)):
            return [lr] * len(self.modules)
        rates = [None] * len(self.modules) if lr is None else lr
        if len(rates) != len(self.modules):
            raise ConfigError(
                f"lr has {len(rates)} rates, but the optimizer has {len(self.modules)} modules. "
                "Pass one rate, or one for each module."
            )
        if any(rate is None for rate in rates):
            watch((id(self), "lr"), lambda: self._read_lr)
        return [self.lr if rate is None else rate for rate in rates]

    def _moving_weights(self) -> "_MovingWeights":
        """The weights that this step updates. They are looked up again only if a flag changed."""
        watch(id(self), lambda: self._read_constants)
        flags = self._rule.trained, [read() for read in self._flag_readers]
        if self._moving is None or flags != self._moving.flags:
            found = [self.backend.variables(each, trainable_only=True) for each in self.modules]
            thawed = {id(variable) for each in found for variable in each.values()}
            positions = [i for i in self._rule.trained if id(self._weights[i].variable) in thawed]
            weights = [self._weights[i] for i in positions]
            variables = [weight.variable for weight in weights]
            modules = [weight.module for weight in weights]
            self._moving = _MovingWeights(flags, positions, variables, modules)
        return self._moving

    def _read_lr(self) -> float:
        return self.lr

    def _read_constants(self) -> object:
        """The values that a compiled step holds as constants."""
        self._follow_modules()
        return _read_settings(self), [read() for read in self._flag_readers]


class _MovingWeights(NamedTuple):
    """The weights that are not frozen, and their modules. Valid while `flags` stay the same."""

    flags: object
    positions: list[int]
    variables: list[Tensor]
    modules: list[int]
