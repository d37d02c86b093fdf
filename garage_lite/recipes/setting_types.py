"""Finds out which settings of a user's algorithm take text."""

import functools
import inspect
import re

from garage_lite.core import tree
from garage_lite.recipes import config_files, signatures
from garage_lite.recipes.config_files import SettingType
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.registry import ALGORITHMS

_TEXT_WORDS = {"str", "Path", "PathLike"}
_NONE_WORDS = {"None", "NoneType", "Optional"}
_VAGUE_WORDS = {"Any", "object"}


def own_setting_types(recipe: Recipe) -> dict[str, SettingType]:
    """The types of the settings that a user's algorithm adds, by annotation or else by default."""
    if recipe.is_built_in:
        return {}
    inherited = signatures.keyword_defaults(recipe.base) if recipe.base else {}
    algorithm = recipe.algorithm
    own = signatures.keyword_defaults(algorithm).keys() - inherited.keys()
    bases = reversed(algorithm.__mro__[:-1]) if isinstance(algorithm, type) else ()
    makers = [vars(base)["__init__"] for base in bases if "__init__" in vars(base)] or [algorithm]
    parameters = (each for make in makers for each in inspect.signature(make).parameters.values())
    return {each.name: _type_of(each) for each in parameters if each.name in own}


def _type_of(parameter: inspect.Parameter) -> SettingType:
    default = parameter.default
    words = _words_of(parameter.annotation)
    if not words or words & _VAGUE_WORDS:
        if isinstance(default, str):
            return config_files.USUALLY_TEXT
        leaves = tree.leaves(default)
        is_numeric = leaves and all(isinstance(leaf, int | float) for leaf in leaves)
        takes_no_text = is_numeric or parameter.name in _built_in_settings()
        return config_files.NO_TEXT if takes_no_text else config_files.ANYTHING
    if not words & _TEXT_WORDS:
        return config_files.NO_TEXT
    if words - _TEXT_WORDS - _NONE_WORDS:
        return config_files.ANYTHING
    return (
        config_files.TEXT_OR_NONE if words & _NONE_WORDS or default is None else config_files.TEXT
    )


@functools.cache
def _built_in_settings() -> set[str]:
    """Their names. A user's `lr` is taken for a number, even with no annotation or default."""
    recipes = [recipe for recipe in ALGORITHMS.values() if recipe.is_built_in]
    of_classes = (name for each in recipes for name in signatures.keyword_defaults(each.algorithm))
    of_presets = (name for each in recipes for table in each.preset.values() for name in table)
    return {*of_classes, *of_presets}


def _words_of(annotation: object) -> set[str]:
    """The type names in an annotation. It reads the text, as a quoted one may not evaluate."""
    if annotation is inspect.Parameter.empty:
        return set()
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"Literal\[['\"][^]]*\]", "str", text)
    # A dict's keys and a function's arguments say nothing of the values that a config gives.
    text = re.sub(r"\b(dict|Dict|Mapping)\[str,|Callable\[\[.*?\]", "container", text)
    return set(re.findall(r"\b\w+\b(?!\.)", text)) - {"Union"}
