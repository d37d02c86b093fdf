import numpy as np
import pytest

from garage_lite.multiagent import generate_task
from garage_lite.multiagent.agents.learners import AlgorithmGameAgent
from tests.algos.off_policy.helpers import linear, metrics_after, q_learner
from tests.replay_buffer.helpers import SPEC, episode

#: Their mean is the middle atom.
PROBS = (0.1, 0.2, 0.4, 0.2, 0.1)
AT_THE_TOP = (1e-9, 1e-9, 1e-9, 1e-9, 1)

pytestmark = pytest.mark.filterwarnings("error:Rainbow")


def rainbow(backend, probs=PROBS, v_min=-2, v_max=2, **settings):
    atoms = {"n_atoms": len(probs), "v_min": v_min, "v_max": v_max}
    qf = linear(backend, "DiscreteMLPQFunction", SPEC, bias=np.log([*probs, *probs]), **atoms)
    return q_learner("Rainbow", qf, buffer_size=1, **settings)


def settled(backend, *args, **settings):
    """One that has learned for long enough to judge its atoms, without ever seeing a reward."""
    algo = rainbow(backend, *args, target_update_every=1, gradient_steps=50, **settings)
    algo.compile = None
    metrics_after(algo, episode([0.0] * 21))
    algo.gradient_steps = 1
    return algo


def test_the_clipped_mass(backend):
    algo = rainbow(backend, discount=0.5)
    for reward, terminal, clipped in [
        (1.0, False, 0.0),  # The atoms move to 0, 0.5, 1, 1.5 and 2.
        (1.25, False, 0.1),
        (2.0, False, 0.3),  # 1, 1.5, 2, 2.5 and 3.
        (-2.25, False, 0.7),
        (2.0, True, 0.0),
        (-2.5, True, 1.0),
    ]:
        metrics = metrics_after(algo, episode([reward], terminal=terminal))
        assert metrics["ClippedTargetMass"] == pytest.approx(clipped)
        assert metrics["MinTarget"] == metrics["MaxTarget"] == pytest.approx(reward)


def test_the_log_has_the_extremes_of_an_epoch(backend):
    algo = rainbow(backend)
    for reward in (0.5, -1.5, 1.0):
        algo.learn(episode([reward], terminal=True))
    metrics = algo.take_metrics()
    found = [metrics[name] for name in ("MinTarget", "MaxTarget", "MaxAbsReward")]
    assert found == pytest.approx([-1.5, 1.0, 1.5])


def test_a_reward_beyond_the_whole_range_is_reported_at_once_and_only_once(backend):
    algo = rainbow(backend)
    with pytest.warns(UserWarning, match=r"clips 100.0%.*v_max=2.*from 50 to 50.*reward_scale"):
        metrics_after(algo, episode([50], terminal=True))
    metrics_after(algo, episode([50], terminal=True))


@pytest.mark.torch
@pytest.mark.parametrize("backend_name", ["torch"])
class TestOnceSettled:
    def test_returns_that_pile_up_at_the_end(self, backend):
        """1 a step adds up to exactly v_max, and 1.1 to more."""
        settings = {"v_min": 0, "v_max": 100, "discount": 0.99}
        metrics_after(rainbow(backend, AT_THE_TOP, **settings), episode([1.1]))
        algo = settled(backend, AT_THE_TOP, **settings)
        assert metrics_after(algo, episode([1.0]))["ClippedTargetMass"] == 0
        with pytest.warns(UserWarning, match="clips 100.0%"):
            metrics_after(algo, episode([1.1]))

    def test_a_rare_large_reward(self, backend):
        algo = settled(backend)
        algo.learn(episode([0.0] * 49))
        with pytest.warns(UserWarning, match="clips 2.0%.* to 3"):
            metrics_after(algo, episode([3], terminal=True))

    def test_a_sliver(self, backend):
        even, win = [1 / 51] * 51, episode([1], terminal=True)
        metrics_after(rainbow(backend, even, -100, 100), win)
        metrics_after(settled(backend, even, -10, 10), win)
        algo = settled(backend, even, -100, 100)
        with pytest.warns(UserWarning, match="sliver of its atoms, which are 4 apart.*v_min"):
            metrics_after(algo, win)


@pytest.mark.parametrize(
    ("game", "most"),
    [("TicTacToe-v0", 1), ("Connect4-v0", 1), ("KuhnPoker-v0", 2), ("RockPaperScissors-v0", 10)],
)
def test_a_games_atoms_span_what_it_pays(backend_name, game, most):
    settings = {"backend": backend_name, "hidden_sizes": (), "buffer_size": 1000}
    qf = AlgorithmGameAgent(generate_task(game), "rainbow", **settings).policy.qf
    assert (qf.v_min, qf.v_max) == (-most, most)
