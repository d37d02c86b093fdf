"""What `resume=True` needs to know of the run that a folder holds."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from garage_lite.core import ConfigError, naming
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.experiment.identity import FINGERPRINTS

#: The entry of config.json that tells that a long run has chosen the compiler by itself.
CHOSE_COMPILER = "chose_compiler"
#: A requeued job may land on another machine, report elsewhere, or bring a fix to its code.
_MAY_DIFFER = {"versions", "device", "trackers", "check_resume", "env_wrapped_in", FINGERPRINTS}
_MAY_DIFFER |= {"cuda_graphs", "auto_compile", CHOSE_COMPILER, "task_ids"}
#: What a run had whose config lacks these settings.
_UNLESS_STATED: dict[str, object] = {"precision": "float32", "deterministic_kernels": False}
_UNLESS_STATED |= {"task_order": "random", "task_names": None, "env_names": None}
_UNLESS_STATED |= {"dataset": None, "eval_epsilon": 0.0, "horizon_steps": None, "keep_fits": None}
_UNLESS_STATED |= {"policy_delay": 1, "policy_follows_mean_q": False, "value_dropout": 0.0}
_UNLESS_STATED |= {"value_hidden_sizes": None, "value_layer_normalization": None}
_UNLESS_STATED |= {"batch_normalization": False, "batch_norm_momentum": 0.01}
_UNLESS_STATED |= {"renorm_warmup": 100_000, "n_quantiles": None}
_UNLESS_STATED |= {"gumbel_moves": 16, "gumbel_noise": 1.0, "gumbel_value_weight": 0.1}
_UNLESS_STATED |= {"reuse_tree": False, "prove_outcomes": False}
_UNLESS_STATED |= {"board_channels": [], "image_format": None}
_OF_DYNAMICS: dict[str, object] = {"weight_decay": 0.0, "patience": None, "bootstrap": False}
_OF_DYNAMICS |= {"n_elites": None}
_OF_DYNAMICS |= {"known_reward": True, "learn_std_bounds": False, "precision": "float32"}
# By name, most of a dynamics model's settings have a prefix.
_UNLESS_STATED |= {p + name: value for name, value in _OF_DYNAMICS.items() for p in ("", "model_")}
#: It is drawn by chance in a script that sets no seed, and the snapshot has the generators anyway.
_DRAWN = "sampler.seed"
_UNSET = "unset"


def chosen_at_start(path: Path) -> dict[str, Any]:
    """The settings that a run chooses by chance or by the machine, unless they are given."""
    folder = RunFolder(path)
    if not folder.snapshot_epochs():
        return {}
    with warnings.catch_warnings(action="ignore"):  # Restoring tells of a damaged snapshot.
        first, _ = _stored_configs(folder.read_snapshot())
    return {name: first[name] for name in ("seed", "n_threads") if name in first}


def refuse_other_settings(folder: RunFolder, snapshot: Contents, config: Mapping[str, Any]) -> None:
    """Each must be what the run began with, or what it has now, as after a new total of steps."""
    first, latest = (dict(_differences(each, config)) for each in _stored_configs(snapshot))
    if changes := [change for name, change in first.items() if name in latest]:
        raise ConfigError(
            f"{folder.path} holds a run with other settings: {'; '.join(changes)}. Give the same "
            "settings or another folder. To go on with the run's own, or to a new total of steps: "
            f"garage-lite resume {folder.path}"
        )


def _stored_configs(snapshot: Contents) -> tuple[dict[str, Any], dict[str, Any]]:
    """The run's config as it began, and as it was at the snapshot."""
    details = snapshot.fields["details"]
    latest = details["context"]["config"]
    return details.get("first_config") or latest, latest


def _differences(
    stored: Mapping[str, Any], given: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, str]]:
    """The dotted name of each setting that differs, with words for it."""
    for key in {**stored, **given}:
        unset = _UNLESS_STATED.get(key, _UNSET)
        old, new, name = stored.get(key, unset), given.get(key, unset), prefix + key
        if key in _MAY_DIFFER and not prefix.startswith(("arguments.", "env_kwargs.")):
            continue
        if key == "episode_infos" and key not in stored and stored.get("class") == "EpisodeBatch":
            continue  # Older runs' episodes had none.
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _differences(old, new, f"{name}.")
        elif name != _DRAWN and not naming.is_same_but_renamed(old, new):
            yield name, f"{name} is {old!r} there and {new!r} here"
