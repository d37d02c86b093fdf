"""The one table of the algorithms that are known by name."""

import abc
import dataclasses
import inspect
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

from garage_lite.algos import BC
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.errors import unknown_name, warn_caller
from garage_lite.core.hints import our_classes_for
from garage_lite.core.teams import Team, refuse_team
from garage_lite.recipes import plugins, signatures
from garage_lite.recipes.built_in import BUILT_IN, GENERIC_PRESET, recipe_of_class
from garage_lite.recipes.presets import Preset
from garage_lite.recipes.recipe import Maker as Maker
from garage_lite.recipes.recipe import Recipe, first_line_of_doc
from garage_lite.recipes.signatures import full_name

#: Recipes by name. An installed plug-in joins them when it is first used or listed.
ALGORITHMS: dict[str, Recipe] = {}
#: The names of Expert Iteration. It is not in the table, since it learns only in self-play.
EXPERT_ITERATION = ("exit", "expertiteration", "alphazero")
# Users may have registered these names before they were built in, so their algorithms win.
_REPLACEABLE_NAMES = ("bc", "cql", "crossq", "ippo", "iql", "maddpg", "mappo", "td3-bc", "tqc")


def register_algorithm(
    name: str,
    make: Maker | str,
    *,
    preset: Mapping[str, object] | None = None,
    env_presets: Preset | None = None,
    summary: str | None = None,
) -> None:
    """Make an algorithm known to `train`, `list`, `bench`, `sweep`, the agents and self-play.

    Registering a name again replaces it. That warns, unless `make` has the same name as before.

    Args:
        make: A subclass of a built-in algorithm, which gets its base's networks, presets and
            action spaces. Or a function `(env_spec, backend, **settings)` that returns the
            algorithm. Or "module:name" of either.
        preset: Its default settings, which replace those of its base.
        env_presets: Settings that replace those in some envs. A key is an env's name without its
            version, or a kind of env: "continuous", "image", "atari" or "game".
        summary: Its line in `garage-lite list`. By default the first line of its docstring.
    """
    if not (isinstance(name, str) and re.fullmatch(r"[^\W_][\w.+-]*", name)):
        raise ConfigError(
            f"An algorithm's name is a word such as 'my-ppo', not {name!r}. "
            "Call register_algorithm(name, make)."
        )
    tables = {"default": preset} if preset is not None else {}
    tables |= _checked_table("env_presets", env_presets or {})
    own_preset = {key: _checked_table(f"The preset {key!r}", tables[key]) for key in tables}
    recipe = _recipe_from(name, _import(make) if isinstance(make, str) else make)
    add_recipe(
        dataclasses.replace(recipe, own_preset=own_preset, summary=summary or recipe.summary)
    )


def add_recipe(recipe: Recipe) -> None:
    """Put a recipe in the table, in place of a user's earlier one of that name."""
    if is_reserved(recipe.name):
        raise ConfigError(f"{recipe.name} is a built-in algorithm: choose another name.")
    if (old := _registered(recipe.name)) is not None:
        before, now = full_name(old.algorithm), full_name(recipe.algorithm)
        if before != now:
            warn_caller(f"The algorithm {recipe.name} was {before}, and is now {now}.")
        del ALGORITHMS[old.name]
    ALGORITHMS[recipe.name] = recipe


def register_as_recorded(name: str, made_by: str) -> None:
    """Register the algorithm of a config.json, whose `algo_made_by` says where to import it."""
    if not _is_free(name) or _plugin_spellings(name):
        return
    if made_by.startswith("__main__:") or "<" in made_by:
        raise ConfigError(
            f"The algorithm {name} is {made_by}, which cannot be imported. Train from the script "
            "that registers it, or move it to the top level of a module."
        )
    make = _import(made_by)
    if _is_free(name):  # Its module may have registered it, with a preset.
        add_recipe(_recipe_from(name, make))


def is_reserved(name: str) -> bool:
    """Whether a name belongs to a built-in algorithm that users may not replace."""
    old = _registered(name)
    is_ours = old is not None and old.is_built_in and not _is_free(name)
    return is_ours or letters_of(name) in EXPERT_ITERATION


def find_recipe(algo: object) -> Recipe:
    """The recipe for a name, for "module:name", for a class or function, or for a `stored_form`.

    Case, dashes and underscores do not matter in a name.
    """
    if isinstance(algo, Mapping) and len(algo) == 1:
        ((stored_name, make),) = algo.items()
        if callable(make):
            return _recipe_from(str(stored_name), make)
    if callable(algo):
        known = (recipe for recipe in ALGORITHMS.values() if recipe.algorithm is algo)
        return next(known, None) or _recipe_from(full_name(algo), algo)
    name = str(algo)
    if ":" in name and name not in ALGORITHMS:
        return _recipe_from(name, _import(name))
    if _is_free(name):
        _load_plugin(name)
    if (recipe := _registered(name)) is None:
        for class_name, note in our_classes_for(letters_of(name)).items():
            if ours := _registered(class_name):
                hint = f"Did you mean {ours.name!r}? {note}".rstrip()
                raise ConfigError(f"Unknown algorithm {name!r}. {hint}")
        message = unknown_name("algorithm", name, {*ALGORITHMS, *plugins.installed()})
        raise ConfigError(
            f"{message} Name your own as module:Class, or in Python call "
            "garage_lite.register_algorithm first."
        )
    return recipe


def is_known(name: str) -> bool:
    """Whether it is registered or installed. It imports nothing."""
    return letters_of(name) in map(letters_of, (*ALGORITHMS, *plugins.installed()))


def algorithm_name(name: object) -> str:
    """The name as the registry spells it."""
    return find_recipe(name).name


def stored_form(recipe: Recipe) -> str | dict[str, Maker]:
    """A value that `find_recipe` takes in another process, where the name may be unregistered."""
    return recipe.name if recipe.is_built_in else {recipe.name: recipe.algorithm}


def load_plugins() -> None:
    """Register all installed plug-ins. One that cannot be used is left out, with a warning."""
    for name in plugins.installed():
        try:
            if is_reserved(name):
                raise ConfigError(f"The plug-in {name} has the name of a built-in algorithm.")
            find_recipe(name)
        except ConfigError as error:
            warn_caller(f"{error} It is left out.")


def check_action_space(recipe: Recipe, spec: EnvSpec) -> None:
    if recipe.trains_teams:
        Team(spec)  # This raises unless the env is a team's.
        return
    if not recipe.is_function:
        refuse_team(recipe.name, spec)
    space = spec.action_space
    if recipe.action_spaces and not isinstance(space, recipe.action_spaces):
        others = [
            name
            for name, other in ALGORITHMS.items()
            if isinstance(space, other.action_spaces)
            and (other.is_general if recipe.plays_in_training else not other.plays_in_training)
        ]
        kinds = " or ".join(kind.__name__ for kind in recipe.action_spaces)
        raise ConfigError(
            f"{recipe.name} needs {kinds} actions, but this env has {space}. "
            f"Use one of: {', '.join(others)}."
        )


def letters_of(name: object) -> str:
    """A name in lower case without spaces, dashes and underscores, for comparing names."""
    return re.sub(r"[\s_-]", "", str(name).lower())


def _registered(name: str) -> Recipe | None:
    letters = letters_of(name)
    return next((each for key, each in ALGORITHMS.items() if letters_of(key) == letters), None)


def _is_free(name: str) -> bool:
    """Whether a plug-in, or the algorithm that a config.json records, may have this name."""
    old = _registered(name)
    return old is None or (old.is_built_in and old.name in _REPLACEABLE_NAMES)


def _plugin_spellings(name: str) -> list[str]:
    return [each for each in plugins.installed() if letters_of(each) == letters_of(name)]


def _load_plugin(name: str) -> None:
    if not (spellings := _plugin_spellings(name)):
        return
    installed = plugins.installed()
    make = plugins.load([point for each in spellings for point in installed[each]])
    if _is_free(name):  # Its module may have registered it, with a preset.
        register_algorithm(spellings[0], make)


def _recipe_from(name: str, make: object) -> Recipe:
    if not callable(make):
        raise ConfigError(
            f"{name} must be a subclass of a built-in algorithm, or a function of "
            f"(env_spec, backend, ...), not {make!r}."
        )
    if isinstance(make, type) and (family := recipe_of_class(make)).base is not None:
        makes_own_parts = any("backend" in each for each in signatures.positional_names(make)[1:2])
        # A subclass of BC that takes no policy builds its own, as it had to before BC was
        # registered.
        if family.base is BC and not _takes_policy(make):
            makes_own_parts = True
        if not makes_own_parts and not family.is_function:
            return _recipe_for_subclass(name, make, family)
    try:
        inspect.signature(make).bind_partial("env_spec", "backend")
        if _takes_policy(make):
            raise TypeError("it takes a policy, and nothing says which")
    except (TypeError, ValueError) as error:
        raise ConfigError(
            f"{name} must be a function of (env_spec, backend, ...) that returns the algorithm, "
            f"or a subclass of a built-in one such as PPO: {error}."
        ) from None
    return Recipe(make, name=name, summary=first_line_of_doc(make), preset=GENERIC_PRESET)


def _takes_policy(make: Maker) -> bool:
    """Whether one of its first two arguments is the policy."""
    every = signatures.keyword_defaults(make)
    later = signatures.keyword_defaults(make, n_args=2)
    return "policy" in every.keys() - later


def _recipe_for_subclass(name: str, cls: type, family: Recipe) -> Recipe:
    if isinstance(cls, abc.ABCMeta) and cls.__abstractmethods__:
        missing = ", ".join(sorted(cls.__abstractmethods__))
        raise ConfigError(f"{name} cannot be built: {cls.__name__} needs the method {missing}.")
    # The base's preset must not override a default that the subclass has changed.
    inherited = signatures.keyword_defaults(family.algorithm)
    own = signatures.keyword_defaults(cls)
    changed = {key for key in inherited.keys() & own if repr(inherited[key]) != repr(own[key])}
    changed -= {key for key in changed if own[key] is inspect.Parameter.empty}
    preset = {
        table: {key: value for key, value in settings.items() if key not in changed}
        for table, settings in family.preset.items()
    }
    summary = first_line_of_doc(cls)
    if not summary or summary.startswith(f"{cls.__name__}("):  # `dataclass` wrote that one.
        summary = f"A variant of {family.algorithm.__name__}."
    return dataclasses.replace(
        family, algorithm=cls, name=name, is_built_in=False, summary=summary, preset=preset
    )


def _import(name: str) -> object:
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise ConfigError(
            f"{name} must be a function of (env_spec, backend, ...), or a subclass of a built-in "
            f"algorithm, that can be imported: {error}."
        ) from None


def _checked_table(name: str, table: object) -> dict[str, Any]:
    if not (isinstance(table, Mapping) and all(isinstance(key, str) for key in table)):
        raise ConfigError(f"{name} must be a dict of names and values, not {table!r}.")
    return dict(table)


for _recipe in BUILT_IN:
    add_recipe(_recipe)
