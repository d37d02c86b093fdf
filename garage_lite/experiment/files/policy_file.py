"""Writes and opens policy files, which hold a policy's arguments and weights."""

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
from garage_lite.core.protocols import PolicyLike
from garage_lite.envs.statistics import Statistics
from garage_lite.experiment.divergence import check_weights
from garage_lite.experiment.files import container
from garage_lite.experiment.files.encoding import Decoder, DecoderOptions, Encoder
from garage_lite.experiment.result_types import SomePolicy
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


def save_policy(policy: PolicyLike | Trainable, path: str | os.PathLike[str]) -> None:
    """Write a policy with its statistics. Only parts with code of their own are pickled.

    Given a `Trainable`, it writes what a run would: for meta-learning, also how to adapt.
    """
    if isinstance(policy, Trainable) and not can_act(policy):
        write_policy(Path(path), policy.policy_to_save(), policy.adaptation_to_save())
    else:
        write_policy(Path(path), policy)


def write_policy(
    file: Path,
    policy: object,
    algorithm: MetaAlgorithm | None = None,
    *,
    env_statistics: Statistics | None = None,
) -> None:
    """Write a policy file. With a meta-learning `algorithm`, the file also says how to adapt."""
    check_weights(policy)
    encoder = Encoder()
    # "obstacle" is why the policy cannot open on another back end, or None if it can.
    fields: dict[str, object]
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
) -> SomePolicy:
    """Open a stored policy. It takes its env's observations as they are, and gives its actions.

    Args:
        path: A run's folder or a policy file.
        backend: "torch", "tf" or "np". By default, the one that it was saved from.
        best: From a run's folder, the policy with the best evaluation and not the last one.
        device: The device for its weights and tensors, whichever they were saved from.
        allow_pickle: Needed for a policy with code of its own. Only for files that you trust.
    """
    fields, decoder = _open(
        _find_file(path, best), backend, device, allow_pickle, _PARTS_OF_A_POLICY
    )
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
    file = _find_file(path, best)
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
    """The statistics of a run's observation-normalising wrappers, as saved with its policy.

    Pass them to `evaluate`. They are empty if the env has no such wrapper.
    """
    contents = container.read(_find_file(path, best), "policy")
    if "env_statistics" not in contents.fields:
        return {}
    return dict(
        contents.decoder(allow_pickle=False, kinds=()).decode(contents.fields["env_statistics"])
    )


def is_meta_policy(path: str | os.PathLike[str], *, best: bool = False) -> bool:
    return "algorithm" in container.read(_find_file(path, best), "policy").fields


def lightest_backend(path: str | os.PathLike[str], *, best: bool = False) -> str | None:
    """Gives "np" if the stored policy can open without a framework, and otherwise None."""
    return None if container.read(_find_file(path, best), "policy").fields["obstacle"] else "np"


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
    options = DecoderOptions(backend=backend, device=device, stored_device=fields.get("device"))
    if not allow_pickle:
        options["kinds"] = kinds
    return fields, contents.decoder(allow_pickle=allow_pickle, **options)


def _find_file(path: str | os.PathLike[str], best: bool) -> Path:
    file = Path(path)
    if file.is_dir():
        file /= BEST_POLICY_FILE if best else POLICY_FILE
    if not file.is_file():
        hint = "It is written by runs with eval_episodes above 0" if best else "Pass a run's folder"
        raise StorageError(f"There is no policy at {file}. {hint}.")
    return file


class _UsersPolicy:
    """Pickles a user's object together with the state of any components inside it."""

    def __init__(self, value: object) -> None:
        self._data = pickling.dump(value)

    def __reduce__(self) -> tuple[object, ...]:
        return pickle.loads, (self._data.tobytes(),)
