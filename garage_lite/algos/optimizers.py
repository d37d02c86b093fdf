"""The optimizer settings, and the gradient step, of all algorithms that use gradient descent."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypeAlias, Unpack

from garage_lite.algos.algorithm import Algorithm
from garage_lite.algos.loss import Loss, Metrics
from garage_lite.core import (
    Backend,
    ConfigError,
    Optimizer,
    Tensor,
    configurable,
    devices,
    settings,
    tree,
)
from garage_lite.core.attributes import package_of, users_names
from garage_lite.core.errors import warn_caller
from garage_lite.core.optimizer import OptimizerKind
from garage_lite.core.optimizer import OptimizerOptions as BackendOptions
from garage_lite.core.protocols import NativeModule
from garage_lite.core.schedules import value_at
from garage_lite.core.settings import NonNegative

_RATES = ("lr", "policy_lr", "value_lr", "inference_lr")
_OWN_RATES = (
    "The optimizer keeps the learning rates that your function gave it. To make it follow the "
    "algorithm's, give that function an argument `lr`."
)

#: The attribute `optimizer` of PPO, DQN and others. Reading it gives an `Optimizer`, whose members
#: a type checker knows. The `Any` lets you also assign a kind, as in `algo.optimizer = "sgd"`.
BuiltOptimizer: TypeAlias = Optimizer | Any


class OptimizerOptions(BackendOptions, total=False):
    """The keywords of `make_optimizer`: those of `Backend.optimizer`, and `rate`."""

    rate: str


@configurable
class WithOptimizers(Algorithm):
    """An algorithm that learns by gradient descent.

    Attributes:
        optimizer: "adam", "adamw", "rmsprop", "sgd", or a function of `(variables, lr)` that makes
            the framework's own optimizer. In PPO, DQN and others, the attribute then holds the
            `Optimizer` that was made, and you can assign either a new kind or a new `Optimizer`.
            Algorithms such as SAC have `policy_optimizer` and `critic_optimizer` instead.
        weight_decay: Passed to each `Optimizer`.
    """

    optimizer: str | Callable[..., object] | Optimizer = "adam"
    weight_decay: NonNegative = 0.0

    #: The attributes that hold the `Optimizer`s to which these settings apply.
    optimizer_names: ClassVar[tuple[str, ...]] = ("optimizer",)
    #: Whether a subclass may add networks of its own to `trained_networks`.
    _trains_further_networks: ClassVar[bool] = True
    _built_on = ""  # The device of the optimizers and target networks, once they are made.

    def __post_init__(self) -> None:
        self._chosen_kind = settings.check("optimizer", self.optimizer, OptimizerKind)
        super().__post_init__()
        self._follow_networks()
        if not all(optimizer.follows_lr for optimizer in self._optimizers()):
            rates = [name for name in _RATES if self._differs_from_default(name)]
            if rates:
                warn_caller(f"{' and '.join(rates)} will have no effect. {_OWN_RATES}")

    @functools.cached_property
    def backend(self) -> Backend:
        for name, network in self._placed_networks():
            if self._built_on and not devices.is_same(network.device, self._built_on):
                kind = type(self).__name__
                raise ConfigError(
                    f"{kind}'s {name} was moved to {network.device}, but {kind} was built on "
                    f"{self._built_on}. Move it back, or move all of its networks and go on with "
                    "algo.clone(), which takes the optimizers and target networks along."
                )
        return super().backend

    def build_parts(self) -> None:
        networks = [network for _, network in self._placed_networks()]
        self._built_on = devices.device_of(networks) or ""
        for network in networks:
            network._add_follower(self)
        super().build_parts()

    def _placed_networks(self) -> list[tuple[str, devices.Placed]]:
        networks = tree.named_leaves({name: getattr(self, name) for name in self.network_names})
        return [(name, each) for name, each in networks if isinstance(each, devices.Placed)]

    def _notice_move(self) -> None:
        """Called by a network when it has been moved to another device."""
        vars(self).pop("backend", None)  # So that its next use checks where the networks are.
        self._compiled_methods.forget()

    def make_optimizer(
        self, *modules: NativeModule, rate: str = "lr", **options: Unpack[BackendOptions]
    ) -> Optimizer:
        """An optimizer of the modules' weights, with this algorithm's settings as its defaults.

        Args:
            rate: The setting that will be its learning rate: "lr", "policy_lr" or "value_lr".
            options: Settings of `Optimizer`, such as `max_grad_norm`.
        """
        options.setdefault("kind", self._optimizer_kind)
        options.setdefault("weight_decay", self.weight_decay)
        options.setdefault("lr", self._nominal_rate(rate))
        return self.backend.optimizer(*modules, **options)

    def learning_rate(self, name: str = "lr") -> Tensor:
        """The present value of "lr", "policy_lr" or "value_lr". The last two default to "lr"."""
        return self.scheduled("lr" if name == "lr" or getattr(self, name) is None else name)

    def minimize(
        self,
        optimizer: Optimizer,
        loss_fn: Callable[[], Loss | Tensor],
        lr: Tensor | Sequence[Tensor] | None,
        prefix: str = "",
    ) -> Loss:
        """Take one gradient step on `loss_fn()`, and return that loss without its gradients.

        The loss and the gradient's norm are added to its metrics. With the prefix "Critic", for
        example, they are called "CriticLoss" and "CriticGradNorm".
        """
        found: list[Loss] = []

        def value_and_metrics() -> tuple[Tensor, Metrics]:
            loss = Loss.of(loss_fn())
            found.append(loss)
            if tuple(loss.value.shape):
                raise ConfigError(
                    f"A loss must be one number, not of shape {tuple(loss.value.shape)}: take its "
                    "mean."
                )
            return loss.value, {k: self.backend.tensor(v) for k, v in loss.metrics.items()}

        with self._compiled_methods.in_precision():
            metrics = optimizer.minimize(value_and_metrics, lr=lr)
        value = metrics.pop("Loss")
        td_errors = found[0].td_errors
        metrics.update({f"{prefix}Loss": value, f"{prefix}GradNorm": metrics.pop("GradNorm")})
        return Loss(
            value, metrics, None if td_errors is None else self.backend.stop_gradient(td_errors)
        )

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "optimizer": self._optimizer_kind}

    def arguments(self) -> dict[str, Any]:
        if self._has_own_constructor:
            return super().arguments()
        return {
            name: self._optimizer_kind if name == "optimizer" else value
            for name, value in super().arguments().items()
        }

    def apply_setting(self, name: str) -> None:
        super().apply_setting(name)
        if name == "weight_decay":
            for optimizer in self._optimizers():
                optimizer.weight_decay = self.weight_decay
        elif name == "max_grad_norm":
            # VPG's limit is for its policy alone.
            for optimizer in self._optimizers(but="value_optimizer"):
                optimizer.max_grad_norm = self._fields()[name]
        elif name in _RATES and not all(each.follows_lr for each in self._optimizers()):
            raise ConfigError(f"{name} would have no effect. {_OWN_RATES}")

    def _follow_networks(self) -> None:
        """Have the optimizers also train what a subclass adds to `trained_networks`."""
        further = self._further_networks()
        if further and not self._trains_further_networks:
            raise ConfigError(
                f"{type(self).__name__}'s step moves only its own networks, so it cannot train "
                f"the {type(further[0]).__name__} in trained_networks. Give that an optimizer of "
                "its own, and step it in update."
            )
        for optimizer in self._optimizers():
            vars(optimizer)["_stepped_by"] = type(self).__name__
            optimizer._train_also(further)

    def _further_networks(self) -> list[NativeModule]:
        """The networks that a subclass has added to `trained_networks`."""
        listed, own = self._listed_and_own_networks()
        return [network for network in listed if not any(network is each for each in own)]

    def _listed_own_networks(self) -> list[NativeModule]:
        """The built-in algorithm's networks that a subclass's `trained_networks` still lists."""
        listed, own = self._listed_and_own_networks()
        return [network for network in own if any(network is each for each in listed)]

    def _listed_and_own_networks(self) -> tuple[list[NativeModule], list[NativeModule]]:
        """The result of `trained_networks`, and that of the built-in method which it overrides."""
        bases = [base for base in type(self).__mro__ if "trained_networks" in vars(base)]
        ours = next((base for base in bases if package_of(base) == "garage_lite"), None)
        if ours is None:
            return [], []
        own = listed = vars(ours)["trained_networks"](self)
        if ours is not bases[0]:
            # The subclass's constructor may not have assigned all of its networks yet.
            with contextlib.suppress(AttributeError):
                listed = self.trained_networks()  # type: ignore[attr-defined]
        return listed, own

    def _assign_setting(self, name: str, value: object) -> None:
        # `optimizer` takes a new kind, or an `Optimizer` where the attribute holds one.
        if name != "optimizer":
            super()._assign_setting(name, value)
            return
        is_kind = isinstance(value, str) or callable(value)
        holds_optimizer = name in self.optimizer_names
        if holds_optimizer and isinstance(value, Optimizer):
            self._check_rate_of(value)
            vars(self)[name] = value
        elif not (is_kind or holds_optimizer) and name in users_names(type(self)):
            vars(self)[name] = value  # The subclass uses the name for an attribute of its own.
        else:
            kind = settings.check(name, value, OptimizerKind)
            if not self._optimizers() and kind != self._chosen_kind:
                raise ConfigError(
                    f"This {type(self).__name__} has no network that {kind} could train."
                )
            for optimizer in self._optimizers():
                optimizer.kind = kind
            self._chosen_kind = kind
            if not holds_optimizer:
                vars(self)[name] = kind
        self._remember_assignment(name)

    def _fields(self) -> dict[str, Any]:
        return {**super()._fields(), "optimizer": self._optimizer_kind}

    @property
    def _optimizer_kind(self) -> OptimizerKind:
        """The kind of the first optimizer, which a user may have changed or replaced."""
        return next((optimizer.kind for optimizer in self._optimizers()), self._chosen_kind)

    def _optimizers(self, but: str = "") -> list[Optimizer]:
        held = [vars(self).get(name) for name in self.optimizer_names if name != but]
        return [optimizer for optimizer in tree.leaves(held) if isinstance(optimizer, Optimizer)]

    def _differs_from_default(self, name: str) -> bool:
        return name in self._fields() and getattr(self, name) != getattr(type(self), name)

    def _nominal_rate(self, name: str) -> float:
        """The learning rate to make an optimizer with. For a schedule, its peak."""
        fields = self._fields()
        schedule = fields["lr"] if fields[name] is None else fields[name]
        return max(value_at(schedule, progress) for progress in (0.0, 0.5, 1.0))

    def _check_rate_of(self, optimizer: Optimizer) -> None:
        own = self._nominal_rate("lr")
        if optimizer.follows_lr and optimizer.lr not in (Optimizer.lr, own):
            warn_caller(
                f"This optimizer's lr ({optimizer.lr}) will have no effect, since "
                f"{type(self).__name__} steps it at its own lr ({own}). Assign that instead."
            )
