"""Every algorithm in the registry, on both back ends, against the shared contract."""

import pytest

from garage_lite.algos import OffPolicyAlgorithm, OnPolicyAlgorithm
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.testing import Contract

TINY = {"hidden_sizes": (8,)}
TINY_BY_FAMILY = {
    OnPolicyAlgorithm: {"minibatch_size": 16, "update_epochs": 2},
    OffPolicyAlgorithm: {
        "minibatch_size": 8,
        "min_buffer_size": 16,
        "buffer_size": 80,
        "train_every": 12,
        "gradient_steps": 2,
        "target_update_every": 24,
    },
}


def contract_for(name, **config):
    recipe = ALGORITHMS[name]
    tiny = dict(TINY)
    for family, settings in TINY_BY_FAMILY.items():
        if issubclass(recipe.algorithm, family):
            fields = recipe.algorithm.__dataclass_fields__
            tiny.update({key: value for key, value in settings.items() if key in fields})
    return Contract(
        lambda spec, backend: make_algorithm(name, spec, backend=backend, config=tiny | config),
        action_spaces=recipe.action_spaces,
    )


@pytest.mark.parametrize("check", Contract.CHECKS)
@pytest.mark.parametrize("name", ALGORITHMS)
def test_contract(name, check, backend_name):
    # XLA is slow to start, so on TF only the strictest check uses it.
    options = {"compile": False} if backend_name == "tf" and check != "exact_resume" else {}
    contract_for(name, **options).check(check, backend_name)


@pytest.mark.both
@pytest.mark.parametrize("name", ALGORITHMS)
def test_parity(name):
    contract_for(name).check_parity()
