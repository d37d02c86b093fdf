import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.tf


def test_everything_runs_on_a_device_that_is_not_the_default(tmp_path):
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    env.pop("TF_FORCE_GPU_ALLOW_GROWTH", None)
    command = [sys.executable, "-m", "tests.tf.on_second_cpu"]
    subprocess.run(command, cwd=tmp_path, env=env, check=True, timeout=600)
