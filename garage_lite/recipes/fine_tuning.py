"""What `init_from` adds by name: the networks are shaped like those of the other run."""

from garage_lite.core import ConfigError
from garage_lite.experiment.warm_start import Source
from garage_lite.recipes import signatures
from garage_lite.recipes.networks import NETWORK_SETTINGS
from garage_lite.recipes.recipe import Recipe
from garage_lite.recipes.settings import Settings

# Beside the policy's arguments and "model_" settings, these decide what the weights mean.
_INHERITED = (
    "episodes_per_trial",
    "n_critics",
    "normalize_input",
    "normalize_rewards",
    "num_models",
    "reward_scale",
    "value_hidden_sizes",
)
# Another algorithm may be unable to train such a baseline.
_INHERITED_BY_THE_SAME = ("baseline", "share_trunk")
# Of the policy's and the model's arguments, these only say how to begin or how to train.
_NOT_INHERITED = (
    "_init",
    "init_std",
    "_lr",
    "_buffer_size",
    "_minibatch_size",
    "_max_epochs",
    "_persistence",
    "_validation_share",
)


def open_source(recipe: Recipe, settings: Settings) -> Source | None:
    """The run that `init_from` names, if any. Its network settings become the defaults."""
    if recipe.is_function and "init_from" in signatures.keyword_defaults(recipe.algorithm):
        return None  # It deals with that itself.
    if (run := settings.get("init_from")) is None:
        return None
    source = Source(run)
    config = source.config
    for name in NETWORK_SETTINGS:
        if config.get(name) is not None and not settings.is_chosen(name):
            raise ConfigError(
                f"{source.path} was trained with {name}={config[name]!r}. init_from does not "
                f"import what a run names: if you trust that code, give {name} yourself."
            )
    names = [*_INHERITED, *(name for name in config if name.startswith("model_"))]
    if recipe.base is not None and source.was_trained_by(recipe.name, recipe.base.__name__):
        names += _INHERITED_BY_THE_SAME
    found = {name: config[name] for name in names if name in config} | source.policy_arguments()
    if recipe.is_function:  # Nothing says what it takes, but what it took before.
        taken = config if source.was_trained_by(recipe.name) else ()
        found = {name: config[name] for name in found if name in taken}
    settings.prefer({k: v for k, v in found.items() if not k.endswith(_NOT_INHERITED)})
    return source
