"""A buffer on the device gives the very minibatches of one in main memory."""

import numpy as np
import pytest

import garage_lite
from garage_lite import EnvSpec, StepBatch, algos, spaces
from garage_lite.core import ConfigError, get_backend, set_seed, tree
from garage_lite.replay_buffer import HER, ReplayBuffer
from tests.components.helpers import IMAGE, MIXED, VECTOR, build, samples

SMALL = {"buffer_size": 22, "min_buffer_size": 4, "minibatch_size": 5, "train_every": 4}
NESTED = spaces.Dict(parts=MIXED["parts"], wide=spaces.Box(-1, 1, (2, 2), np.float64))


@pytest.fixture
def gpu():
    from tests.devices.fake_gpu import fake_gpu

    with fake_gpu() as gpu:
        yield gpu


def learner(name="DQN", observations=VECTOR, *, backend="torch", device="cpu", **settings):
    set_seed(0)
    cls = getattr(algos, name) if isinstance(name, str) else name
    names = ["DiscreteQFArgmaxPolicy"]
    if not issubclass(cls, algos.DQN):
        kind = "TanhGaussian" if issubclass(cls, algos.SAC) else "Deterministic"
        names = [f"{kind}MLPPolicy", "ContinuousMLPQFunction", "ContinuousMLPQFunction"]
    networks = [build(get_backend(backend), n, observations, device=device) for n in names]
    return cls(networks[0].env_spec, *networks, **{"compile": False, **SMALL, **settings})


def batches(spec, n_batches, n_rows=2):
    """Of two envs, whose episodes end at random."""
    rng, shape = np.random.default_rng(0), (n_batches, n_rows, 2)

    def values(space):
        flat = space.batch(samples(space, int(np.prod(shape))))
        return tree.map_leaves(lambda x: x.reshape(*shape, *x.shape[1:]), flat)

    observations = values(spec.observation_space)
    columns = {
        "observations": observations,
        "next_observations": tree.map_leaves(lambda x: np.roll(x, 1, 0), observations),
        "actions": values(spec.action_space),
        "rewards": rng.normal(size=shape),
        "terminals": rng.random(shape) < 0.2,
        "timeouts": rng.random(shape) < 0.1,
        "timesteps": np.arange(n_batches * n_rows).repeat(2).reshape(shape),
        "env_infos": {"cost": rng.normal(size=shape)},
    }
    return [StepBatch.from_transitions(**tree.index(columns, i)) for i in range(n_batches)]


def assert_same_state(algo, other):
    states = [dict(tree.named_leaves(each.get_state())) for each in (algo, other)]
    for name in states[0].keys() & states[1].keys():
        if isinstance(states[0][name], np.ndarray) and states[0][name].dtype != np.uint8:
            np.testing.assert_array_equal(states[0][name], states[1][name], name)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("DQN", {"observations": NESTED, "gradient_steps": 2, "reward_scale": 0.3}),
        ("DQN", {"n_steps": 3, "prioritized": True}),
        ("SAC", {}),
        ("TD3", {"n_steps": 2}),
    ],
)
def test_it_learns_the_same_bits_as_the_ring_wraps(gpu, name, settings):
    pair = [learner(name, device=gpu.device, buffer_on_device=f, **settings) for f in (False, True)]
    for algo in pair:
        for steps in batches(algo.env_spec, 7):
            algo.learn(steps)
    assert pair[0].count_gradient_steps() >= 7
    assert_same_state(*pair)


@pytest.mark.torch
def test_only_new_steps_and_indices_go_over(gpu):
    algo = learner("SAC", device=gpu.device, buffer_on_device=True)
    first, second = batches(algo.env_spec, 2)
    algo.learn(first)
    algo.buffer.add(second)
    gpu.copies.clear()
    batch = algo.sample(2)
    # Four steps, each with two observations of 3, an action of 2, a reward and a flag.
    assert [copy[:2] for copy in gpu.copies] == [("to_gpu", (4, 10)), ("to_gpu", (10,))]
    assert {leaf.device.type for leaf in tree.leaves(batch)} == {gpu.device}


@pytest.mark.torch
def test_it_follows_a_buffer_that_is_resized_restored_flooded_or_replaced(gpu):
    found = []
    for is_on_device in (False, True):
        algo = learner(device=gpu.device)
        algo.buffer_on_device, algo.info_keys = is_on_device, ("cost",)
        few, (many,) = batches(algo.env_spec, 4), batches(algo.env_spec, 1, n_rows=30)
        other = ReplayBuffer(algo.env_spec, 9, extras={"age": (2,)})
        other.add(few[3], ["cost"], age=np.arange(8).reshape(2, 2, 2))
        algo.buffer.add(few[0], ["cost"])
        state = algo.buffer.get_state()
        for change, arguments in [
            (algo.buffer.add, (few[1], ["cost"])),
            (algo.buffer.add, (many, ["cost"])),
            (setattr, (algo, "buffer_size", 7)),
            (algo.buffer.set_state, (state,)),
            (algo.buffer.add, (few[2], ["cost"])),
            (setattr, (algo, "replay_buffer", other)),
        ]:
            change(*arguments)
            found.append(algo.backend.arrays(algo.backend.tensors(algo.sample(3))))
    assert tree.equal(found[:6], found[6:])


@pytest.mark.torch
def test_a_run_opens_on_a_cpu_and_goes_on_as_with_the_host_buffer(tmp_path):
    from tests.devices.fake_gpu import fake_gpu

    config = {**SMALL, "batch_size": 8, "hidden_sizes": (4,), "eval_episodes": 0}
    config |= {"gradient_steps": 1, "compile": False}
    weights = []
    for is_on_device in (False, True):
        out = tmp_path / str(is_on_device)
        with fake_gpu() as gpu:
            own = {**config, "device": gpu.device, "buffer_on_device": is_on_device}
            garage_lite.train("dqn", "CartPole-v1", steps=16, config=own, out=out, seed=1)
        runner = garage_lite.experiment.LocalRunner(console=False)
        runner.restore(out, device="cpu")
        runner.resume(n_epochs=4)
        assert runner.algo.buffer_on_device is is_on_device
        weights.append(runner.policy.get_param_values())
    np.testing.assert_array_equal(*weights)


class OwnSample(algos.DQN):
    def sample(self, n_minibatches):
        return self.buffer.sample((n_minibatches, 3))


class OwnBuffer(ReplayBuffer):
    def sample(self, size, **options):
        return super().sample(size, **options)


class Goals:
    def compute_reward(self, achieved, desired, info):
        return np.zeros(len(achieved))


GOALS = spaces.Dict(achieved_goal=VECTOR, desired_goal=VECTOR)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        pytest.param(lambda: {"backend": "tf"}, "needs the torch", marks=pytest.mark.tf),
        *(
            pytest.param(*case, marks=pytest.mark.torch)
            for case in [
                (lambda: {"observations": IMAGE}, "cannot hold images"),
                (lambda: {"observations": GOALS, "her": HER(Goals())}, "cannot go with her"),
                (lambda: {"name": OwnSample}, "cannot serve OwnSample"),
                (
                    lambda: {"replay_buffer": OwnBuffer(EnvSpec(VECTOR, spaces.Discrete(4)), 9)},
                    "would pass over OwnBuffer.sample",
                ),
            ]
        ),
    ],
)
def test_what_it_cannot_serve_is_refused(make, cause):
    with pytest.raises(ConfigError, match=f"buffer_on_device {cause}"):
        learner(buffer_on_device=True, **make())
    algo = learner(**make())
    with pytest.raises(ConfigError, match=f"buffer_on_device {cause}"):
        algo.buffer_on_device = True
    assert not algo.buffer_on_device


@pytest.mark.torch
def test_hindsight_that_is_assigned_to_the_buffer_itself_is_refused():
    algo = learner(observations=GOALS, buffer_on_device=True)
    algo.learn(*batches(algo.env_spec, 1))
    algo.buffer.her = HER(Goals())
    with pytest.raises(ConfigError, match="cannot go with her"):
        algo.sample(1)


@pytest.mark.torch
def test_a_buffer_that_does_not_fit_names_the_fix(monkeypatch):
    import torch

    def run_out(tensor):
        raise torch.OutOfMemoryError

    algo = learner(buffer_on_device=True)
    monkeypatch.setattr(algo.backend, "zeros_like", run_out)
    with pytest.raises(ConfigError, match="22 transitions does not fit on cpu"):
        algo.learn(*batches(algo.env_spec, 1))
