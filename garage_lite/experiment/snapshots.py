"""What goes into a snapshot, and how a run comes out of one."""

from pathlib import Path
from typing import Any

from garage_lite.core import State, StateError, StorageError, seeding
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
    fields: dict[str, Any] = {
        "details": {**details, "epoch": run.epoch, "backend": run.backend_name},
        "state": encoder.encode(state, "state"),
        "generators": encoder.encode(
            run.pending_generators or seeding.get_global_state(), "global"
        ),
    }
    try:
        fields["blueprint"] = encoder.encode(run.blueprint(), "blueprint")
    except StateError as error:
        fields["blueprint"], fields["obstacle"] = None, str(error)
    container.write(path, "snapshot", fields, encoder)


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
