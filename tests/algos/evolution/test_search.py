import importlib.util
import pickle
import sys

import gymnasium
import numpy as np
import pytest

from garage_lite import EnvSpec, spaces
from garage_lite.algos import CEM, CMAES
from garage_lite.core import ConfigError
from garage_lite.core.errors import MissingExtraError
from garage_lite.experiment import LocalRunner
from tests.components.helpers import assert_close, class_of

SPEC = EnvSpec(spaces.Box(-1, 1, (1,)), spaces.Box(-5, 5, (2,)))
BEST = np.array([1.0, -0.5])
needs_cma = pytest.mark.skipif(not importlib.util.find_spec("cma"), reason="needs cma")
SEARCHES = [CEM, pytest.param(CMAES, marks=needs_cma)]


class Bowl(gymnasium.Env):
    """One step, which is best at `BEST`."""

    observation_space, action_space = SPEC.observation_space, SPEC.action_space

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -np.sum((action - BEST) ** 2), True, False, {}


class Plain:
    """Its parameters are its action."""

    def __init__(self, values=(0.0, 0.0)):
        self.values = np.array(values)

    def get_action(self, observation):
        return self.values, {}

    def get_param_values(self):
        return self.values

    def set_param_values(self, values):
        self.values = np.array(values)


def searched(cls, policy, n_epochs=4, batch_size=100, **settings):
    settings |= {"extra_generations": 10} if cls is CEM else {}
    runner = LocalRunner(console=False)
    runner.setup(cls(SPEC, policy, **settings), Bowl())
    runner.train(n_epochs, batch_size)
    return runner


@pytest.mark.parametrize(("generation", "extra"), [(0, 9), (3, 2.25), (5, 0)])
def test_cem_fits_the_elite_and_adds_fading_noise(generation, extra):
    algo = CEM(SPEC, Plain(), elite_fraction=0.4, extra_std=3, extra_generations=4)
    algo.generation = generation
    candidates = np.array([[9, 9], [1, 2], [-9, 0], [5, 2], [7, 7]], float)
    algo.tell(candidates, np.array([0, 8, -20, 3, 2]))
    assert_close(algo.mean, [3, 2])
    assert_close(algo.std, np.sqrt([4 + extra, extra]))


@pytest.mark.parametrize("cls", SEARCHES)
def test_the_first_population_surrounds_the_policy(cls):
    population = cls(SPEC, Plain([3.0, -3.0]), population_size=2000, search_std=0.2).ask()
    assert_close([population.mean(0), population.std(0)], [[3, -3], [0.2, 0.2]], 0.02)


@pytest.mark.parametrize("cls", SEARCHES)
def test_it_finds_the_optimum_with_a_plain_policy(cls):
    assert_close(searched(cls, Plain()).policy.values, BEST, 0.02)


@pytest.mark.parametrize("cls", SEARCHES)
def test_it_finds_the_optimum_with_a_network(any_backend, cls):
    policy = class_of(any_backend, "GaussianMLPPolicy")(SPEC, hidden_sizes=(), learn_std=False)
    searched(cls, policy)
    assert_close(policy.get_action([0], deterministic=True)[0], BEST, 0.05)


@needs_cma
@pytest.mark.parametrize(("size", "diagonal"), [(1, False), (4, False), (4, True)])
def test_cmaes_solves_a_stretched_bowl(size, diagonal):
    algo = CMAES(SPEC, Plain(np.zeros(size)), diagonal=diagonal)
    for _ in range(60):
        candidates = algo.ask()
        algo.tell(candidates, -((candidates - 2) ** 2) @ 10.0 ** np.arange(size))
    assert_close(algo.mean, np.full(size, 2), 0.01)


@pytest.mark.parametrize("cls", SEARCHES)
def test_a_generation_may_span_epochs_and_the_policy_holds_the_mean(cls):
    settings = {"population_size": 6, "n_episodes": 2}
    early = searched(cls, Plain(), n_epochs=2, batch_size=4, **settings)
    assert (early.algo.generation, early.policy.values.tolist()) == (0, [0, 0])
    early.resume(4)
    assert (early.algo.generation, early.total_env_steps) == (1, 16)
    assert early.policy.values.tolist() == early.algo.mean.tolist() != [0, 0]


@pytest.mark.parametrize("cls", SEARCHES)
def test_a_copy_goes_on_alike_and_numpys_generator_is_left_alone(cls):
    algo = searched(cls, Plain(), n_epochs=1, batch_size=40, population_size=4).algo
    twin, before = pickle.loads(pickle.dumps(algo)), pickle.dumps(np.random.get_state())
    assert twin.ask().tolist() == algo.ask().tolist()
    assert pickle.dumps(np.random.get_state()) == before


@pytest.mark.parametrize("cls", SEARCHES)
def test_the_smallest_population_works(cls):
    size = 2 if cls is CEM else 3
    assert searched(cls, Plain(), 1, 5 * size, population_size=size).algo.generation == 5
    with pytest.raises(ConfigError, match=f"at least {size}"):
        cls(SPEC, Plain(), population_size=size - 1)


@pytest.mark.parametrize("cls", [CEM, CMAES])
@pytest.mark.parametrize(
    ("policy", "settings", "message"),
    [
        (object(), {}, "needs get_param_values and set_param_values"),
        (Plain(np.zeros((2, 2))), {}, r"one flat vector.*\(2, 2\)"),
        (Plain([]), {}, r"one flat vector.*\(0,\)"),
        (Plain(), {"search_std": 0}, "search_std must be a number above 0"),
    ],
)
def test_bad_input_is_named(cls, policy, settings, message):
    with pytest.raises(ConfigError, match=message):
        cls(SPEC, policy, **settings)


def test_cmaes_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cma", None)
    with pytest.raises(MissingExtraError, match=r"pip install.*\[evolution\]"):
        CMAES(SPEC, Plain())


def test_a_generation_can_be_scored_by_any_function():
    policy = Plain(BEST)
    algo = CEM(SPEC, policy, population_size=5, try_start=True)
    scores = algo.run_generation(lambda: -np.abs(policy.values - BEST).sum())
    assert (len(scores), scores[0], algo.generation) == (5, 0, 1)
    assert max(scores[1:]) < 0
    assert_close(policy.values, BEST)
