import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]

FEW_EPOCHS = """
from garage_lite.experiment import LocalRunner as _Runner
_train, _resume = _Runner.train, _Runner.resume
_Runner.train = lambda self, n_epochs, batch_size: _train(self, 2, min(batch_size, 512))
_Runner.resume = lambda self, n_epochs=None, batch_size=None: _resume(
    self, self.epoch + 1, batch_size and min(batch_size, 512)
)
"""
CHEAPER = {
    "60_000": "1_100",
    "steps=20_000": "steps=1_000",
    '"steps": 20_000': '"steps": 1_000',
    "[2, 3, 4]": "[2]",
    "batch_size=1024": "batch_size=64",
    "n_workers=16": "n_workers=2",
    "n_workers=4": "n_workers=2",
    '"n_workers": 4': '"n_workers": 2',
    '"ray"': '"multiprocessing"',  # Only the Ray tests may start Ray.
}


def run_briefly(code, folder):
    """Runs a script on a small budget, and gives what it printed."""
    for old, new in CHEAPER.items():
        code = code.replace(old, new)
    (folder / "script.py").write_text(FEW_EPOCHS + code, "utf-8")
    command = [sys.executable, "script.py"]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout
