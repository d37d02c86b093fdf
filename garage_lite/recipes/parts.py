"""Picks networks that suit an env's spaces."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from garage_lite import spaces
from garage_lite.components import DiscreteQFunction, DynamicsModel, Policy, ValueNetwork
from garage_lite.components.convolutions import Convolutional
from garage_lite.components.policies import NetworkPolicy
from garage_lite.components.q_functions import QFunction
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.backend import backend_module
from garage_lite.core.errors import unknown_name
from garage_lite.core.protocols import FittedBaseline
from garage_lite.core.settings import Widths, check
from garage_lite.functional.known_envs import KNOWN_ENVS
from garage_lite.recipes.environment import image_sides
from garage_lite.recipes.networks import NetworkMaker, seeded_frameworks, takes_actions
from garage_lite.recipes.settings import Settings
from garage_lite.replay_buffer import HER
from garage_lite.spaces.nested import NestedSpace

# The settings that all of an algorithm's networks get. The others go only to its policy.
_BODY_SETTINGS = frozenset(field.name for field in dataclasses.fields(Convolutional)) | {
    "batch_norm_momentum",
    "batch_normalization",
    "device",
    "hidden_b_init",
    "hidden_dim",
    "hidden_sizes",
    "hidden_w_init",
    "layer_norm_position",
    "layer_normalization",
    "normalize_obs",
    "normalized_obs_limit",
    "recurrent",
    "renorm_warmup",
}
# A dynamics model's other settings start with "model_", since the policy has them too.
_PLAIN_MODEL_SETTINGS = frozenset(
    {"device", "known_env", "normalize_input", "num_models", "reward_fn", "terminal_fn"}
)
_NUMPY_BASELINES = {"linear": "LinearFeatureBaseline", "zero": "ZeroBaseline"}
#: The default CNN, that of the Nature DQN paper, needs images with at least this side.
_SMALLEST_FOR_NATURE_CNN = 36

_Network = TypeVar("_Network")


class Parts:
    """Builds components on one back end: CNNs for images, and otherwise MLPs.

    Attributes:
        env: The run's env, or None if there is only a spec.
    """

    def __init__(self, backend: str, spec: EnvSpec, settings: Settings, env: object = None) -> None:
        self.backend = backend
        self.spec = spec
        self.settings = settings
        self.env = env
        #: Settings that go to the algorithm, although a greedy policy would take them too.
        self.left_to_algorithm: set[str] = set()
        #: False where critics see more than the policy, so that its `network` would not fit them.
        self.network_serves_critics = True
        sides = image_sides(spec.observation_space)
        self._has_images = bool(sides)
        is_chosen = settings.has("filters") or settings.has("hidden_channels")
        if sides and min(sides) < _SMALLEST_FOR_NATURE_CNN and not is_chosen:
            stride = 2 if min(sides) >= 12 else 1
            settings.suggest(filters=((16, 3), (32, 3)), strides=stride, padding="SAME")

    def for_spec(self, spec: EnvSpec) -> "Parts":
        """The same builder for another spec, such as one whose observation holds a latent."""
        parts = Parts(self.backend, spec, self.settings, self.env)
        parts.network_serves_critics = self.network_serves_critics
        return parts

    def policy(self, family: str, **fixed: object) -> NetworkPolicy:
        """A policy of a family such as "Gaussian". No setting changes the `fixed` arguments."""
        return self._first_network("policies", f"{family}{{}}Policy", **fixed)

    def stochastic_policy(self) -> NetworkPolicy:
        space = self.spec.action_space
        if isinstance(space, NestedSpace):
            return self.policy("Joint")
        return self.policy("Gaussian" if isinstance(space, spaces.Box) else "Categorical")

    def soft_policy(self) -> NetworkPolicy:
        """The policy of `SAC`."""
        if not self._is_discrete:
            return self.policy("TanhGaussian")
        # The critics' default. config.json records one value for all networks, so they must agree.
        self.settings.suggest(hidden_nonlinearity="relu")
        return self.policy("Categorical")

    def critic(self, **fixed: object) -> QFunction:
        """A Q-function with the settings that all networks get, and with these arguments."""
        family = "Discrete" if self._is_discrete else "Continuous"
        fixed |= self._for_critics_alone("layer_normalization", bool)
        if not self._is_discrete:
            fixed["normalize_actions"] = True
        if (maker := self._value_network_maker()) is None:
            cls = self._find("q_functions", f"{family}{self._kind}QFunction")
            fixed |= self._sizes_beside_network() or self._for_critics_alone("hidden_sizes", Widths)
            return self._build_value_network(cls, **fixed)
        with seeded_frameworks():
            network = maker(self.spec, self.backend)
            if self._is_discrete or takes_actions(network):
                cls = self._find("q_functions", f"{family}MLPQFunction")
                sizes = self._head_sizes()
            else:
                cls = self._find("encoder_q_function", "EncoderQFunction")
                sizes = self._head_sizes(usual=self.settings.peek("hidden_sizes") or (256, 256))
            return self._build_value_network(cls, **fixed, network=network, hidden_sizes=sizes)

    def hindsight(self) -> HER | None:
        """Hindsight experience replay, or None if it is off. By default it is on for goal envs."""
        if isinstance(given := self.settings.get("her"), HER):
            return given
        is_used = check("her", self.settings.get("her", HER.suits(self.env, self.spec)), bool)
        defaults = {"ratio": 0.8, "strategy": "future", "info_keys": None, "check_rewards": True}
        options = {name: self.settings.get(f"her_{name}", each) for name, each in defaults.items()}
        return HER(self.env, **options) if is_used else None

    def baseline(self, policy: Policy | None) -> ValueNetwork | FittedBaseline:
        """A value function. With `share_trunk`, it shares the body of this policy."""
        choice = self.settings.get("baseline", "network")
        is_shared = check("share_trunk", self.settings.get("share_trunk", False), bool)
        choices = ["network", *_NUMPY_BASELINES]
        if choice not in choices:
            raise ConfigError(unknown_name("baseline", choice, choices))
        has_no_body = choice in _NUMPY_BASELINES or is_shared
        if has_no_body and self.settings.get("value_network") is not None:
            raise ConfigError("A value_network needs baseline=network and share_trunk=false.")
        if choice in _NUMPY_BASELINES:
            return getattr(backend_module("np", "baselines"), _NUMPY_BASELINES[choice])(self.spec)
        name = "GaussianCNNBaseline" if self._has_images else "ContinuousMLPBaseline"
        cls = self._find("baselines", name)
        if is_shared and policy is not None:
            return cls(self.spec, trunk=policy, device=policy.device)
        if (maker := self._value_network_maker()) is None:
            return self._build_value_network(cls, **self._sizes_beside_network())
        with seeded_frameworks():
            own = {"network": maker(self.spec, self.backend), "hidden_sizes": self._head_sizes()}
            cls = self._find("baselines", "ContinuousMLPBaseline")
            return self._build_value_network(cls, **own)

    def dynamics(self) -> DynamicsModel:
        def setting_for(name: str) -> str:
            if name == "optimize":
                return "compile"
            return name if name in _PLAIN_MODEL_SETTINGS else f"model_{name}"

        source = getattr(self.env, "env_or_id", None)
        env_id = source.removeprefix("garage_lite/") if isinstance(source, str) else None
        if env_id in KNOWN_ENVS:
            self.settings.suggest(known_env=env_id)
            if (named := self.settings.get("known_env")) not in (None, env_id):
                raise ConfigError(f"known_env is {named}, but the env is {env_id}: leave it out.")
        cls = self._find("dynamics", "MLPDynamicsEnsemble")
        try:
            return self.settings.build(cls, self.spec, setting_for=setting_for)
        except ConfigError as error:
            error.add_note(
                "This is about the dynamics model. Its sizes and rates are the settings that start "
                "with model_, such as model_hidden_sizes."
            )
            raise

    def discrete_qf(self) -> DiscreteQFunction:
        """The Q-function that a greedy policy acts with."""
        return self._first_network("q_functions", "Discrete{}QFunction")

    def greedy_policy(self, qf: DiscreteQFunction) -> Policy:
        cls = self._find("policies", "DiscreteQFArgmaxPolicy")
        only = {"eval_epsilon"} - self.left_to_algorithm
        return self.settings.build(cls, self.spec, qf, only=only)

    @property
    def _kind(self) -> str:
        return "CNN" if self._has_images else "MLP"

    @property
    def _is_discrete(self) -> bool:
        return isinstance(self.spec.action_space, spaces.Discrete)

    def _for_critics_alone(self, name: str, annotation: object) -> dict[str, object]:
        """A critic's argument from its own setting, as `hidden_sizes` from `value_hidden_sizes`.

        If the user set `hidden_sizes` for all networks, a preset's `value_hidden_sizes` is dropped.
        """
        settings = self.settings
        own = f"value_{name}"
        if settings.is_chosen(name) and not settings.is_chosen(own):
            settings.offer({own: None})
        value = settings.get(own)
        return {} if value is None else {name: check(own, value, annotation)}

    def _first_network(self, module: str, name_pattern: str, **fixed: Any) -> Any:
        """The policy, or a greedy policy's Q-function. It gets every setting that it takes.

        Args:
            name_pattern: The class's name, with `{}` for "MLP" or "CNN".
        """
        if (value := self.settings.get("network")) is None:
            return self.settings.build(
                self._find(module, name_pattern.format(self._kind)), self.spec, **fixed
            )
        maker = NetworkMaker("network", value)
        cls = self._find(module, name_pattern.format("MLP"))
        sizes = self._chosen_sizes()
        with seeded_frameworks():
            own = {"network": maker(self.spec, self.backend), "hidden_sizes": sizes}
            built = self.settings.build(cls, self.spec, **own, **fixed)
        self.settings.resolved["hidden_sizes"] = built.hidden_sizes
        return built

    def _build_value_network(self, cls: Callable[..., _Network], **fixed: Any) -> _Network:
        return self.settings.build(cls, self.spec, only=_BODY_SETTINGS, **fixed)

    def _value_network_maker(self) -> NetworkMaker | None:
        names = ["value_network", "network"] if self.network_serves_critics else ["value_network"]
        for name in names:
            if (value := self.settings.get(name)) is not None:
                return NetworkMaker(name, value)
        return None

    def _chosen_sizes(self) -> Sequence[int]:
        """The layers after a user's `network`: only those that the user chose, not a preset's."""
        is_chosen = self.settings.has("network") and self.settings.is_chosen("hidden_sizes")
        return self.settings.peek("hidden_sizes") if is_chosen else ()

    def _sizes_beside_network(self) -> dict[str, object]:
        """A built-in critic's own sizes, if `hidden_sizes` is taken by the user's `network`."""
        return {"hidden_sizes": self._head_sizes((64, 64))} if self.settings.has("network") else {}

    def _head_sizes(self, usual: Sequence[int] = ()) -> Sequence[int]:
        """The layers after a user's network in a baseline or a critic."""
        name = "value_hidden_sizes"
        sizes = self.settings.peek(name)
        if sizes is None or not self.settings.is_chosen(name):  # A preset's are for a whole body.
            sizes = self._chosen_sizes() or usual
        self.settings.resolved[name] = sizes
        return check(name, sizes, Widths)

    def _find(self, module: str, name: str) -> Any:
        """The back end's class of this name."""
        return getattr(backend_module(self.backend, module), name)
