"""What goes into a snapshot, and how a run comes out of one."""

import warnings
from pathlib import Path

import numpy as np

from garage_lite.algos.trainable import AlgorithmLike
from garage_lite.core import (
    ConfigError,
    State,
    StateError,
    StorageError,
    devices,
    get_backend,
    naming,
    seeding,
)
from garage_lite.core.errors import warn_caller
from garage_lite.core.modules import backend_of
from garage_lite.core.object_graph import ObjectGraph
from garage_lite.core.placement import Placement
from garage_lite.core.restoring import Occasion, restoring
from garage_lite.core.state import borrowing, restore
from garage_lite.core.stored_code import explaining_changes
from garage_lite.experiment import resuming
from garage_lite.experiment.files import container
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.encoding import Encoder
from garage_lite.experiment.run import Run
from garage_lite.sampler.evaluation import check_policy_fits


def write(path: Path, run: Run, details: State, best_policy: bytes) -> None:
    """Write a snapshot of a run.

    Args:
        details: Plain JSON about the run, such as its config and the position of its log.
        best_policy: The bytes of the best policy's file, or no bytes if there is none yet.
    """
    encoder = Encoder(may_pickle=True)
    try:
        with borrowing():
            state = run.get_state()
    except StateError:
        raise
    except Exception as error:  # From a user's own get_state, which must not end the run.
        raise StateError(f"Taking the run's state failed with {error!r}.") from error
    framework, device = _where_networks_are(run.algo)
    own = {
        "epoch": run.epoch,
        "backend": run.backend_name,
        "framework": framework,
        "device": device,
    }
    fields: dict[str, object] = {
        "details": {**details, **own, "algorithm": _class_names(run.algo)},
        "state": encoder.encode(state, "state", is_state=True),
        "generators": encoder.encode(
            run.pending_generators or seeding.get_global_state(), "global"
        ),
        "best_policy": encoder.encode(np.frombuffer(best_policy, np.uint8), "best_policy"),
    }
    try:
        fields["blueprint"] = encoder.encode(run.blueprint(), "blueprint")
    except StateError as error:
        fields["blueprint"] = None
        fields["obstacle"] = str(error)  # Why the snapshot cannot build its own parts.
    container.write(path, "snapshot", fields, encoder)


def load_backend(contents: Contents, backend: str | None, device: str | None) -> str | None:
    """Import the framework that the run goes on with. Returns the device to move it to, if any."""
    details = contents.fields["details"]
    if name := backend or details.get("framework") or details["backend"]:
        get_backend(name, device or "cpu")
        try:
            get_backend(name, device or details["device"] or "cpu")
        except ConfigError:
            message = f"The run goes on on the CPU: there is no {details['device']}."
            warnings.warn(message, stacklevel=3)
            return "cpu"
    return device


def rebuild_parts(contents: Contents, backend: str | None, device: str | None) -> Run:
    """Build a snapshot's algorithm and sampler anew, without their state."""
    if contents.fields["blueprint"] is None:
        raise StorageError(
            f"This snapshot cannot build its own parts. {contents.fields['obstacle']}. "
            "Build them as the run did, call runner.setup, and then runner.restore."
        )
    placement = Placement(backend, device, contents.fields["details"]["device"])
    with resuming.reading(contents, builds_parts=True), explaining_changes():
        run = Run.from_blueprint(_decode(contents, "blueprint", placement, backend))
    run.placement = placement
    return run


def load_state(contents: Contents, run: Run) -> None:
    """Put a snapshot's state into a run's parts, whether the user or the snapshot built them."""
    placement = run.placement
    if run.is_set_up:
        _check_same_algorithm(contents, run.algo)
        run.mark_start()
        _, own = _where_networks_are(run.algo)
        stored = contents.fields["details"]["device"]
        has_moved = own is not None and not devices.is_same(own, stored or "cpu")
        placement = Placement(None, own if has_moved else None, stored)
    with (
        resuming.reading(contents, builds_parts=not run.is_set_up),
        restoring(Occasion(run.is_set_up, not run.is_set_up, placement)),
        devices.moving(placement.device, takes_cpu=False),
    ):
        run.set_state(_decode(contents, "state", placement))
    check_policy_fits(run.algo.policy, run.sampler.spec)
    generators = contents.decoder(allow_pickle=True).decode(contents.fields["generators"])
    run.pending_generators = restore(None, generators)


def best_policy(contents: Contents) -> bytes | None:
    """The bytes of the best policy's file, or None for an older snapshot, which lacks them."""
    stored = contents.fields.get("best_policy")
    return None if stored is None else bytes(contents.decoder(allow_pickle=False).decode(stored))


def _where_networks_are(algorithm: AlgorithmLike) -> tuple[str | None, str | None]:
    """The back end and the device of the policy, or else of another network that it has."""
    policy = algorithm.policy
    for network in [policy] if devices.device_of([policy]) else ObjectGraph(algorithm).networks():
        if (backend := backend_of(network)) and (device := devices.device_of([network])):
            return backend.name, device
    return None, None


def _decode(
    contents: Contents, field: str, placement: Placement, backend: str | None = None
) -> State:
    """Decode a field. Only the algorithm's tensors move from the CPU to a GPU, not an env's."""
    decoder = contents.decoder(allow_pickle=True, backend=backend)
    stored = contents.fields[field]
    with placement.moving():
        algorithm = decoder.decode(stored["algo"])
    with devices.moving(placement.device, takes_cpu=False):
        return {**decoder.decode({**stored, "algo": None}), "algo": algorithm}


def _class_names(algorithm: AlgorithmLike) -> dict[str, str | None]:
    """The algorithm's class, and the nearest built-in algorithm among its bases."""
    built_in = (base for base in type(algorithm).__mro__ if naming.public_name(base))
    base = next((base.__name__ for base in built_in if "train" in dir(base)), None)
    return {"class": type(algorithm).__name__, "built_in": base}


def _check_same_algorithm(contents: Contents, algorithm: AlgorithmLike) -> None:
    own = _class_names(algorithm)
    stored = contents.fields["details"].get("algorithm") or _names_in_blueprint(contents) or own
    if stored["built_in"] != own["built_in"]:
        raise StateError(
            f"The snapshot is of a {stored['class']} run, but the runner was set up with "
            f"{own['class']}. Set up the same algorithm, or start a new run from its networks "
            "with init_from."
        )
    if stored["class"] not in [base.__name__ for base in type(algorithm).__mro__]:
        warn_caller(f"The snapshot is of a {stored['class']} run, and goes on as {own['class']}.")


def _names_in_blueprint(contents: Contents) -> dict[str, str] | None:
    """As `_class_names`, for a snapshot of version 1, which has a name only in its blueprint."""
    match contents.fields["blueprint"]:
        case {"algo": {"$object": number}} if isinstance(
            name := contents.objects[number].get("class"), str
        ):
            return dict.fromkeys(["class", "built_in"], name.rpartition(".")[2])
    return None
