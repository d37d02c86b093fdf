"""Every algorithm in the registry, on both back ends, against the shared contract."""

import importlib
import itertools

import pytest

from garage_lite.algos import (
    BC,
    MAML,
    PEARL,
    CrossQ,
    Evolution,
    MetaAlgorithm,
    ModelBased,
    MultiTask,
    OfflineAlgorithm,
    OffPolicyAlgorithm,
    OnPolicyAlgorithm,
)
from garage_lite.algos.meta.rl2 import OnTrials
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.spaces import Box, Dict, Discrete, MultiDiscrete
from garage_lite.testing import Contract
from tests.algos.meta.helpers import TINY_PEARL
from tests.algos.model_based.helpers import tiny_model_based

TINY = {"hidden_sizes": (8,)}
TINY_BY_FAMILY = {
    OnPolicyAlgorithm: {"minibatch_size": 16, "update_epochs": 2, "n_steps": 8},
    OffPolicyAlgorithm: {
        "minibatch_size": 8,
        "min_buffer_size": 16,
        "buffer_size": 80,
        "train_every": 12,
        "gradient_steps": 2,
        "target_update_every": 24,
        "lr": 3e-3,
    },
    OfflineAlgorithm: {"steps_per_update": 4},
    BC: {"minibatch_size": 8},
    CrossQ: {"renorm_warmup": 2},  # So that the checks cross its end.
    Evolution: {"population_size": 4},
    MAML: {
        "meta_batch_size": 2,
        "rollouts_per_meta_task": 4,
        "update_epochs": 2,
        "cg_iterations": 2,
    },
    OnTrials: {"meta_batch_size": 2, "sequence_length": 2, "cg_iterations": 2},
    MultiTask: {"n_tasks": 3},
}
RECURRENT = {"hidden_dim": 4, "sequence_length": 4}
DROQ = {
    "value_dropout": 0.1,
    "value_layer_normalization": True,
    "policy_delay": 2,
    "policy_follows_mean_q": True,
}
MADDPG_OPTIONS = {
    "noise": "ou",
    "prioritized": True,
    "n_critics": 2,
    "value_dropout": 0.1,
    "normalize_obs": True,
}
# Settings that bring code of their own into play.
VARIANTS = {
    "ppo-gru": ("ppo", {"recurrent": "gru", **RECURRENT, "normalize_obs": False}),
    "ppo-linear": ("ppo", {"baseline": "linear"}),
    "trpo-lstm": ("trpo", {"recurrent": "lstm", **RECURRENT}),
    "ddpg-ou": ("ddpg", {"noise": "ou", "prioritized": True, "n_steps": 3, "normalize_obs": True}),
    "droq": ("sac", DROQ),
    "sac-discrete": ("sac", {}),
    "maddpg-apart": ("maddpg", {**MADDPG_OPTIONS, "share_weights": False}),
    "cql-discrete": ("cql", {}),
    "iql-discrete": ("iql", {}),
    "td3-bc-prioritized": ("td3-bc", {"prioritized": True, "n_steps": 3}),
}
VARIANT_CHECKS = ("exact_resume", "time_limits")
# Second derivatives are slow to trace, so the algorithms that share that code share the spaces out.
FEWER_SPACES = {
    "maml-vpg": [MultiDiscrete],
    "maml-ppo": [Dict],
    "maml-trpo": [Box],
    "mb-mpo": [Box],
    "promp": [Discrete],
    "rl2": [Box],
    "rl2-trpo": [Discrete],
    # These meet action spaces only through code that TRPO and PPO check.
    **dict.fromkeys(["tnpg", "erwr", "reps", "mttrpo"], (Discrete,)),
    "mtppo": [Box, Dict],
    "ippo": [Box, Discrete],  # MAPPO is IPPO with other critics.
    "te-ppo": [Box],  # Its skill is one of PPO's policies.
}
# TensorFlow takes seconds to trace each algorithm that a check builds. These checks build the most,
# or test NumPy code. ProMP checks all of MAML but its outer step.
OF_NUMPY = ("seeding", "time_limits", "nan")
LEFT_OUT_ON_TF = {
    **dict.fromkeys(["bc", "td3-bc", "iql", "cql"], set(Contract.CHECKS) - {"exact_resume"}),
    **dict.fromkeys(["cql-discrete", "iql-discrete", "td3-bc-prioritized"], VARIANT_CHECKS),
    # The checks of SAC, PPO and DDPG cover all but these losses and networks.
    **dict.fromkeys(["crossq", "tqc", "mappo", "maddpg"], set(Contract.CHECKS) - {"exact_resume"}),
    **dict.fromkeys(["droq", "sac-discrete"], ("time_limits",)),
    **dict.fromkeys(["me-ppo", "me-trpo", "mbpo"], (*OF_NUMPY, "assigned_settings", "odd_spaces")),
    **dict.fromkeys(["vpg", "a2c", "rainbow", "qrdqn", "ddpg", "td3"], OF_NUMPY),
    **dict.fromkeys(["svg1", "promp", "rl2", "cem", "cmaes"], OF_NUMPY),
    "ippo": Contract.CHECKS,
    "maddpg-apart": VARIANT_CHECKS,
    **dict.fromkeys(["maml-vpg", "maml-ppo", "maml-trpo"], set(Contract.CHECKS) - {"exact_resume"}),
    **dict.fromkeys(
        [
            "tnpg",
            "erwr",
            "reps",
            "mtppo",
            "mttrpo",
            "mtsac",
            "te-ppo",
            "rl2-trpo",
            "pearl",
            "mb-mpo",
        ],
        (*OF_NUMPY, "assigned_settings"),
    ),
}


def contract_for(case, **config):
    if case == "bc-expert":
        return Contract(lambda spec, backend: cloning(spec, backend, config), bootstraps=False)
    name, variant = VARIANTS.get(case, (case, {}))
    recipe = ALGORITHMS[name]
    tiny = TINY | variant
    for family, settings in TINY_BY_FAMILY.items():
        if issubclass(recipe.algorithm, family):
            fields = recipe.algorithm.__dataclass_fields__
            tiny.update({key: value for key, value in settings.items() if key in fields})
    tiny |= tiny_model_based(name) | (TINY_PEARL if name == "pearl" else {})
    if is_offline := not recipe.plays_in_training:
        unused = recipe.algorithm.settings_without_effect()
        tiny = {key: value for key, value in tiny.items() if key not in unused}
    has_no_values = issubclass(recipe.algorithm, BC | Evolution | MetaAlgorithm)
    return Contract(
        lambda spec, backend: make_algorithm(name, spec, backend=backend, config=tiny | config),
        learns_dynamics=issubclass(recipe.algorithm, ModelBased),
        action_spaces=[Discrete]
        if "discrete" in case
        else FEWER_SPACES.get(name, recipe.action_spaces),
        bootstraps=name == "pearl" or not has_no_values,
        offline=is_offline,
        # Enough for an update.
        batch_size=128 if issubclass(recipe.algorithm, MAML | PEARL) else 8 if is_offline else 32,
        n_tasks=tiny.get("n_tasks"),
        team=recipe.trains_teams,
    )


def cloning(spec, backend, config):
    policy = importlib.import_module(f"garage_lite.{backend}.policies").CategoricalMLPPolicy
    expert = policy(spec, output_w_init="orthogonal", **TINY).to_backend("np")
    return BC(spec, policy(spec, **TINY), expert, minibatch_size=16, update_epochs=1, **config)


@pytest.mark.parametrize(
    ("case", "check"),
    [
        *itertools.product([*ALGORITHMS, "bc-expert"], Contract.CHECKS),
        *itertools.product(VARIANTS, VARIANT_CHECKS),
    ],
)
def test_contract(case, check, backend_name, pytestconfig):
    options = {}
    if backend_name == "tf":
        if check in LEFT_OUT_ON_TF.get(case, ()) and not pytestconfig.getoption("whole_contract"):
            pytest.skip("slow to trace, and covered by torch and by parity: pass --whole-contract")
        # XLA is slow to start, so only the strictest check uses it.
        if check != "exact_resume" or case.startswith(("maml", "mb-mpo")):
            options["compile"] = False
        if case == "mb-mpo":  # Second derivatives are slow to trace.
            options["first_order"] = check != "exact_resume"
    contract_for(case, **options).check(check, backend_name)


@pytest.mark.both
@pytest.mark.parametrize("case", [*ALGORITHMS, "bc-expert", *VARIANTS])
def test_parity(case):
    contract_for(case).check_parity()
