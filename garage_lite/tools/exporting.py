"""Exports policies to ONNX and SavedModel, for programs that do not have garage_lite."""

import os
from pathlib import Path

from garage_lite.components import Component, Policy
from garage_lite.core import ConfigError, StorageError, Tensor, tree
from garage_lite.core.atomic import replacing
from garage_lite.core.backend import backend_module
from garage_lite.core.errors import warn_caller
from garage_lite.experiment import load_policy
from garage_lite.experiment.files.policy_file import lightest_backend
from garage_lite.experiment.files.run_folder import RunFolder
from garage_lite.recipes.stored_env import config_if_any, folder_of, wrappers_of_run
from garage_lite.tools.onnx_graph import Graph, SymbolicBackend


def export(
    source: str | os.PathLike[str] | Policy,
    out: str | os.PathLike[str],
    *,
    best: bool = False,
    allow_pickle: bool = False,
) -> None:
    """Write a function from a batch of raw observations to deterministic actions within bounds.

    Its input is named "observation" and its output "action". The parts of a Dict or Tuple are
    named as in "observation.camera".

    Args:
        source: A run's folder, a policy file or a policy.
        out: A file that ends in .onnx, or else a new folder with no suffix, for a TF SavedModel.
    """
    out, policy = Path(out), source
    if out.suffix.lower() not in (".onnx", ""):
        raise ConfigError(f"Export to a .onnx file or to a folder with no suffix, not to {out}.")
    if isinstance(source, str | os.PathLike):
        backend = lightest_backend(source, best=best)
        policy = load_policy(source, backend, best=best, allow_pickle=allow_pickle)
        _warn_of_wrappers(folder_of(source))
    if not isinstance(policy, Policy) or policy.memory_size:
        raise ConfigError(
            "Only MLP and CNN policies can be exported. Deploy this with load_policy."
        )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        if out.suffix:
            with replacing(out) as partial:
                partial.write_bytes(_to_onnx(policy))
        else:
            if out.exists() and any(out.iterdir()) and not (out / "saved_model.pb").exists():
                raise ConfigError(f"{out} holds other files: give the SavedModel its own folder.")
            backend_module("tf", "saved_model").write(_on_tf(policy), out, _named)
    except OSError as error:
        raise StorageError(f"Cannot write {out}: {error}.") from None


def _warn_of_wrappers(folder: RunFolder) -> None:
    config = config_if_any(folder)
    if wrappers := config.get("env_wrappers"):
        which = f"The run's env_wrappers, {wrappers},"
    elif wrappers := wrappers_of_run(folder):
        which = f"The wrappers of the run's env, {', '.join(wrappers)},"
    else:
        return
    warn_caller(
        f"{which} are not exported. The function takes the observations that they give, and "
        "returns the actions that they take."
    )


def _on_tf(policy: Policy) -> Policy:
    if policy.backend_name == "tf":
        return policy
    if not policy._forward_obstacle():
        # A NumPy copy leaves out the variables that a subclass added, which acting does not need.
        policy = policy.to_backend("np")
    return policy.to_backend("tf")


def _to_onnx(policy: Policy) -> bytes:
    if reason := policy._forward_obstacle():
        raise ConfigError(
            f"{policy.name} cannot become ONNX: {reason}. Use its framework's export."
        )
    twin, graph = policy.to_backend("np"), Graph()
    for part in (twin, *tree.leaves(twin.arguments())):
        if isinstance(part, Component):
            part.backend = SymbolicBackend("cpu")
    examples = twin.observation_space.zeros(1)
    inputs = (graph.input(*pair) for pair in _named(examples, "observation").items())
    actions = twin(tree.map_leaves(lambda _: next(inputs), examples)).mode
    if twin.clip_actions:
        actions = twin.action_space.clip(actions)
    typed = tree.map_leaves(
        lambda x, like: x.astype(like.dtype), actions, twin.action_space.zeros(1)
    )
    return graph.serialize(_named(typed, "action"))


def _named(arrays: tree.Tree, name: str) -> dict[str, Tensor]:
    """The leaves by their names in the exported function, such as "observation.camera"."""
    return {path.replace("/", "."): leaf for path, leaf in tree.named_leaves(arrays, name)}
