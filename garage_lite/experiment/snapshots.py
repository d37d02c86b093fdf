"""What goes into a snapshot, and how a run comes out of one."""

import warnings
from pathlib import Path
from typing import Any

from garage_lite.components import Component
from garage_lite.core import ConfigError, State, StateError, StorageError, get_backend, seeding
from garage_lite.core.state import borrowing, restore
from garage_lite.experiment.files import container
from garage_lite.experiment.files.container import Contents
from garage_lite.experiment.files.encoding import Encoder
from garage_lite.experiment.run import Run


def write(path: Path, run: Run, details: State) -> None:
    encoder = Encoder()
    try:
        with borrowing():
            state = run.get_state()
    except StateError:
        raise
    except Exception as error:  # From a user's own get_state, which must not end the run.
        raise StateError(f"Taking the run's state failed with {error!r}.") from error
    device = run.algo.policy.device if isinstance(run.algo.policy, Component) else None
    fields: dict[str, Any] = {
        "details": {**details, "epoch": run.epoch, "backend": run.backend_name, "device": device},
        "state": encoder.encode(state, "state", is_state=True),
        "generators": encoder.encode(
            run.pending_generators or seeding.get_global_state(), "global"
        ),
    }
    try:
        fields["blueprint"] = encoder.encode(run.blueprint(), "blueprint")
    except StateError as error:
        fields["blueprint"], fields["obstacle"] = None, str(error)
    container.write(path, "snapshot", fields, encoder)


def load_backend(contents: Contents, backend: str | None, device: str | None) -> str | None:
    """Import the framework that the run goes on with. Returns the device to move it to, if any."""
    details = contents.fields["details"]
    if name := backend or details["backend"]:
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
    decoder = contents.decoder(allow_pickle=True, backend=backend, device=device)
    return Run.from_blueprint(decoder.decode(contents.fields["blueprint"]))


def load_state(contents: Contents, run: Run) -> None:
    decoder = contents.decoder(allow_pickle=True)
    run.set_state(decoder.decode(contents.fields["state"]))
    run.pending_generators = restore(None, decoder.decode(contents.fields["generators"]))
