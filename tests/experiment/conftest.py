import pytest

from tests.experiment.helpers import start_python, train


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory):
    """The folder of a whole run of `Drifter`, for reading only."""
    folder = tmp_path_factory.mktemp("unbroken")
    train(folder)
    return folder


@pytest.fixture
def start():
    """Starts Python processes, which do not outlive the test."""
    processes = []

    def start_(code, *arguments):
        processes.append(start_python(code, *arguments))
        return processes[-1]

    yield start_
    for process in processes:
        with process:
            process.kill()
