"""The ten edits of "Changing an algorithm", taken from the page itself."""

import functools
import re

import numpy as np
import pytest

from garage_lite.core import Linear
from garage_lite.core.backend import backend_module
from garage_lite.spaces import Box, Discrete
from garage_lite.testing import Contract
from tests.components.helpers import class_of
from tests.docs.helpers import ROOT

PAGE = (ROOT / "docs/changing.md").read_text("utf-8").partition("## Training it")[0]
FIRST_EXAMPLE, IMPORTS, *EDITS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
ON_POLICY = {"minibatch_size": 16, "update_epochs": 2, "lr": 0.05}
OFF_POLICY = {
    "minibatch_size": 8,
    "min_buffer_size": 16,
    "buffer_size": 80,
    "train_every": 8,
    "gradient_steps": 2,
    "lr": 0.01,
}


@functools.cache
def page(backend_name):
    names = {"__name__": "page_of_edits"}
    for block in (FIRST_EXAMPLE, IMPORTS, *(EDITS if backend_name == "torch" else EDITS[:-2])):
        exec(block, names)
    return names


def small(backend, name, spec, **arguments):
    return class_of(backend, name)(spec, hidden_sizes=(8,), **arguments)


def mlp(backend, *sizes):
    return backend_module(backend.name, "modules").MLP(*sizes, hidden_sizes=(4,))


def on_policy(cls, spec, backend, **settings):
    networks = (small(backend, n, spec) for n in ("CategoricalMLPPolicy", "ContinuousMLPBaseline"))
    return cls(spec, *networks, **ON_POLICY | settings)


def actor_critic(cls, family, spec, backend, **settings):
    critics = (small(backend, "ContinuousMLPQFunction", spec) for _ in range(2))
    policy = small(backend, f"{family}MLPPolicy", spec)
    return cls(spec, policy, *critics, **OFF_POLICY, reward_scale=5.0, **settings)


def q_learner(cls, spec, backend):
    qf = small(backend, "DiscreteMLPQFunction", spec)
    return cls(spec, class_of(backend, "DiscreteQFArgmaxPolicy")(spec, qf), **OFF_POLICY)


def shared_sac(names, spec, backend, edited):
    import torch

    encoder = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.Tanh())
    return names["shared_sac"](spec, encoder.requires_grad_(edited), **OFF_POLICY)


def variant_of_ppo(name, make_settings):
    def make(names, spec, backend, edited):
        settings = make_settings(names, spec, backend)  # In any case, to draw the same seeds.
        return on_policy(
            names[name if edited else "PPO"], spec, backend, **settings if edited else {}
        )

    return Discrete, make


def variant_of(base, name, family, **settings):
    def make(names, spec, backend, edited):
        own = settings if edited else {}
        return actor_critic(names[name if edited else base], family, spec, backend, **own)

    return Box, make


#: Each makes the algorithm with the edit or, to show that the edit acts, without it.
CASES = {
    "huber": variant_of("SAC", "HuberSAC", "TanhGaussian"),
    "dual clip": variant_of_ppo("DualClipPPO", lambda *_: {"dual_clip": 1.01}),
    "munchausen": (
        Discrete,
        lambda names, spec, b, edited: q_learner(
            names["MunchausenDQN" if edited else "DQN"], spec, b
        ),
    ),
    "distillation": variant_of_ppo(
        "DistilledPPO",
        lambda _, spec, b: {
            "teacher": small(b, "CategoricalMLPPolicy", spec, output_w_init="orthogonal"),
            "teacher_weight": Linear(2.0, 0.5),
        },
    ),
    "auxiliary": variant_of_ppo("PredictivePPO", lambda _, spec, b: {"head": mlp(b, 8, 3)}),
    "rnd": variant_of_ppo(
        "RND", lambda _, spec, b: {"target": mlp(b, 3, 2), "predictor": mlp(b, 3, 2), "bonus": 5.0}
    ),
    "exploration": variant_of("TD3", "BangBangTD3", "Deterministic"),
    "resets": variant_of("SAC", "ResettingSAC", "TanhGaussian", reset_every=48),
    "two groups": variant_of_ppo("PPO", lambda names, *_: {"optimizer": names["two_groups"]}),
    "shared encoder": (Box, shared_sac),
}
ON_BOTH = list(CASES)[:-2]
RUNS = [
    *(pytest.param(case, "torch", marks=pytest.mark.torch) for case in CASES),
    *(pytest.param(case, "tf", marks=pytest.mark.tf) for case in ON_BOTH),
]


def contract_for(case, *, edited=True, **settings):
    from garage_lite.core import get_backend

    actions, make = CASES[case]

    def make_algorithm(spec, name):
        algo = make(page(name), spec, get_backend(name), edited)
        for setting, value in settings.items():
            setattr(algo, setting, value)
        return algo

    return Contract(make_algorithm, action_spaces=[actions])


def test_there_are_ten_short_edits_without_private_names():
    assert len(EDITS) == len(CASES) == 10
    for edit in EDITS:
        assert len([line for line in edit.splitlines() if line.strip()]) <= 15
        assert not re.search(r"\b_[a-z]", edit)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("case", "name"), RUNS)
def test_an_edit_resumes_exactly(case, name):
    backend_module(name, "backend")
    contract_for(case).check("exact_resume", name)


@pytest.mark.torch
@pytest.mark.parametrize("check", ["pickling", "assigned_settings"])
@pytest.mark.parametrize("case", CASES)
def test_an_edit_keeps_the_contract(case, check):
    backend_module("torch", "backend")
    contract_for(case).check(check, "torch")


@pytest.mark.torch
@pytest.mark.parametrize("case", CASES)
def test_an_edit_changes_what_is_learned(case, tmp_path):
    from garage_lite.envs import GymEnv
    from garage_lite.experiment import LocalRunner, set_seed
    from garage_lite.testing import NoiseEnv

    backend_module("torch", "backend")
    ends = []
    for edited in (True, False):
        set_seed(1)
        env = GymEnv(
            NoiseEnv(Box(-1, 1, (3,)), Box(-1, 1, (2,)) if CASES[case][0] is Box else Discrete(3))
        )
        runner = LocalRunner(console=False)
        runner.setup(contract_for(case, edited=edited).make_algorithm(env.spec, "torch"), env)
        runner.train(2, 32)
        ends.append(np.concatenate([*runner.policy.get_state()["variables"].values()], axis=None))
    assert np.abs(ends[0] - ends[1]).max() > 1e-4


@pytest.mark.both
@pytest.mark.parametrize("case", ON_BOTH)
def test_an_edit_learns_the_same_on_both_back_ends(case):
    contract_for(case, compile=False).check_parity(1e-3)


@pytest.mark.torch
def test_your_own_exploration_runs_in_worker_processes():
    contract_for("exploration").check("worker_processes", "torch")
