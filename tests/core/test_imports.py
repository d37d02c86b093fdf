"""What importing does to a fresh process."""

import subprocess
import sys

import pytest

HEAVY = "{'torch', 'tensorflow', 'keras', 'matplotlib', 'ray'}"


def run(code, *arguments):
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result


# Twice, so that it is checked with no framework installed and with both.
@pytest.mark.parametrize("installed", ["any", pytest.param("both", marks=pytest.mark.both)])
def test_importing_is_silent_and_loads_no_framework(installed):
    result = run(f"import sys, garage_lite; print({HEAVY} & sys.modules.keys())")
    assert (result.stdout, result.stderr) == ("set()\n", "")


@pytest.mark.both
@pytest.mark.parametrize(("name", "other"), [("torch", "tensorflow"), ("tf", "torch")])
def test_a_back_end_does_not_load_the_other_framework(name, other):
    code = f"import sys, garage_lite.{name}.policies; print({other!r} in sys.modules)"
    assert run(code).stdout == "False\n"


def test_dowels_tensorboard_output_still_works_on_demand(tmp_path):
    code = """
import sys, garage_lite
from dowel import TensorBoardOutput, logger, tabular

logger.add_output(output := TensorBoardOutput(sys.argv[1]))
tabular.record("UsersOwnScalar", 1.0)
logger.log(tabular)
logger.dump_all(1)
output.close()
"""
    run(code, tmp_path)
    [events] = tmp_path.iterdir()
    assert b"UsersOwnScalar" in events.read_bytes()


def test_a_dowel_that_was_imported_first_is_shared():
    code = "import dowel, garage_lite.core as core; print(core.tabular is dowel.tabular)"
    assert run(code).stdout == "True\n"
