"""The keywords that garage's networks had in 2019 and 2020."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from garage_lite.core import ConfigError

_Constructor = TypeVar("_Constructor", bound=Callable[..., None])

_RENAMED = {"conv_strides": "strides", "conv_pad": "padding"}
#: The channels and the kernel sizes, which `filters` now pairs up.
_HALVES_OF_FILTERS = (("num_filters", "filter_dims"), ("conv_filters", "conv_filter_sizes"))


def takes_former_convolutions(constructor: _Constructor) -> _Constructor:
    """Accept the former keywords for `filters`, `strides` and `padding`."""

    @functools.wraps(constructor)
    def translated(*args: Any, **keywords: Any) -> None:
        for former in keywords.keys() & _RENAMED.keys():
            _add(keywords, _RENAMED[former], keywords.pop(former), former)
        for halves in _HALVES_OF_FILTERS:
            if keywords.keys() & set(halves):
                channels, kernels = (keywords.pop(name, ()) for name in halves)
                if len(channels) != len(kernels):
                    raise ConfigError(f"{' and '.join(halves)} need an entry each for every layer.")
                _add(keywords, "filters", tuple(zip(channels, kernels, strict=True)), halves[0])
        constructor(*args, **keywords)

    return cast(_Constructor, translated)


def takes_regressor_args(constructor: _Constructor) -> _Constructor:
    """Accept a baseline's arguments in the dict `regressor_args`."""

    @functools.wraps(constructor)
    def translated(*args: Any, **keywords: Any) -> None:
        for name, value in (keywords.pop("regressor_args", None) or {}).items():
            _add(keywords, name, value, f"regressor_args[{name!r}]")
        constructor(*args, **keywords)

    return cast(_Constructor, translated)


def _add(keywords: dict[str, Any], name: str, value: object, former: str) -> None:
    if name in keywords:
        raise ConfigError(f"{former} is a former spelling of {name}: give only one of them.")
    keywords[name] = value
