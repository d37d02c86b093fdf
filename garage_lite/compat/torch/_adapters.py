"""Adapters that let the core's algorithms train a torch network that a user wrote for garage.

Each adapter inherits from the core's class for that kind of network, so that the algorithms accept
it, but builds none of that class's layers and calls the user's module instead.

Stored pickles call these classes by their full names, so they must stay here.
"""

import contextlib
import copy
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import field
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal

from garage_lite import components, spaces
from garage_lite.compat._core_spec import core_spec
from garage_lite.compat._facade import Facade
from garage_lite.compat._nested_spaces import with_parts
from garage_lite.compat.np.policies.policy import ResetFlags
from garage_lite.compat.torch._observations import as_rows, needs_divided_pixels
from garage_lite.compat.torch.distributions.tanh_normal import TanhNormal
from garage_lite.components import policies
from garage_lite.components.layers import Nonlinearity
from garage_lite.components.policy import Info
from garage_lite.components.preprocessing import Preprocessor
from garage_lite.core import ConfigError, EnvSpec, configurable, seeding
from garage_lite.core.naming import is_defined_with
from garage_lite.core.tree import Tree, length
from garage_lite.functional import Distribution
from garage_lite.sampler.actors import ForeignActor
from garage_lite.spaces.nested import NestedSpace
from garage_lite.torch.moving import device_of
from garage_lite.torch.native import TorchModule

_A = TypeVar("_A", bound="_Adapter")
_C = TypeVar("_C", bound=components.Component)

#: The adapters in use, by their role and their module's id. A module cannot hold its own adapter:
#: a copy of either would then need the other to be complete first.
_adapters: "weakref.WeakValueDictionary[tuple[str, int], Any]" = weakref.WeakValueDictionary()


@configurable
class _Adapter(TorchModule):
    env_spec: EnvSpec = field(kw_only=False)
    module: Any = None

    role: ClassVar[str]

    def __post_init__(self) -> None:
        self.device = device_of(self.module) or self.device
        components.Component.__post_init__(self)
        space = _without_images(self.env_spec.observation_space)
        self._preprocessor = Preprocessor(self, space, normalize=False, limit=None)
        _adapters.setdefault((self.role, id(self.module)), self)

    def _rows(self, observations: Tree) -> tuple[Tensor, tuple[int, ...]]:
        """A float row for each observation, and the leading axes that the rows were joined from."""
        parts, leading = self._preprocessor(observations)
        return torch.cat([part.flatten(1) for part in parts], 1), tuple(leading)

    def _shaped_inputs(self, observations: Tree) -> tuple[Tensor, tuple[int, ...]]:
        """As `_rows`, but a `Box` keeps its shape."""
        rows, leading = self._rows(observations)
        space = self.env_spec.observation_space
        is_shaped = isinstance(space, spaces.Box) and space.shape
        return rows.reshape(-1, *space.shape) if is_shaped else rows, leading

    def _checked(self, output: object, leading: tuple[int, ...], *each: int) -> Tensor:
        """Check the module's output, and reshape it to `(*leading, *each)`."""
        n_rows, size = math.prod(leading), math.prod(each)
        if not (isinstance(output, Tensor) and output.numel() == n_rows * size):
            found = f"shape {tuple(output.shape)}" if isinstance(output, Tensor) else type(output)
            raise ConfigError(
                f"For {n_rows} observations, {type(self.module).__name__} must give a tensor of "
                f"shape {(n_rows, size)}, not {found}."
            )
        return output.reshape(*leading, *each)


@configurable
class DiscreteQFunctionAdapter(_Adapter, components.DiscreteQFunction):
    role = "discrete Q-function"

    @property
    def noise_size(self) -> int:
        return 0

    def outputs(self, observations: Tree, noise: Tensor | None = None) -> Tensor:
        del noise  # Its `noise_size` is 0.
        inputs, leading = self._shaped_inputs(observations)
        return self._checked(self.module(inputs), leading, self.env_spec.action_space.flat_dim)

    def forward(self, observations: Tree, noise: Tensor | None = None) -> Tensor:
        return self.outputs(observations, noise)


@configurable
class ContinuousQFunctionAdapter(_Adapter, components.ContinuousQFunction):
    role = "continuous Q-function"

    def forward(self, observations: Tree, actions: Tensor) -> Tensor:
        rows, leading = self._rows(observations)
        flat_actions = self.backend.tensor(actions).float().reshape(len(rows), -1)
        return self._checked(self.module(rows, flat_actions), leading, 1)


@configurable
class ValueFunctionAdapter(_Adapter, components.ValueNetwork):
    normalize_returns: bool = False

    role = "value function"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._restart_fitting()

    def forward(self, observations: Tree) -> Tensor:
        inputs, leading = self._shaped_inputs(observations)
        return self._checked(self.module(inputs), leading)

    def regression_loss(self, observations: Tree, returns: Tensor) -> Tensor:
        inputs, _ = self._shaped_inputs(observations)
        return self.module.compute_loss(inputs, self.backend.tensor(returns).reshape(-1))


@configurable
class _PolicyAdapter(_Adapter):
    """Acts through the module's own `get_action` or `get_actions`."""

    clip_actions: bool = False

    role = "policy"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._action_shape = tuple(self.env_spec.action_space.shape or ())
        self._centre = np.float32(0)
        self._radius = np.float32(1)
        self._divides_pixels = needs_divided_pixels(self.module, self.env_spec.observation_space)

    def act(
        self,
        observations: Tree,
        rng: np.random.Generator,
        *,
        deterministic: bool = False,
        with_info: bool = False,
        memory: np.ndarray | None = None,
    ) -> tuple[Tree, Info]:
        """As in garage, the deterministic action is the info's "mean", if there is one."""
        del memory  # The module keeps its own memory.
        has_info = with_info or deterministic

        def ask(is_batched: bool) -> tuple[Tree, Info]:
            actor = ForeignActor(self.module, self.env_spec, is_batched=is_batched)
            return actor.act(observations, rng, deterministic=deterministic, with_info=has_info)

        # garage's default worker calls only `get_action`, so `get_actions` may be a stub.
        is_batched = length(observations) > 1 and "get_action" not in vars(self.module)
        is_batched &= is_defined_with(type(self.module), "get_actions", "get_action")
        try:
            actions, info = ask(is_batched)
        except NotImplementedError:
            actions, info = ask(not is_batched)
        if deterministic and "mean" in info:
            actions = self.env_spec.action_space.batch(info["mean"]).copy()
        return actions, info if with_info else {}

    def reset(self, do_resets: ResetFlags | None = None) -> None:
        ForeignActor(self.module, self.env_spec, is_batched=False).reset(do_resets)

    def forward(self, observations: Tree) -> Distribution:
        rows, leading = self._rows(observations)
        _, parameters = _read_output(self.module(rows / 255 if self._divides_pixels else rows))
        each = (
            self._action_shape if "mean" in parameters else (self.env_spec.action_space.flat_dim,)
        )
        shaped = {name: self._checked(x, leading, *each) for name, x in parameters.items()}
        return self.distribution(self.backend, **shaped)  # type: ignore[operator]


@configurable
class GaussianPolicyAdapter(_PolicyAdapter, policies.GaussianMLPPolicy):
    pass


@configurable
class TanhGaussianPolicyAdapter(_PolicyAdapter, policies.TanhGaussianMLPPolicy):
    stretch_actions: bool = False
    report_squashed_mean: bool = True


@configurable
class CategoricalPolicyAdapter(_PolicyAdapter, policies.CategoricalMLPPolicy):
    pass


@configurable
class DeterministicPolicyAdapter(_PolicyAdapter, policies.DeterministicMLPPolicy):
    output_nonlinearity: Nonlinearity = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._divides_pixels = False  # In garage, only a `StochasticPolicy` divides them.


@configurable
class GreedyPolicyAdapter(_PolicyAdapter, policies.DiscreteQFArgmaxPolicy):
    """Acts as the module does, while DQN trains `qf`."""

    role = "greedy policy"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._start = 0

    def forward(self, observations: Tree, *noise: Tensor) -> Distribution:
        return policies.DiscreteQFArgmaxPolicy.forward(self, observations, *noise)


@configurable
class ActingPolicyAdapter(_PolicyAdapter, components.Policy):
    """For a policy that can be sampled, but that no built-in algorithm can train."""

    why_untrainable: str = ""

    def forward(self, observations: Tree) -> Distribution:
        del observations  # Nothing can be computed from them.
        raise ConfigError(
            f"{type(self.module).__name__} can act, but it cannot be trained: "
            f"{self.why_untrainable}. Its forward must take a batch of flat observations, and give "
            "the actions, or a Normal, a Categorical or a TanhNormal and an info dict."
        )


_PolicyAdapterClass: TypeAlias = Callable[..., components.Policy]


def core_policy(module: nn.Module, env_spec: EnvSpec) -> components.Policy:
    """The adapter for a policy. What the module's `forward` returns decides its class."""

    def make() -> components.Policy:
        spec = core_spec(env_spec)
        try:
            kind = _kind_of_policy(module, spec)
        except Exception as error:  # A user's forward may raise anything, or be missing.
            return ActingPolicyAdapter(spec, module=module, why_untrainable=repr(error))
        return kind(spec, module=module)

    return _cached_adapter("policy", module, make)


def core_greedy_policy(module: nn.Module, qf: object, env_spec: EnvSpec) -> components.Policy:
    """For DQN: a policy that acts by its own code, from the values of `qf`."""

    def make() -> components.Policy:
        core_qf = core_q_function(qf, env_spec)
        return GreedyPolicyAdapter(core_qf.env_spec, core_qf, module=module)

    return _cached_adapter("greedy policy", module, make)


def core_q_function(qf: object, env_spec: EnvSpec) -> Any:
    """The core's Q-function for a built-in one or a user's module. Others pass through."""
    if isinstance(qf, Facade):
        return qf.to_core()
    if isinstance(qf, components.Component) or not isinstance(qf, nn.Module):
        return qf
    is_discrete = isinstance(core_spec(env_spec).action_space, spaces.Discrete)
    kind = DiscreteQFunctionAdapter if is_discrete else ContinuousQFunctionAdapter
    return adapt(kind, qf, env_spec)


def core_value_function(value_function: object, env_spec: EnvSpec) -> Any:
    """As `core_q_function`. A baseline with `fit` and `predict` is returned as it is."""
    if isinstance(value_function, Facade):
        return value_function.to_core()
    if isinstance(value_function, components.Component) or not isinstance(
        value_function, nn.Module
    ):
        return value_function
    if not hasattr(value_function, "compute_loss"):
        raise ConfigError(
            f"As a value function, {type(value_function).__name__} needs the method "
            "compute_loss(obs, returns)."
        )
    return adapt(ValueFunctionAdapter, value_function, env_spec)


def adapt(kind: type[_A], module: nn.Module, env_spec: EnvSpec) -> _A:
    """The module's adapter of the class `kind`, which is made on first use."""
    return _cached_adapter(kind.role, module, lambda: kind(core_spec(env_spec), module=module))


def _cached_adapter(role: str, module: nn.Module, make: Callable[[], _C]) -> _C:
    known = _adapters.get((role, id(module)))
    if known is not None:
        return known
    # The cache is weak, so an adapter may be made again at any time. That must not use up seeds.
    with seeding.isolated():
        return make()


def _kind_of_policy(module: nn.Module, spec: EnvSpec) -> _PolicyAdapterClass:
    """Call the module on a batch of zeros, to see which adapter its output needs."""
    space = spec.observation_space
    rows = as_rows(module, space, np.zeros((2, space.flat_dim), np.float32))
    with _without_side_effects(module) as stand_in:
        kind, _ = _read_output(stand_in(rows))
    wanted = spaces.Discrete if kind is CategoricalPolicyAdapter else spaces.Box
    if not isinstance(spec.action_space, wanted):
        raise TypeError(f"what its forward gives does not fit {spec.action_space}")
    return kind


@contextlib.contextmanager
def _without_side_effects(module: nn.Module) -> Iterator[nn.Module]:
    """Yield a shallow copy, whose calls change no attribute, running statistic or generator."""
    modes = {layer: layer.training for layer in module.modules()}
    try:
        with torch.no_grad(), seeding.preserved():
            yield copy.copy(module.eval())
    finally:
        for layer, mode in modes.items():
            layer.training = mode


def _read_output(output: object) -> tuple[_PolicyAdapterClass, dict[str, Tensor]]:
    """The adapter for what a policy's `forward` gave, and the parameters of its distribution."""
    given = output[0] if isinstance(output, tuple) else output
    if isinstance(given, Tensor):
        return DeterministicPolicyAdapter, {"mean": given}
    # A subclass of a distribution may have another density, so only these exact classes count.
    if type(given) is Categorical:
        return CategoricalPolicyAdapter, {"logits": given.logits}
    is_squashed = type(given) is TanhNormal
    normal = given._normal if type(given) is TanhNormal else given
    if type(normal) is Independent:
        normal = normal.base_dist
    if type(normal) is not Normal:
        raise TypeError(f"its forward gives a {type(normal).__name__}")
    kind = TanhGaussianPolicyAdapter if is_squashed else GaussianPolicyAdapter
    return kind, {"mean": normal.loc, "log_std": normal.scale.log()}


def _without_images(space: spaces.Space) -> spaces.Space:
    """The space with a plain `Box` for each `Image`, so that the core does not divide by 255."""
    if isinstance(space, NestedSpace):
        return with_parts(space, _without_images)
    return spaces.Box(0, 255, space.shape, np.uint8) if isinstance(space, spaces.Image) else space
