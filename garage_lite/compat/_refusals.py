"""The error for an argument that garage obeys, but that the core cannot."""

from typing import NoReturn

from garage_lite.core import ConfigError


def refuse(owner: object, argument: str, value: object, advice: str) -> NoReturn:
    """Raise an error that names the argument and says what to do.

    Args:
        owner: The object that was given the argument, or a function's name.
        advice: Whole sentences: why it cannot be obeyed, and what to write instead.
    """
    name = owner if isinstance(owner, str) else type(owner).__name__
    raise ConfigError(f"{name} cannot take {argument}={value!r:.80}. {advice}")
