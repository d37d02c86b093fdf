"""A policy in a file of its own."""

import os
import pickle
from pathlib import Path
from typing import Any

from garage_lite import spaces
from garage_lite.algos import MetaAlgorithm, Trainable
from garage_lite.components import Component
from garage_lite.core import (
    ConfigError,
    EnvSpec,
    Linear,
    StorageError,
    devices,
    get_backend,
    pickling,
)
from garage_lite.envs.statistics import Statistics
from garage_lite.experiment.divergence import check_weights
from garage_lite.experiment.files import container
from garage_lite.experiment.files.encoding import Decoder, Encoder
from garage_lite.np.baselines import LinearFeatureBaseline, ZeroBaseline
from garage_lite.sampler.actors import can_act

POLICY_FILE = "policy.safetensors"
BEST_POLICY_FILE = "best_policy.safetensors"

# Other classes of ours are not safe to build from a stranger's file: an env's state is a pickle.
_PARTS_OF_A_POLICY = (Component, EnvSpec, spaces.Space)
_PARTS_OF_A_META_POLICY = (
    *_PARTS_OF_A_POLICY,
    MetaAlgorithm,
    Linear,
    LinearFeatureBaseline,
    ZeroBaseline,
)


def save_policy(policy: Any, path: str | os.PathLike[str]) -> None:
    """Write a policy with its statistics. Only parts with code of their own are pickled.

    Given a `Trainable`, it writes what a run would: for meta-learning, also how to adapt.
    """
    if isinstance(policy, Trainable) and not can_act(policy):
        write_policy(Path(path), policy.policy_to_save(), policy.adaptation_to_save())
    else:
        write_policy(Path(path), policy)


def write_policy(
    file: Path,
    policy: Any,
    algorithm: MetaAlgorithm | None = None,
    *,
    env_statistics: Statistics | None = None,
) -> None:
    check_weights(policy)
    encoder = Encoder()
    fields: dict[str, Any]
    if isinstance(policy, Component):
        fields = {
            "policy": policy,
            "state": policy.get_state(),
            "backend": policy.backend_name,
            "obstacle": policy.portability_obstacle(),
        }
    else:
        fields = {
            "policy": _UsersPolicy(policy),
            "backend": None,
            "obstacle": "it is your own object",
        }
    if (device := devices.device_of([policy])) not in (None, "cpu"):
        fields["device"] = device
    if env_statistics:
        fields["env_statistics"] = env_statistics
    encoded = {name: encoder.encode(value, name) for name, value in fields.items()}
    if algorithm is not None:
        encoded["algorithm"] = encoder.encode(algorithm, "algorithm")
        state = algorithm.state_for_adapting()
        encoded["algorithm_state"] = encoder.encode(state, "algorithm_state", is_state=True)
    container.write(file, "policy", encoded, encoder)


def load_policy(
    path: str | os.PathLike[str],
    backend: str | None = None,
    *,
    best: bool = False,
    device: str = "cpu",
    allow_pickle: bool = False,
) -> Any:
    """Open a policy. It takes what its env gives and returns what its env takes.

    Args:
        path: A run's folder or a policy file.
        backend: "torch", "tf" or "np". By default, the one that it was saved from.
        best: From a run's folder, the policy with the best evaluation and not the last one.
        device: Where its weights and tensors go, wherever they were.
        allow_pickle: Needed for a policy with code of its own. Only for files that you trust.
    """
    fields, decoder = _open(_find(path, best), backend, device, allow_pickle, _PARTS_OF_A_POLICY)
    policy = decoder.decode(fields["policy"])
    if "state" in fields:
        policy.set_state(decoder.decode(fields["state"]))
    return policy


def load_meta_algorithm(
    path: str | os.PathLike[str],
    backend: str | None = None,
    *,
    best: bool = False,
    device: str = "cpu",
    allow_pickle: bool = False,
) -> MetaAlgorithm:
    """As `load_policy`, but gives the algorithm that holds a meta-policy and adapts it."""
    file = _find(path, best)
    if not is_meta_policy(file):
        raise StorageError(
            f"The policy in {file} was not meta-learned on an env's tasks, so it cannot adapt. "
            "Open it with load_policy, or train one with promp, pearl or rl2."
        )
    if backend == "np":
        raise ConfigError("Adapting needs a back end that learns: 'torch' or 'tf', not 'np'.")
    fields, decoder = _open(file, backend, device, allow_pickle, _PARTS_OF_A_META_POLICY)
    algorithm = decoder.decode(fields["algorithm"])
    algorithm.set_state(decoder.decode(fields["algorithm_state"]))
    return algorithm


def stored_statistics(path: str | os.PathLike[str], *, best: bool = False) -> Statistics:
    """What the wrappers that normalise a run's observations had measured when its policy was saved.

    Pass them to `evaluate`. They are empty if the env has no such wrapper.
    """
    contents = container.read(_find(path, best), "policy")
    if "env_statistics" not in contents.fields:
        return {}
    return dict(
        contents.decoder(allow_pickle=False, kinds=()).decode(contents.fields["env_statistics"])
    )


def is_meta_policy(path: str | os.PathLike[str], *, best: bool = False) -> bool:
    return "algorithm" in container.read(_find(path, best), "policy").fields


def lightest_backend(path: str | os.PathLike[str], *, best: bool = False) -> str | None:
    """The back end "np" if the stored policy opens without a framework."""
    return None if container.read(_find(path, best), "policy").fields["obstacle"] else "np"


def _open(
    file: Path, backend: str | None, device: str, allow_pickle: bool, kinds: tuple[type, ...]
) -> tuple[dict[str, Any], Decoder]:
    contents = container.read(file, "policy")
    fields = contents.fields
    if fields["obstacle"] and backend not in (None, fields["backend"]):
        raise StorageError(
            f"The policy in {file} cannot open on {backend}: {fields['obstacle']}. "
            "Leave backend out."
        )
    if chosen := backend or fields["backend"]:
        get_backend(chosen, device)
    placement = {"backend": backend, "device": device, "stored_device": fields.get("device")}
    options: Any = placement | ({} if allow_pickle else {"kinds": kinds})
    return fields, contents.decoder(allow_pickle=allow_pickle, **options)


def _find(path: str | os.PathLike[str], best: bool) -> Path:
    file = Path(path)
    if file.is_dir():
        file /= BEST_POLICY_FILE if best else POLICY_FILE
    if not file.is_file():
        hint = "It is written by runs with eval_episodes above 0" if best else "Pass a run's folder"
        raise StorageError(f"There is no policy at {file}. {hint}.")
    return file


class _UsersPolicy:
    """Pickles a user's object together with the state of any components inside it."""

    def __init__(self, value: Any) -> None:
        self._data = pickling.dump(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._data.tobytes(),)
