"""For `resume=True`: checks that a job asks for the same run that its folder already holds."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

from garage_lite.core import ConfigError, naming
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.identity import FINGERPRINTS

#: The entry of config.json that says whether a long run turned torch's compiler on by itself.
CHOSE_COMPILER = "chose_compiler"
#: A requeued job may land on another machine, report elsewhere, or bring a fix to its code.
_ENTRIES_THAT_MAY_DIFFER = {
    "auto_compile",
    "check_resume",
    "cuda_graphs",
    "device",
    "env_wrapped_in",
    "task_ids",
    "trackers",
    "versions",
    CHOSE_COMPILER,
    FINGERPRINTS,
}
_ADDED_MODEL_SETTINGS: dict[str, object] = {
    "bootstrap": False,
    "known_reward": True,
    "learn_std_bounds": False,
    "n_elites": None,
    "patience": None,
    "precision": "float32",
    "weight_decay": 0.0,
}
#: Settings that older runs' configs lack, each with the value that such a run had in effect.
_ADDED_SETTINGS: dict[str, object] = {
    "batch_norm_momentum": 0.01,
    "batch_normalization": False,
    "board_channels": [],
    "dataset": None,
    "deterministic_kernels": False,
    "env_names": None,
    "eval_epsilon": 0.0,
    "gumbel_moves": 16,
    "gumbel_noise": 1.0,
    "gumbel_value_weight": 0.1,
    "horizon_steps": None,
    "image_format": None,
    "keep_fits": None,
    "n_quantiles": None,
    "policy_delay": 1,
    "policy_follows_mean_q": False,
    "precision": "float32",
    "prove_outcomes": False,
    "renorm_warmup": 100_000,
    "reuse_tree": False,
    "task_names": None,
    "task_order": "random",
    "value_dropout": 0.0,
    "value_hidden_sizes": None,
    "value_layer_normalization": None,
    # A dynamics model's settings have no prefix in a run from parts, and "model_" in a run by name.
    **_ADDED_MODEL_SETTINGS,
    **{f"model_{name}": value for name, value in _ADDED_MODEL_SETTINGS.items()},
}
#: This may differ too. A script that sets no seed draws it, and the snapshot has the generators.
_SAMPLER_SEED = "sampler.seed"
_UNSET = "unset"


def chosen_at_start(path: Path) -> dict[str, object]:
    """The stored run's `seed` and `n_threads`, whose defaults would differ in a new job."""
    folder = RunFolder(path)
    if not folder.snapshot_epochs():
        return {}
    # The restore that follows will warn of a damaged snapshot.
    with warnings.catch_warnings(action="ignore"):
        first, _ = _stored_configs(folder.read_snapshot())
    return {name: first[name] for name in ("seed", "n_threads") if name in first}


def refuse_other_settings(
    folder: RunFolder, snapshot: Contents, config: Mapping[str, object]
) -> None:
    """Raise unless each setting in `config` has the stored run's first value or its latest.

    The two differ if, for example, the run was resumed to a new total of steps.
    """
    first, latest = (dict(_differences(each, config)) for each in _stored_configs(snapshot))
    if changes := [change for name, change in first.items() if name in latest]:
        raise ConfigError(
            f"{folder.path} holds a run with other settings: {'; '.join(changes)}. Give the same "
            "settings or another folder. To go on with the run's own, or to a new total of steps: "
            f"garage-lite resume {folder.path}"
        )


def _stored_configs(snapshot: Contents) -> tuple[dict[str, object], dict[str, object]]:
    """The run's config as it began, and as it was at the snapshot."""
    details = snapshot.fields["details"]
    latest = details["context"]["config"]
    return details.get("first_config") or latest, latest


def _differences(
    stored: Mapping[str, object], given: Mapping[str, object], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """The dotted name of each setting that differs, with a phrase that gives both values."""
    for key in {**stored, **given}:
        unset = _ADDED_SETTINGS.get(key, _UNSET)
        old, new = stored.get(key, unset), given.get(key, unset)
        name = prefix + key
        if key in _ENTRIES_THAT_MAY_DIFFER and not prefix.startswith(("arguments.", "env_kwargs.")):
            continue
        if key == "episode_infos" and key not in stored and stored.get("class") == "EpisodeBatch":
            continue  # Older runs stored an `EpisodeBatch` without this field.
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{name}.")
        elif name != _SAMPLER_SEED and not naming.is_same_but_renamed(old, new):
            yield name, f"{name} is {old!r} there and {new!r} here"
