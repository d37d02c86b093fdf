"""The setting `network`: a user's class or function, from which each network gets its own body."""

import contextlib
import inspect
import pkgutil
from collections.abc import Callable, Iterator, Mapping

from garage_lite.core import ConfigError, EnvSpec, get_backend, seeding
from garage_lite.core.backend import loaded_backends
from garage_lite.core.protocols import NativeModule
from garage_lite.recipes import signatures

#: The settings that name a user's network.
NETWORK_SETTINGS = ("network", "value_network")


class NetworkMaker:
    """Builds a user's network, as often as it is called.

    Args:
        setting: The setting's name, for errors.
        value: "module:Class", a class or a function, or a dict from one of those to its arguments.
    """

    def __init__(self, setting: str, value: object) -> None:
        self._setting = setting
        target, arguments = _target_and_arguments(value)
        is_built = any(backend.is_module(target) for backend in loaded_backends())
        if isinstance(target, str) and ":" in target:
            try:
                target = pkgutil.resolve_name(target)
            except (AttributeError, ImportError, ValueError) as error:
                raise ConfigError(
                    f"{setting} must be something that can be imported, not {target}: {error}."
                ) from None
        if is_built or not callable(target) or not isinstance(arguments, Mapping):
            found = f"a {type(target).__name__} that is built already" if is_built else repr(value)
            raise ConfigError(
                f"{setting} must be 'module:Class', {{'module:Class': {{arguments}}}}, or the "
                f"class itself, so that each network gets its own. It is {found}."
            )
        self._make: Callable[..., object] = target
        self._arguments: Mapping[str, object] = arguments
        self.name = signatures.full_name(target)

    def __call__(self, spec: EnvSpec, backend: str) -> NativeModule:
        """A new network. It gets those of the offered arguments that its signature names."""
        offered = {
            "env_spec": spec,
            "observation_space": spec.observation_space,
            "action_space": spec.action_space,
            "n_inputs": int(spec.observation_space.flat_dim),
            "backend": backend,
        }
        try:
            signature = inspect.signature(
                self._make.__init__ if isinstance(self._make, type) else self._make  # type: ignore[misc]
            )
            asked = {name: offered[name] for name in signature.parameters if name in offered}
            network = self._make(**{**asked, **self._arguments})
        except (TypeError, ValueError) as error:
            raise ConfigError(
                f"The {self._setting} {self.name} cannot be built: {error}. It gets those of "
                f"{', '.join(offered)} that it names. Give it others as "
                f"{{'{self.name}': {{'width': 64}}}}."
            ) from error
        if not get_backend(backend).is_module(network):
            raise ConfigError(
                f"The {self._setting} {self.name} gives a {type(network).__name__}, which is no "
                f"network of the back end {backend}. Choose the back end that it is written for."
            )
        return network


@contextlib.contextmanager
def seeded_frameworks() -> Iterator[None]:
    """Seed the frameworks from the current generator, as users' layers draw their weights there."""
    seed = seeding.draw_seed(seeding.new_generator())
    with seeding.preserved():
        seeding.set_seed(seed)
        yield


def takes_actions(network: NativeModule) -> bool:
    """Whether a network takes the action as a second input, and not only the observation."""
    if "inputs" in dir(network) and isinstance(inputs := _declared_inputs(network), list):
        return len(inputs) > 1
    method = next(name for name in ("forward", "call", "__call__") if name in dir(network))
    parameters = inspect.signature(getattr(network, method)).parameters.values()
    inputs = [
        each
        for each in parameters
        if each.name not in ("training", "mask")
        and each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
    ]
    return len(inputs) > 1 or any(each.kind is each.VAR_POSITIONAL for each in inputs)


def with_networks_named(settings: Mapping[str, object]) -> dict[str, object]:
    """The settings as a config holds them, with "module:Class" in place of a class."""
    named = dict(settings)
    for key in NETWORK_SETTINGS:
        target, arguments = _target_and_arguments(named.get(key))
        if callable(target):
            name = signatures.full_name(target)
            named[key] = {name: arguments} if arguments else name
    return named


def _declared_inputs(network: NativeModule) -> object:
    """The inputs of a functional Keras model. A Sequential has none until it is built."""
    try:
        return network.inputs
    except (AttributeError, ValueError):
        return None


def _target_and_arguments(value: object) -> tuple[object, object]:
    if isinstance(value, Mapping) and len(value) == 1:
        ((target, arguments),) = value.items()
        return target, {} if arguments is None else arguments
    return value, {}
