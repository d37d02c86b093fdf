"""Every algorithm and agent learns on a GPU what it learns on the CPU, and goes on from a file."""

import importlib
import pickle

import numpy as np
import pytest

from garage_lite.agents import Agent, AgentState
from garage_lite.algos import BC
from garage_lite.core import ConfigError, set_seed
from garage_lite.envs import GymEnv
from garage_lite.experiment import ExperimentContext, LocalRunner
from garage_lite.multiagent import (
    ExpertIterationAgent,
    NeuralNetAgent,
    PPOGameAgent,
    SelfPlay,
    generate_task,
    load_agent,
    save_agent,
)
from garage_lite.recipes import ALGORITHMS, make_algorithm
from garage_lite.spaces import Box, Dict, Discrete, Image, MultiBinary, MultiDiscrete
from garage_lite.testing import NoiseEnv
from garage_lite.testing.recordings import record_at_random
from tests.agents.helpers import LEARNERS, play, tiny
from tests.algos.test_contract import contract_for
from tests.devices.helpers import (
    CHOICE,
    VECTOR,
    assert_close,
    devices_of,
    redo_last_epoch,
    set_up,
    train,
    weights,
)

LOPSIDED = Box([10.0, -100.0], [20.0, 100.0])


def check_run(gpu, folder, make, **options):
    """`make` takes a spec and a device."""
    of_env = {key: options[key] for key in ("spaces", "name", "dataset") if key in options}
    first = weights(set_up(lambda spec: make(spec, "cpu"), **of_env).algo)
    on_cpu = train(lambda spec: make(spec, "cpu"), **options).algo
    on_gpu = train(
        lambda spec: make(spec, gpu.device), folder, deterministic_kernels=True, **options
    ).algo
    assert not np.array_equal(weights(on_gpu), first)
    assert_close(gpu, weights(on_gpu), weights(on_cpu))
    resumed = redo_last_epoch(folder)
    assert devices_of(on_gpu.policy, resumed.policy) == {gpu.device}
    np.testing.assert_array_equal(weights(resumed), weights(on_gpu))


@pytest.mark.parametrize("case", [*ALGORITHMS, "ppo-gru", "ddpg-ou"])
def test_an_algorithm_learns_as_on_the_cpu_and_resumes_exactly(gpu, tmp_path, case):
    def make(spec, device):
        return contract_for(case, device=device).make_algorithm(spec, "torch")

    contract = contract_for(case)
    spaces = VECTOR, CHOICE if Discrete in contract.action_spaces else LOPSIDED
    options = {"spaces": spaces, "name": case, "batch_size": contract.batch_size}
    if contract.offline:
        options["dataset"] = record_at_random(GymEnv(NoiseEnv(*spaces)), tmp_path / "data", 3).name
    check_run(gpu, tmp_path / "run", make, **options)


def test_a_buffer_on_the_device(gpu, tmp_path):
    def make(spec, device):
        contract = contract_for("dqn", device=device, buffer_on_device=device != "cpu")
        return contract.make_algorithm(spec, "torch")

    check_run(gpu, tmp_path / "run", make, spaces=(VECTOR, CHOICE), batch_size=32)


def test_cloning_leaves_a_numpy_expert_on_the_cpu(gpu, tmp_path):
    def make(spec, device):
        cls = importlib.import_module("garage_lite.torch.policies").CategoricalMLPPolicy
        expert = cls(spec, hidden_sizes=(4,), output_w_init="orthogonal").to_backend("np")
        return BC(spec, cls(spec, hidden_sizes=(4,), device=device), expert, update_epochs=1)

    check_run(gpu, tmp_path / "run", make, spaces=(VECTOR, CHOICE))
    train(lambda spec: make(spec, "cpu"), tmp_path / "on-cpu")
    assert devices_of(redo_last_epoch(tmp_path / "on-cpu", device=gpu.device).policy) == {
        gpu.device
    }


def test_pictures_and_nested_spaces(gpu, tmp_path):
    def make(spec, device):
        small = {"hidden_sizes": (4,), "update_epochs": 1, "minibatch_size": 16}
        return make_algorithm("ppo", spec, backend="torch", config={**small, "device": device})

    observations = Dict(picture=Image((36, 36, 1)), category=Discrete(3, start=1), vector=VECTOR)
    actions = Dict(a=MultiBinary(2), b=MultiDiscrete([2, 3]), c=LOPSIDED)
    check_run(gpu, tmp_path / "run", make, spaces=(observations, actions))


@pytest.mark.parametrize("cls", LEARNERS)
def test_an_agent_learns_as_on_the_cpu_and_goes_on_from_its_file(gpu, tmp_path, cls):
    on_cpu, on_gpu = (tiny(cls, "torch", seed=1, device=each) for each in ("cpu", gpu.device))
    for agent in (on_cpu, on_gpu):
        play(agent, 12)
    on_gpu.get_state().save(tmp_path / "agent")
    twins = [
        Agent.from_state(AgentState.load(tmp_path / "agent")),
        Agent.from_state(on_cpu.get_state(), device=gpu.device),
    ]
    for agent in (on_cpu, on_gpu, *twins):
        play(agent, 4, seed=1)
    for agent in (on_gpu, *twins):
        assert devices_of(agent.policy, agent.critic) == {gpu.device}
        assert_close(gpu, weights(agent), weights(on_cpu))


def test_an_agents_file_and_pickle_open_without_a_gpu(gpu, tmp_path):
    agent = tiny(LEARNERS[-1], "torch", device=gpu.device)
    play(agent, 8)
    agent.get_state().save(tmp_path / "agent")
    pickled = pickle.dumps(agent)

    def go_on():
        twins = [Agent.from_state(AgentState.load(tmp_path / "agent")), pickle.loads(pickled)]
        for twin in twins:
            play(twin, 4, seed=1)
        return [(twin.policy.device, weights(twin)) for twin in twins]

    play(agent, 4, seed=1)
    for device, learned in gpu.on_cpu_machine(go_on):
        assert device == "cpu"
        assert_close(gpu, learned, weights(agent))


PLAYERS = {
    "ppo": (PPOGameAgent, {"batch_size": 8, "update_epochs": 1}),
    "exit": (ExpertIterationAgent, {"budget": 2, "replay_ratio": 1.0}),
}


@pytest.mark.parametrize("name", PLAYERS)
def test_self_play_moves_between_devices(gpu, tmp_path, name):
    (cls, settings), task = PLAYERS[name], generate_task("TicTacToe-v0")
    set_seed(1)
    settings = {"hidden_sizes": (4,), "minibatch_size": 8, **settings}
    agent = cls(task, backend="torch", device=gpu.device, **settings)
    runner = LocalRunner(ExperimentContext(tmp_path / "run", snapshot_mode="all"), console=False)
    runner.setup(SelfPlay(task, agent), task, n_envs=2)
    runner.train(2, 16)
    assert agent.has_updated()

    def go_on():
        player = redo_last_epoch(tmp_path / "run").agent
        return player.policy.device, weights(player)

    device, learned = gpu.on_cpu_machine(go_on)
    assert device == "cpu"
    assert_close(gpu, learned, weights(agent))
    opened = load_agent(tmp_path / "run", backend="torch", device=gpu.device)
    assert devices_of(opened.policy) == {gpu.device}
    np.testing.assert_array_equal(weights(opened), weights(agent))
    with pytest.raises(ConfigError, match="pass backend"):
        load_agent(tmp_path / "run", device=gpu.device)


def test_a_player_with_a_users_network_opens_without_a_gpu(gpu, users, tmp_path):
    task = generate_task("TicTacToe-v0")
    policy = users.CategoricalMLPPolicy(task.spec, network=users.Board(), device=gpu.device)
    save_agent(NeuralNetAgent(task, policy), tmp_path / "player")

    def play_once():
        player = load_agent(tmp_path / "player", allow_pickle=True)
        return devices_of(player.policy), len(task.run_episode([player, player]))

    found, n_moves = gpu.on_cpu_machine(play_once)
    assert found == {"cpu"}
    assert n_moves >= 5
