import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from garage_lite import EnvSpec, spaces
from garage_lite.core import ConfigError, StepBatch, StepType, tree
from garage_lite.core.backend import backend_module
from garage_lite.np.dynamics import MLPDynamicsEnsemble
from garage_lite.np.policies import GaussianMLPPolicy
from garage_lite.sampler import ImaginedSampler

SPEC = EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Box(10, 20, (1,)))
POLICY = GaussianMLPPolicy(SPEC, init_std=20.0)


def model_of(changes, spec=SPEC, **functions):
    """Member i adds `changes[i]`. It has seen one episode: 0, 100, 200, with rewards -7 and 1."""
    functions.setdefault("reward_fn", lambda b, before, actions, after: actions[:, 0])
    functions.setdefault("terminal_fn", lambda b, before, actions, after: after[:, 0] < -1e9)
    model = MLPDynamicsEnsemble(spec, num_models=len(changes), hidden_sizes=(), **functions)
    model.set_param_values([*np.zeros(2 * len(changes)), *changes])
    states = np.float32([0, 100, 200]).reshape(3, 1, 1)
    episode = StepBatch.from_transitions(
        observations=states[:2],
        actions=np.full((2, 1, 1), 15.0),
        next_observations=states[1:],
        rewards=np.array([[-7.0], [1.0]]),
        terminals=np.zeros((2, 1), bool),
        timeouts=np.zeros((2, 1), bool),
        timesteps=np.array([[0], [1]]),
    )
    model.add(episode)
    return model


def rollouts(model, n_rows, n_envs=60, **options):
    sampler = ImaginedSampler(model, n_envs=n_envs, **{"horizon": n_rows, **options})
    return sampler.obtain_steps(POLICY, n_rows * n_envs)


def test_each_row_and_step_gets_a_member_at_random():
    steps = rollouts(model_of([1, 2, 3]), 50, n_envs=4)
    changes = (steps.next_observations - steps.observations)[..., 0]
    for column in changes.T:
        assert set(column) == {1, 2, 3}
    assert (np.ptp(changes, axis=1) > 0).all()
    assert_allclose([(changes == i).mean() for i in (1, 2, 3)], 1 / 3, atol=0.05)


def test_members_can_be_fixed():
    steps = rollouts(model_of([1, 2, 3]), 2, n_envs=4, fixed_members=True)
    assert (steps.next_observations - steps.observations)[..., 0].tolist() == [[1, 2, 3, 1]] * 2


@pytest.mark.parametrize("is_subclass", [False, True], ids=["all_at_once", "in_turn"])
def test_member_k_alone_steps_batch_k_with_row_k_of_the_weights(backend, is_subclass):
    cls = backend_module(backend.name, "policies").GaussianMLPPolicy
    cls = type("Own", (cls,), {}) if is_subclass else cls
    policy = cls(SPEC, hidden_sizes=(), init_std=1e-3, learn_std=False)
    policy.set_param_values([0, 15])
    sampler = ImaginedSampler(model_of([1, 2, 3]), n_envs=12, horizon=5)
    for param_values, actions in [([[0, 11], [0, 12], [0, 13]], [11, 12, 13]), (None, [15] * 3)]:
        batches = sampler.obtain_member_episodes(policy, param_values)
        for batch, change, action in zip(batches, [1, 2, 3], actions, strict=True):
            assert batch.lengths.tolist() == [5] * 4
            assert_array_equal(batch.next_observations - batch.observations, change)
            assert_allclose(batch.rewards, action, atol=0.01)
    assert policy.get_param_values().tolist() == [0, 15]
    steps = sampler.obtain_steps(policy, 120)
    assert np.ptp(steps.next_observations - steps.observations, axis=0).all()  # At random again.


def test_a_members_rollout_ends_at_its_first_terminal_state():
    model = model_of([1, 2, 9], terminal_fn=lambda b, before, actions, after: after[:, 0] > 5)
    sampler = ImaginedSampler(model, n_envs=6, horizon=4, first_share=1)
    sampler.obtain_steps(POLICY, 6)  # These rollouts are abandoned.
    slow, fast, instant = sampler.obtain_member_episodes(POLICY)
    first, mid, terminal = StepType.FIRST, StepType.MID, StepType.TERMINAL
    assert slow.step_types.tolist() == [first, mid, mid, StepType.TIMEOUT] * 2
    assert fast.step_types.tolist() == [first, mid, terminal] * 2
    assert fast.observations.ravel().tolist() == [0, 2, 4] * 2
    assert (instant.lengths.tolist(), instant.last_observations.tolist()) == ([1, 1], [[9], [9]])


def test_rollouts_and_weights_must_fit_the_members():
    model = model_of([1, 2, 3])
    with pytest.raises(ConfigError, match="multiple of the model's 3 members"):
        ImaginedSampler(model, n_envs=4).obtain_member_episodes(POLICY)
    with pytest.raises(ConfigError, match="for each member"):
        ImaginedSampler(model, n_envs=3).obtain_member_episodes(POLICY, [POLICY.get_param_values()])


@pytest.mark.parametrize(("first_share", "mean"), [(0, 50), (0.5, 25), (1, 0)])
def test_rollouts_start_from_real_states_and_are_cut_off(first_share, mean):
    steps = rollouts(model_of([1]), 6, n_envs=300, horizon=3, first_share=first_share)
    assert set(steps.observations[[0, 3]].ravel()) <= {0, 100}
    assert steps.observations[[0, 3]].mean() == pytest.approx(mean, rel=0.2)
    assert steps.timeouts.all(1).tolist() == [False, False, True] * 2
    assert not steps.terminals.any()


def test_rewards_see_actions_as_the_env_would():
    steps = rollouts(model_of([1]), 3)
    assert steps.actions.min() < 10 < 20 < steps.actions.max()
    assert_allclose(steps.rewards, steps.actions[..., 0].clip(10, 20))


def test_a_terminal_state_ends_the_episode():
    model = model_of([1], terminal_fn=lambda b, before, actions, after: after[:, 0] >= 2)
    episodes = ImaginedSampler(model, n_envs=2, first_share=1).obtain_episodes(POLICY, 4)
    assert set(episodes.lengths) == {2}
    assert episodes.terminals.sum() == len(episodes.lengths)


@pytest.mark.parametrize("bound", [np.inf, 300])
@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30, -1e4])
def test_a_diverging_step_goes_nowhere_and_earns_the_worst_reward(fault, bound):
    model = model_of([1, fault], EnvSpec(spaces.Box(-bound, bound, (1,)), SPEC.action_space))
    sampler = ImaginedSampler(model, n_envs=2, fixed_members=True)
    steps = sampler.obtain_steps(POLICY, 6)
    assert not steps.ends.any()
    assert (steps.next_observations - steps.observations)[..., 0].tolist() == [[1, 0]] * 3
    assert steps.rewards[:, 1].tolist() == [-7] * 3
    assert sampler.n_diverged == 3


def test_predictions_stay_within_the_bounds():
    model = model_of([250], EnvSpec(spaces.Box(0, 300, (1,)), SPEC.action_space))
    assert rollouts(model, 3).next_observations.max() == 300


def test_a_reward_that_is_not_finite_becomes_the_worst_one():
    model = model_of([1], reward_fn=lambda b, before, actions, after: b.log(before[:, 0] - 0.5))
    assert rollouts(model, 2, first_share=1).rewards.max() == -7


def test_a_restored_sampler_goes_on_alike():
    model = model_of([1, 2])
    sampler, twin = (ImaginedSampler(model, n_envs=3, horizon=3) for _ in range(2))
    sampler.obtain_steps(POLICY, 6)
    twin.set_state(sampler.get_state())
    assert_array_equal(*(each.obtain_steps(POLICY, 12).observations for each in (sampler, twin)))


def test_it_needs_a_model_with_data():
    with pytest.raises(ConfigError, match="dynamics model first, not a str"):
        ImaginedSampler("Pendulum-v1")
    with pytest.raises(ConfigError, match="fit the model first"):
        ImaginedSampler(MLPDynamicsEnsemble(SPEC)).obtain_steps(POLICY, 1)


@pytest.mark.parametrize(
    "action_space", [spaces.Box(-1, 1, (2,)), spaces.MultiDiscrete([2, 3], start=[1, 0])]
)
def test_a_compiled_rollout_equals_one_on_numpy(backend_name, action_space):
    spec = EnvSpec(spaces.Dict(a=spaces.Box(-9, 9, (2, 1)), b=SPEC.observation_space), action_space)
    options = {"num_models": 3, "hidden_sizes": (8,), "gaussian": True, "max_epochs": 1}
    model = backend_module(backend_name, "dynamics").MLPDynamicsEnsemble(spec, **options)
    action_space.seed(0)
    before, after = np.random.default_rng(0).normal(size=(2, 30, 3))
    model.fit(before, [action_space.sample() for _ in before], after, rewards=after[:, 0])
    name = "GaussianMLPPolicy" if isinstance(action_space, spaces.Box) else "CategoricalMLPPolicy"
    policy = getattr(backend_module(backend_name, "policies"), name)(spec)
    compiled, plain = (
        ImaginedSampler(model, n_envs=5, horizon=3, seed=1).obtain_steps(each, 40)
        for each in (policy, policy.to_backend("np"))
    )
    for field in ("next_observations", "rewards", "ends"):
        pair = (getattr(batch, field) for batch in (compiled, plain))
        tree.map_leaves(lambda *both: assert_allclose(*both, atol=1e-4), *pair)


def test_a_models_own_step_is_obeyed():
    class Halving(MLPDynamicsEnsemble):
        def step(self, observations, actions, members, rng):
            return observations / 2, members + 0.0, members < 0

    model = Halving(SPEC, num_models=2)
    model.add([[8.0]], [[15.0]], [[4.0]])
    steps = rollouts(model, 3, n_envs=2, fixed_members=True)
    assert steps.observations[:, 0, 0].tolist() == [8, 4, 2]
    assert steps.rewards[0].tolist() == [0, 1]


def test_it_has_no_envs_to_reach():
    with pytest.raises(ConfigError, match="steps no envs"):
        ImaginedSampler(model_of([1])).get_attr("length")


def test_an_older_state_goes_on_from_its_observations():
    model = model_of([1])
    sampler, restored = (ImaginedSampler(model, n_envs=4, seed=seed) for seed in (0, 1))
    reached = sampler.obtain_steps(POLICY, 8).next_observations[-1]
    state = sampler.get_state()
    group = state["workers"][0]["group"]
    group["observations"], group["rng"] = group.pop("states"), group.pop("start_rng")
    del group["step_rng"]
    restored.set_state(state)
    assert_array_equal(restored.obtain_steps(POLICY, 4).observations[0], reached)
