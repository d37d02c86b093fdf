import pytest

from garage_lite.core import logger, tabular
from garage_lite.experiment.logs.run_log import RunLog


@pytest.fixture
def open_log(tmp_path):
    """Opens logs, by default silent ones in `tmp_path`, and leaves dowel's globals clean."""
    logs = []

    def open_(position=None, *, folder=tmp_path, console=False, total_steps=100, steps_done=0):
        logs.append(RunLog(folder, console=console))
        logs[-1].open(total_steps=total_steps, steps_done=steps_done, position=position)
        return logs[-1]

    yield open_
    for log in logs:
        log.close()
    logger.remove_all()
    tabular.mark_all()
    tabular.clear()
