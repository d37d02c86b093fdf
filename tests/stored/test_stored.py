"""Files that were written earlier still open, and give the answers that they gave then."""

import json
import pickle
import shutil

import numpy as np
import pytest

from garage_lite import load_policy
from garage_lite.agents import AgentFactory, AgentState
from tests.experiment.helpers import resume, rows, stored_weights
from tests.stored.cases import FILES, PICKLES, POLICIES, RUNS, adapting, playing

ANSWERS = json.loads((FILES / "answers.json").read_text())


def assert_answers(name, found):
    for key, expected in ANSWERS[name].items():
        np.testing.assert_allclose(found[key], expected, atol=1e-4, err_msg=key)


def marks(backend):
    return [] if backend == "np" else [getattr(pytest.mark, backend)]


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_file_opens_on_every_back_end(name, any_backend):
    policy = load_policy(FILES / f"{name}.safetensors", any_backend.name)
    assert_answers(name, POLICIES[name].probe(policy))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=marks(case.backend)) for name, case in PICKLES.items()]
)
def test_a_pickle_opens(name):
    value = pickle.loads((FILES / f"{name}.pkl").read_bytes())
    assert_answers(name, PICKLES[name].probe(value))


@pytest.mark.parametrize("algo", RUNS)
def test_a_run_resumes_on_either_back_end(tmp_path, algo, backend_name):
    folder = shutil.copytree(FILES / algo, tmp_path / algo)
    found = {"weights": stored_weights(folder, backend="np")}
    resume(folder, backend=backend_name)
    found["returns"] = [float(row["AverageReturn"]) for row in rows(folder)]
    assert_answers(algo, {**found, "last_weights": stored_weights(folder)})


def test_an_agent_file_goes_on_on_either_back_end(backend_name):
    state = AgentState.load(FILES / "agent.safetensors")
    assert_answers("agent", playing(AgentFactory.from_state(state, backend=backend_name)))


def test_a_meta_policy_file_adapts_on_either_back_end(backend_name):
    assert_answers("meta", adapting(FILES / "meta.safetensors", backend=backend_name))
