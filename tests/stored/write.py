"""Writes tests/stored/files anew, with the answers that the live objects give.

    python -m tests.stored.write

It needs torch and TensorFlow. Files of a released version must stay: see docs/formats.md.
"""

import contextlib
import json
import pickle
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from garage_lite.experiment import save_policy, set_seed
from tests.experiment.helpers import ROOT, Crash, crash_at, rows, stored_weights, train_built_in
from tests.stored.cases import (
    FILES,
    PICKLES,
    POLICIES,
    RUNS,
    adapting,
    playing,
    trained_agent,
    trained_promp,
)
from tests.stored.games import write_games


def write_objects(folder):
    answers = {}
    for cases, suffix, save in (
        (POLICIES, ".safetensors", save_policy),
        (PICKLES, ".pkl", lambda value, file: file.write_bytes(pickle.dumps(value, 5))),
    ):
        for name, case in cases.items():
            set_seed(1)
            value = case.make()
            save(value, folder / f"{name}{suffix}")
            answers[name] = case.probe(value)
    set_seed(1)
    save_policy(promp := trained_promp(), folder / "meta.safetensors")
    answers["meta"] = adapting(promp)
    agent = trained_agent("torch")
    agent.get_state().save(folder / "agent.safetensors")
    return {**answers, "agent": playing(agent)}


def write_run(folder, algo, backend):
    with tempfile.TemporaryDirectory() as whole:
        train_built_in(algo, backend, whole, n_epochs=4)
        returns = [float(row["AverageReturn"]) for row in rows(whole)]
        answers = {"last_weights": stored_weights(whole), "returns": returns}
    with contextlib.suppress(Crash):
        train_built_in(algo, backend, folder, n_epochs=4, callbacks=[crash_at(4)])
    for pattern in (".lock", "debug.log", "events.*", "snapshots/epoch_000000.*"):
        for file in folder.glob(pattern):
            file.unlink()
    return {"weights": stored_weights(folder), **answers}


def refuse_local_paths(folder):
    places = (ROOT, folder.parent, Path.home(), Path(sys.prefix), Path(sys.base_prefix))
    for file in filter(Path.is_file, folder.rglob("*")):
        for place in places:
            if f"{place}/".encode() in file.read_bytes():
                raise SystemExit(f"{file.name} names {place}, a folder of this machine.")


def main():
    with tempfile.TemporaryDirectory() as draft:
        folder = Path(draft, "files")
        folder.mkdir()
        answers = write_objects(folder)
        for algo, backend in RUNS.items():
            answers[algo] = write_run(folder / algo, algo, backend)
        lines = [
            f'"{name}": {json.dumps(answer, default=lambda value: np.asarray(value).tolist())}'
            for name, answer in answers.items()
        ]
        (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        write_games(folder / "games")
        refuse_local_paths(folder)
        shutil.rmtree(FILES, ignore_errors=True)
        shutil.copytree(folder, FILES)


if __name__ == "__main__":
    main()
