"""The keywords that garage's networks had in 2019 and 2020."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from garage_lite.core import ConfigError

_P = ParamSpec("_P")

_RENAMED = {"conv_strides": "strides", "conv_pad": "padding"}
#: Pairs of former keywords, for the channels and the kernel sizes, which `filters` now combines.
_HALVES_OF_FILTERS = (("num_filters", "filter_dims"), ("conv_filters", "conv_filter_sizes"))


def takes_former_convolutions(constructor: Callable[_P, None]) -> Callable[_P, None]:
    """Accept the former keywords for `filters`, `strides` and `padding`."""

    @functools.wraps(constructor)
    def translated(*args: _P.args, **keywords: _P.kwargs) -> None:
        _rename_convolutions(keywords)
        constructor(*args, **keywords)

    return translated


def takes_regressor_args(constructor: Callable[_P, None]) -> Callable[_P, None]:
    """Accept a baseline's arguments in the dict `regressor_args`."""

    @functools.wraps(constructor)
    def translated(*args: _P.args, **keywords: _P.kwargs) -> None:
        _unpack_regressor_args(keywords)
        constructor(*args, **keywords)

    return translated


def _rename_convolutions(keywords: dict[str, Any]) -> None:
    for former in keywords.keys() & _RENAMED.keys():
        _add(keywords, _RENAMED[former], keywords.pop(former), former)
    for halves in _HALVES_OF_FILTERS:
        if keywords.keys() & set(halves):
            channels, kernels = (keywords.pop(name, ()) for name in halves)
            if len(channels) != len(kernels):
                raise ConfigError(f"{' and '.join(halves)} each need an entry for every layer.")
            _add(keywords, "filters", tuple(zip(channels, kernels, strict=True)), halves[0])


def _unpack_regressor_args(keywords: dict[str, Any]) -> None:
    for name, value in (keywords.pop("regressor_args", None) or {}).items():
        _add(keywords, name, value, f"regressor_args[{name!r}]")


def _add(keywords: dict[str, object], name: str, value: object, former: str) -> None:
    if name in keywords:
        raise ConfigError(f"{former} is a former spelling of {name}: give only one of them.")
    keywords[name] = value
