"""Trains through the real command line, kills the run, and checks that it resumes exactly."""

import csv
import json
import signal
import subprocess
import sys

import numpy as np
from safetensors.numpy import load_file

# The process dies as it is about to publish a snapshot, which no timing from outside could ensure.
_DIE_AT_SNAPSHOT = """
import os, signal, sys

def die(event, arguments):
    if event == "os.rename" and str(arguments[1]).endswith("epoch_{epoch:06d}.safetensors"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
"""


def command(folder, *arguments, before="", returncode=0):
    """Run `garage-lite` in a folder, after the code `before`."""
    script = f"{before}\nfrom garage_lite.cli import main\nmain()"
    result = subprocess.run(
        [sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=folder
    )
    assert result.returncode == returncode, result.stdout + result.stderr
    return result


def check_killed_run_resumes(folder, algo, env, *, steps, killed_in_epoch=2, **settings):
    """Train twice, kill and resume the second run, and compare them. Gives what `eval` prints.

    The runs are left in `folder` as `whole` and `killed`. Choose a `batch_size` that ends the
    epoch before the kill in mid-episode, and `steps` for at least `killed_in_epoch` epochs.
    """
    train = ["train", algo, env, "--steps", str(steps), "--seed", "1"]
    for name, value in {"snapshot_gap": 1, "eval_episodes": 1, **settings}.items():
        train += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    whole = command(folder, *train, "--out", "whole")
    dying = _DIE_AT_SNAPSHOT.format(epoch=killed_in_epoch)
    command(folder, *train, "--out", "killed", before=dying, returncode=-signal.SIGKILL)
    resumed = command(folder, "resume", "killed")
    assert "Warning" not in whole.stderr + resumed.stderr, whole.stderr + resumed.stderr

    np.testing.assert_equal(_scores(folder / "killed"), _scores(folder / "whole"))
    np.testing.assert_equal(_weights(folder / "killed"), _weights(folder / "whole"))
    return json.loads(command(folder, "eval", "killed", "--episodes", "1", "--json").stdout)


def _weights(run):
    return load_file(run / "policy.safetensors")


def _scores(run):
    with (run / "progress.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert rows
    kept = ("Return", "Success", "Loss", "TotalEnvSteps")
    return [{k: v for k, v in row.items() if any(word in k for word in kept)} for row in rows]
