"""The settings by which an algorithm makes its optimizers."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ClassVar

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
from garage_lite.core.schedules import value_at
from garage_lite.core.settings import NonNegative

_RATES = ("lr", "policy_lr", "value_lr", "inference_lr")


@configurable
class WithOptimizers(Algorithm):
    """An algorithm that learns by gradient descent.

    Attributes:
        optimizer: "adam", "adamw", "rmsprop", "sgd", or a function of `(variables, lr)` that makes
            the framework's own optimizer. Where the policy's `Optimizer` has no other name, this
            attribute becomes that object, and takes either a new kind or a new `Optimizer`.
        weight_decay: As `Optimizer` applies it.
    """

    optimizer: Any = "adam"
    weight_decay: NonNegative = 0.0

    #: The attributes that hold the optimizers which these settings are for.
    optimizer_names: ClassVar[tuple[str, ...]] = ("optimizer",)
    _trains_further_networks: ClassVar[bool] = True
    _built_on = ""  # The device of the optimizers and target networks, once they are made.

    def __post_init__(self) -> None:
        self._chosen_kind = settings.check("optimizer", self.optimizer, OptimizerKind)
        super().__post_init__()
        self._follow_networks()
        if not all(optimizer.follows_lr for optimizer in self._optimizers()):
            rates = [name for name in _RATES if self._is_chosen(name)]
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
        vars(self).pop("backend", None)  # So that its next use checks where the networks are.
        self._compiled_methods.forget()

    def make_optimizer(self, *modules: Any, **options: Any) -> Optimizer:
        """One with this algorithm's settings.

        Args:
            options: As for `Backend.optimizer`. Also `rate`: "policy_lr" or "value_lr" if that is
                the setting that it will be stepped by.
        """
        own: dict[str, Any] = {"kind": self._optimizer_kind, "weight_decay": self.weight_decay}
        own["lr"] = self._nominal_rate(options.pop("rate", "lr"))
        return self.backend.optimizer(*modules, **{**own, **options})

    def learning_rate(self, name: str = "lr") -> Tensor:
        """The present value of "lr", "policy_lr" or "value_lr". The last two default to "lr"."""
        return self.scheduled("lr" if name == "lr" or getattr(self, name) is None else name)

    def minimize(
        self, optimizer: Optimizer, loss_fn: Callable[[], Loss | Tensor], lr: Any, prefix: str = ""
    ) -> Loss:
        """Take one step down a loss, and give that loss without its gradients.

        Its metrics gain "Loss" and "GradNorm", each after the prefix.
        """
        found: list[Loss] = []

        def value_and_metrics() -> tuple[Tensor, Metrics]:
            found.append(loss := Loss.of(loss_fn()))
            if tuple(loss.value.shape):
                raise ConfigError(
                    f"A loss must be one number, not of shape {tuple(loss.value.shape)}: take its "
                    "mean."
                )
            return loss.value, {k: self.backend.tensor(v) for k, v in loss.metrics.items()}

        with self._compiled_methods.in_precision():
            metrics = optimizer.minimize(value_and_metrics, lr=lr)
        value, td_errors = metrics.pop("Loss"), found[0].td_errors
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
            # The limit is not for a value network that is fitted by itself.
            for optimizer in self._optimizers(but="value_optimizer"):
                optimizer.max_grad_norm = self._fields()[name]
        elif name in _RATES and not all(each.follows_lr for each in self._optimizers()):
            raise ConfigError(f"{name} would have no effect. {_OWN_RATES}")

    def _follow_networks(self) -> None:
        """Have the optimizers also train what a subclass adds to `trained_networks`."""
        further = self._further_networks()
        if further and not self._trains_further_networks:
            raise ConfigError(
                f"{type(self).__name__}'s step moves its own networks alone, so it cannot train "
                f"the {type(further[0]).__name__} in trained_networks. Give that an optimizer of "
                "its own, and step it in update."
            )
        for optimizer in self._optimizers():
            vars(optimizer)["_stepped_by"] = type(self).__name__
            optimizer._train_also(further)

    def _further_networks(self) -> list[Any]:
        listed, own = self._listed_and_own_networks()
        return [network for network in listed if not any(network is each for each in own)]

    def _listed_own_networks(self) -> list[Any]:
        listed, own = self._listed_and_own_networks()
        return [network for network in own if any(network is each for each in listed)]

    def _listed_and_own_networks(self) -> tuple[list[Any], list[Any]]:
        """What `trained_networks` gives, and what it would without a subclass."""
        bases = [base for base in type(self).__mro__ if "trained_networks" in vars(base)]
        ours = next((base for base in bases if package_of(base) == "garage_lite"), None)
        own = listed = [] if ours is None else vars(ours)["trained_networks"](self)
        if ours is not None and ours is not bases[0]:
            # Its constructor may have yet to assign one of them.
            with contextlib.suppress(AttributeError):
                listed = self.trained_networks()  # type: ignore[attr-defined]
        return listed, own

    def _assign_setting(self, name: str, value: Any) -> None:
        if name != "optimizer":
            super()._assign_setting(name, value)
            return
        is_kind = isinstance(value, str) or callable(value)
        is_own_name = name in self.optimizer_names
        if is_own_name and isinstance(value, Optimizer):
            self._check_rate_of(value)
            vars(self)[name] = value
        elif not (is_kind or is_own_name) and name in users_names(type(self)):
            vars(self)[name] = value  # A subclass's own attribute, which is no setting.
        else:
            kind = settings.check(name, value, OptimizerKind)
            if not self._optimizers() and kind != self._chosen_kind:
                raise ConfigError(
                    f"This {type(self).__name__} has no network that {kind} could train."
                )
            for optimizer in self._optimizers():
                optimizer.kind = kind
            self._chosen_kind = kind
            if not is_own_name:
                vars(self)[name] = kind
        self._remember_assignment(name)

    def _fields(self) -> dict[str, Any]:
        return {**super()._fields(), "optimizer": self._optimizer_kind}

    @property
    def _optimizer_kind(self) -> OptimizerKind:
        """That of the first optimizer, which a user may have changed or replaced."""
        return next((optimizer.kind for optimizer in self._optimizers()), self._chosen_kind)

    def _optimizers(self, but: str = "") -> list[Optimizer]:
        held = [vars(self).get(name) for name in self.optimizer_names if name != but]
        return [optimizer for optimizer in tree.leaves(held) if isinstance(optimizer, Optimizer)]

    def _is_chosen(self, name: str) -> bool:
        return name in self._fields() and getattr(self, name) != getattr(type(self), name)

    def _nominal_rate(self, name: str) -> float:
        """The rate that a function gets to make its optimizer with: a schedule's highest."""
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


_OWN_RATES = (
    "The optimizer keeps the rates that its function gave it. To let it follow the algorithm's, "
    "give that function an argument `lr`."
)
