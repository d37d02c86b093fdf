"""What the library must know about another package's envs to train on them by name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from garage_lite.core.errors import ConfigError, import_extra, unknown_name


class Family:
    """The envs of one package. Nothing is imported until one of its ids is asked for.

    Attributes:
        name: The family's name, which also names its table in the presets.
        extra: The extra that installs it.
        packages: The packages whose import registers its ids. A stored run may name their modules
            without `allow_pickle`.
        prefixes: How its ids begin.
        makes_vector_envs: Whether `make` gives a vector env when it is given `num_envs`.
    """

    name: ClassVar[str]
    extra: ClassVar[str]
    packages: ClassVar[tuple[str, ...]]
    prefixes: ClassVar[tuple[str, ...]]
    makes_vector_envs: ClassVar[bool] = False

    def claims(self, env_id: str) -> bool:
        """Whether an id is of this family, even if it is misspelt or the package is missing."""
        return env_id.startswith(self.prefixes)

    def register(self) -> None:
        """Make its ids known to Gymnasium, or raise `MissingExtraError`."""
        for package in self.packages:
            import_extra(package, self.extra)

    def make(self, env_id: str, make_registered: Callable[..., Any], **arguments: Any) -> Any:
        """The env as it is usually trained on, with the wrappers that it needs.

        Args:
            make_registered: Makes the id's env through Gymnasium, from keyword arguments.
        """
        return make_registered(**arguments)

    def defaults_under(self, wrappers: Sequence[Callable[..., object]]) -> dict[str, object]:
        """Other defaults for the arguments of `make`, if the user's wrappers need them."""
        return {}

    def preset_tables(self, env_id: str, env_kwargs: Mapping[str, object]) -> list[str]:
        """The names of a preset's tables that apply to this env, before the id's own table."""
        return [self.name]


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ConfigError(unknown_name(name, value, choices))
