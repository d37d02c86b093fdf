import copy
import pickle

import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.agents import (
    AgentFactory,
    AgentState,
    DDPGAgent,
    DQNAgent,
    NetworkState,
    PPOAgent,
    RainbowAgent,
    RandomAgent,
    SACAgent,
    TD3Agent,
)
from garage_lite.core import ConfigError, NonFiniteError, StateError, StorageError
from garage_lite.envs import BitFlippingEnv, GymEnv
from garage_lite.replay_buffer import HER
from garage_lite.spaces import Box, Dict, Discrete, MultiBinary
from tests.agents.helpers import LEARNERS, play, tiny, weights


@pytest.fixture(params=LEARNERS)
def make(request, backend_name):
    return lambda **settings: tiny(request.param, backend_name, **settings)


def test_copies_go_on_exactly_and_compare_by_value(make, tmp_path):
    agent = make()
    play(agent, 21, seed=0)  # In the middle of an episode and of a batch.
    state, first_weights = agent.get_state(), weights(agent)
    kept = copy.deepcopy(state)
    state.save(tmp_path / "agent")
    copies = [copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))]
    copies += [AgentFactory.from_state(pickle.loads(pickle.dumps(state)))]
    restored = type(agent).from_state(AgentState.load(tmp_path / "agent"))
    assert all(twin == agent for twin in [*copies, restored])

    actions = play(agent, 20, seed=1)
    assert not np.array_equal(weights(agent), first_weights)
    assert state == kept != agent.get_state()
    assert all(twin != agent for twin in copies)
    np.testing.assert_array_equal(play(restored, 20, seed=1), actions)
    assert restored == agent


def test_an_agent_from_a_state_has_equal_hparams_and_an_equal_buffer(make):
    agent = make()
    play(agent, 5)
    twin = AgentFactory.from_state(agent.get_state())
    assert (twin.hparams, twin.buffer) == (agent.hparams, agent.buffer)
    assert len({agent.buffer, twin.buffer}) == 2
    play(agent, 1, seed=1)
    assert twin.buffer != agent.buffer
    play(twin, 1, seed=2)
    assert twin.buffer != agent.buffer != "buffer"


@pytest.mark.torch
def test_buffers_compare_by_settings_but_not_by_their_next_draws():
    env = GymEnv(BitFlippingEnv(n_bits=3))
    agent = DQNAgent(env.spec, backend="torch", her=HER(env), buffer_size=2000)
    twin = copy.deepcopy(agent)
    twin.seed(1)
    assert (twin.hparams, twin.buffer) == (agent.hparams, agent.buffer)
    twin.buffer.her = HER(env, ratio=0.5)
    assert twin.buffer != agent.buffer


def test_copies_seeded_alike_act_and_learn_alike(make):
    agent = make()
    twin, other = copy.deepcopy(agent), copy.deepcopy(agent)
    for _ in range(3):
        twin.act(np.zeros(3))
    for each, seed in ((agent, 5), (twin, 5), (other, 6)):
        each.seed(seed)
    np.testing.assert_array_equal(play(agent, 20), play(twin, 20))
    assert agent == twin
    assert not np.array_equal(play(other, 8), play(copy.deepcopy(twin), 8))


def test_a_part_set_to_none_starts_fresh(make):
    agent = make()
    play(agent, 21)
    state = agent.get_state()
    assert (state.buffer.batch_size, state.buffer.buffer_size) == (4, agent.buffer.buffer_size)
    assert "policy" in state.network.net

    network, state.network = state.network, None
    unlearned = AgentFactory.from_state(state)
    assert len(unlearned.buffer) == len(agent.buffer) > 0
    assert unlearned.env_steps == 0
    assert np.abs(weights(unlearned)).max() > 0
    assert not np.array_equal(weights(unlearned), weights(agent))

    state.network, state.buffer = network, None
    emptied = AgentFactory.from_state(state)
    assert len(emptied.buffer) == 0
    np.testing.assert_array_equal(weights(emptied), weights(agent))


@pytest.mark.both
@pytest.mark.parametrize("cls", LEARNERS)
def test_a_state_continues_on_the_other_back_end(cls):
    agent = tiny(cls, "torch")
    play(agent, 21)
    moved = AgentFactory.from_state(agent.get_state(), backend="tf")
    assert moved.policy.backend_name == moved.hparams["backend"] == "tf"
    assert moved == agent
    for each in (agent, moved):
        play(each, 16, seed=1)
    np.testing.assert_allclose(weights(moved), weights(agent), atol=1e-4)


def test_several_workers(make):
    agent, rng = make(num_workers=3), np.random.default_rng(0)
    before, observations = weights(agent), rng.normal(size=(3, 3))
    for t in range(8):
        actions, following = agent.act(observations), rng.normal(size=(3, 3))
        assert all(action in agent.env_spec.action_space for action in actions)
        agent.step(observations, actions, [1, 2, 3], following, [t == 3, False, False])
        observations = following
    assert agent.env_steps == 24
    assert not np.array_equal(weights(agent), before)
    with pytest.raises(ConfigError, match="num_workers=3"):
        agent.act(observations[0])


def test_what_an_agent_shows(backend_name):
    agent = DDPGAgent(
        3, 2, action_min=10, action_max=20, backend=backend_name, discount=0.5, seed=3
    )
    assert (agent.name, agent.hparams["discount"], agent.hparams["tau"]) == ("DDPG", 0.5, 0.005)
    assert agent.actor is agent.policy
    assert agent.critic.get_qval(np.zeros((1, 3)), [[15, 15]]).shape == (1, 1)
    assert agent == DDPGAgent(agent.env_spec, backend=backend_name, discount=0.5, seed=3)
    assert agent != DDPGAgent(agent.env_spec, backend=backend_name, discount=0.5, seed=4)
    assert agent.act(np.zeros(3)) in Box(10, 20, (2,))
    with pytest.raises(ConfigError, match="Did you mean 'discount'"):
        DDPGAgent(3, 2, backend=backend_name, discont=0.5)


def test_ppo_learns_from_the_sample_and_the_user_gets_it_clipped(backend_name):
    agent = tiny(PPOAgent, backend_name, init_std=100.0)
    action = agent.act(np.zeros(3))
    agent.step(np.zeros(3), action, 0.0, np.ones(3), False)
    agent.act(np.ones(3))
    agent.step(np.ones(3), [0.25, 0.5], 0.0, np.ones(3), False)  # The user overrules it.
    sampled, overruled = agent.buffer.take().actions[:, 0]
    assert np.abs(action).max() == 1 < np.abs(sampled).max()
    np.testing.assert_array_equal(np.clip(sampled, -1, 1), action)
    np.testing.assert_array_equal(overruled, [0.25, 0.5])


def test_time_limits_and_silent_resets_are_not_terminal(backend_name):
    transitions = [
        (0, 1, False, True),
        (2, 3, True, False),
        (4, 5, False, False),
        (9, 10, False, False),
    ]
    ppo, dqn = tiny(PPOAgent, backend_name, is_discrete=True), tiny(DQNAgent, backend_name)
    for agent in (ppo, dqn):
        for start, end, done, truncated in transitions:
            agent.step(np.full(3, start), 0, 1.0, np.full(3, end), done, truncated)
    steps = ppo.buffer.take()
    assert steps.terminals.ravel().tolist() == [False, True, False, False]
    assert steps.timeouts.ravel().tolist() == [True, False, True, False]
    assert steps.next_observations[:, 0, 0].tolist() == [1, 3, 5, 10]
    stored = dqn.buffer.transitions(discount=0.5, n_steps=2)
    assert stored.discounts.tolist() == [0.5, 0, 0.5, 0.5]
    assert stored.next_observations[:, 0].tolist() == [1, 3, 5, 10]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"reward": np.nan}, NonFiniteError, "reward of worker 0"),
        ({"next_obs": [0, np.inf, 0]}, NonFiniteError, "next_obs"),
        ({"obs": [0.0]}, ConfigError, r"Bad obs.*\(1,\).*\(3,\)"),
        ({"action": 7}, ConfigError, "7 is not in Discrete"),
        ({"reward": [1, 2]}, ConfigError, "reward has 2 values"),
        ({"truncated": {"lives": 3}}, ConfigError, "truncated must be"),
        ({"done": None}, ConfigError, "done must be"),
    ],
)
def test_a_bad_transition_is_refused_and_changes_nothing(backend_name, change, error, message):
    agent = tiny(DQNAgent, backend_name)
    before = agent.get_state()
    good = {"obs": np.zeros(3), "action": 0, "reward": 1, "next_obs": np.ones(3), "done": False}
    with pytest.raises(error, match=message):
        agent.step(**good | change)
    assert agent.get_state() == before


def test_a_recurrent_agent_forgets_with_the_episode(backend_name):
    agent = tiny(PPOAgent, backend_name, recurrent="gru", hidden_dim=4, sequence_length=4)
    observation = np.ones(3)
    first, second = (agent.act(observation, deterministic=True) for _ in range(2))
    agent.step(observation, second, 0.0, observation, True)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(agent.act(observation, deterministic=True), first)


@pytest.mark.parametrize("cls", [RandomAgent, DQNAgent, RainbowAgent, PPOAgent])
def test_masks_are_obeyed(cls, backend_name):
    spec = EnvSpec(Dict(action_mask=MultiBinary(4), x=Discrete(2)), Discrete(4, start=1))
    agent = cls(spec, backend=backend_name)
    assert {agent.act({"action_mask": [0, 1, 0, 1], "x": 0}) for _ in range(40)} == {2, 4}


def test_a_random_agent_repeats_from_its_state():
    agent = RandomAgent(3, 2, seed=0)
    twin = AgentFactory.from_state(agent.get_state())
    actions = play(agent, 5)
    assert len(np.unique(actions)) == 10
    assert twin != agent
    np.testing.assert_array_equal(play(twin, 5), actions)


@pytest.mark.parametrize("name", ["random", "RANDOM", "rAnDoM"])
def test_the_model_is_found_in_any_case(name):
    state = AgentState(model=name, state_space=3, action_space=2, config={})
    assert type(AgentFactory.from_state(state)) is RandomAgent


def test_an_unknown_or_another_model_is_refused():
    state = AgentState(model="A3C", state_space=3, action_space=2, config={})
    with pytest.raises(ValueError, match="DDPG, DQN, PPO, QRDQN, Rainbow, Random, SAC, TD3"):
        AgentFactory.from_state(state)
    with pytest.raises(StateError, match="A3C"):
        RandomAgent.from_state(state)


def test_a_file_with_code_needs_consent(tmp_path, backend_name):
    agent = tiny(SACAgent, backend_name, lr=lambda progress: 0.5)
    agent.get_state().save(tmp_path / "agent")
    with pytest.raises(StorageError, match="allow_pickle"):
        AgentState.load(tmp_path / "agent")
    assert AgentState.load(tmp_path / "agent", allow_pickle=True).config["lr"](0) == 0.5


def test_every_way_to_give_the_spaces():
    spec = RandomAgent(3, 2, action_min=[0, 1], action_max=5).env_spec
    assert spec.action_space == Box(np.array([0.0, 1.0]), np.array([5.0, 5.0]))
    assert RandomAgent(env_spec=spec).env_spec == spec
    assert RandomAgent(spec.observation_space, spec.action_space).env_spec == spec
    with pytest.raises(ConfigError, match="not both"):
        RandomAgent(spec, action_max=2)
    with pytest.raises(ConfigError, match="action_min"):
        RandomAgent(3, 2, action_min=2)


def test_an_epsilon_is_not_taken_for_deterministic():
    with pytest.raises(ConfigError, match="deterministic must be"):
        RandomAgent(3, 2).act(np.zeros(3), 0.1)


def test_one_worker_takes_the_rows_of_a_vector_env(backend_name):
    agent, rows = tiny(DDPGAgent, backend_name), np.ones((1, 3))
    actions = agent.act(rows)
    agent.step(rows, actions, np.ones(1), rows, np.zeros(1, bool), np.zeros(1, bool))
    assert (actions.shape, len(agent.buffer)) == ((1, 2), 1)


def test_tensors_are_taken(backend):
    agent = tiny(PPOAgent, backend.name)
    observation = backend.tensor(np.ones(3, np.float32))
    reward = next(iter(backend.variables(agent.policy).values()))
    reward = backend.sum(reward * 0) + 2  # On torch it needs a gradient.
    agent.step(observation, agent.act(observation), reward, observation, reward < 0)
    assert agent.buffer.take().rewards.tolist() == [[2]]


def test_networks_left_out_of_a_state_start_fresh(backend_name):
    agent = tiny(DDPGAgent, backend_name)
    state = agent.get_state()
    state.network = NetworkState({"policy": state.network.net["policy"]})
    restored = AgentFactory.from_state(state)
    np.testing.assert_array_equal(weights(restored), weights(agent))
    assert restored.critic.get_param_values().any()


def test_another_number_of_workers_needs_an_empty_buffer(backend_name):
    recurrent = {"recurrent": "gru", "hidden_dim": 4, "sequence_length": 4}
    agent = tiny(PPOAgent, backend_name, num_workers=2, **recurrent)
    agent.act(np.ones((2, 3)))
    state = agent.get_state()
    state.config["num_workers"] = 1
    with pytest.raises(StateError, match="num_workers=2"):
        AgentFactory.from_state(state)
    state.buffer = None
    single = AgentFactory.from_state(state)
    single.reset()
    assert single.act(np.ones(3)).shape == (2,)


def test_a_setting_changed_on_the_algorithm_is_kept(backend_name):
    agent = tiny(DQNAgent, backend_name)
    agent.algo.lr = 0.5
    assert agent.hparams["lr"] == 0.5
    assert copy.deepcopy(agent).algo.lr == AgentFactory.from_state(agent.get_state()).algo.lr == 0.5


def test_hindsight(backend_name):
    env = GymEnv(BitFlippingEnv())
    agent = tiny(DQNAgent, backend_name, (env.spec,), her=HER(env))
    assert agent.buffer.her.env is env
    assert copy.deepcopy(agent) == agent != tiny(DQNAgent, backend_name, (env.spec,))
    with pytest.raises(ConfigError, match=r"her=HER\(env\)"):
        DQNAgent(env.spec, backend=backend_name, her=True)


def test_a_subclass_with_its_own_name_and_state(backend_name):
    class Counting(DQNAgent):
        name = "Counting"
        state_fields = ("count",)

        def __init__(self, state_size, action_size, **options):
            super().__init__(state_size, action_size, **options)
            self.count = 0

    agent = tiny(Counting, backend_name)
    agent.count = 7
    for twin in (AgentFactory.from_state(agent.get_state()), copy.deepcopy(agent)):
        assert (type(twin), twin.count, twin.hparams["hidden_sizes"]) == (Counting, 7, (4,))
        assert twin == agent


def test_a_subclass_with_other_arguments_is_pointed_to_set_state():
    class Fixed(RandomAgent):
        def __init__(self):
            super().__init__(3, 2)

    agent, twin = Fixed(), Fixed()
    with pytest.raises(StateError, match="set_state"):
        Fixed.from_state(agent.get_state())
    twin.set_state(agent.get_state())
    assert twin == agent


def test_the_wrong_actions_are_refused(backend_name):
    with pytest.raises(ConfigError, match="needs Box actions"):
        TD3Agent(3, 2, is_discrete=True, backend=backend_name)


def test_a_lambda_as_a_setting_pickles(backend_name):
    agent = tiny(SACAgent, backend_name, lr=lambda progress: 0.5)
    assert pickle.loads(pickle.dumps(agent)).hparams["lr"](0) == 0.5


def test_a_fraction_is_no_discrete_action():
    with pytest.raises(ConfigError, match=r"1\.5 is not in"):
        RandomAgent(1, 3, is_discrete=True).step([0], 1.5, 0.0, [0], False)
