import copy
import pickle

import numpy as np
import pytest

from benchmarks.game_oracles import kuhn_returns
from garage_lite import EnvSpec
from garage_lite import agents as stepwise
from garage_lite.core import ConfigError, StorageError, tree
from garage_lite.experiment import save_policy
from garage_lite.multiagent import (
    DeterministicAgent,
    DQNGameAgent,
    ExpertIterationAgent,
    FrameStack,
    GameAgent,
    HumanAgent,
    MCTSAgent,
    MixtureAgent,
    NeuralNetAgent,
    PPOGameAgent,
    RandomGameAgent,
    TicTacToe,
    generate_task,
    load_agent,
    load_population_from_path,
    save_agent,
)
from garage_lite.np import policies, q_functions
from tests.multiagent.helpers import SMALL, Recorder, Relay, moves_of

LEARNERS = {"ppo": PPOGameAgent, "dqn": DQNGameAgent, "exit": ExpertIterationAgent}


@pytest.fixture
def task():
    return generate_task("TicTacToe-v0")


def bare_spec(task):
    return EnvSpec(task.env.observation_space, task.env.action_space)


def games_of(agent, task, count=6):
    return moves_of(task.run_episodes([agent, agent], count, count, seed=1))


def test_a_deterministic_agent_starts_its_list_anew_in_each_game_and_seat():
    task = generate_task("RockPaperScissors-v0", rounds=3)
    assert (
        games_of(DeterministicAgent(task, actions=[2, 0]), task, 2)
        == [[(2, 2), (0, 0), (2, 2)]] * 2
    )


def test_a_mixture_keeps_one_member_for_a_whole_game():
    task = generate_task("RockPaperScissors-v0", rounds=2)
    mixture = MixtureAgent(task, [DeterministicAgent(task, move) for move in range(3)], [3, 0, 1])
    moves = np.array(games_of(mixture, task, 300))
    assert (moves[:, 0] == moves[:, 1]).all()
    assert np.bincount(moves.ravel()) / moves.size == pytest.approx([0.75, 0, 0.25], abs=0.05)


def test_a_human_is_asked_again_after_a_bad_move(task, monkeypatch, capsys):
    answers = iter(["4", "zero", "0", " 2 ", "6"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(answers))
    assert task.run_episode([HumanAgent(task), Recorder()]).winner == 0
    assert "O 1 2\n3 X 5\n6 7 8\n'zero' is not a legal move.\n'0' is not" in capsys.readouterr().out


def test_a_subclass_of_a_built_in_agent_acts_by_its_own_act(task):
    class Centrist(RandomGameAgent):
        def act(self, observation, legal_actions):
            return 4 if 4 in legal_actions else super().act(observation, legal_actions)

    assert {moves[0] for moves in games_of(Centrist(task).freeze(), task)} == {4}
    with pytest.raises(NotImplementedError, match="needs the method act"):
        games_of(GameAgent(), task)


def greedy(spec):
    return policies.DiscreteQFArgmaxPolicy(spec, q_functions.DiscreteMLPQFunction(spec))


@pytest.mark.parametrize("build", [policies.CategoricalMLPPolicy, greedy])
@pytest.mark.parametrize("has_mask", [True, False])
def test_any_policy_plays_its_best_legal_move(task, build, has_mask):
    policy = build(task.spec if has_mask else bare_spec(task))
    for step in task.run_episode([NeuralNetAgent(task, policy, deterministic=True)] * 2):
        seen = step.observation[step.acting_agents[0]]
        mask = seen[0].ravel()
        _, info = policy.get_action(
            {"observation": seen, "action_mask": mask} if has_mask else seen
        )
        assert step.action == np.where(mask, info.get("values", info.get("prob")), -np.inf).argmax()


def test_a_policy_without_a_mask_keeps_its_odds_among_the_legal_moves(task):
    policy = policies.CategoricalMLPPolicy(bare_spec(task), hidden_sizes=(), output_w_init="zeros")
    policy.named_variables()["output_bias"][:3] = np.log([10, 1, 3])
    agent, seen = NeuralNetAgent(task, policy), task.env.observe(0)
    assert np.mean([agent.act(seen, [1, 2]) == 2 for _ in range(600)]) == pytest.approx(
        0.75, abs=0.05
    )


def test_a_policy_of_ones_own_takes_a_seat(task):
    class FirstEmptyCell:
        def get_action(self, observation):
            return observation[0].argmax(), {}

    assert games_of(FirstEmptyCell(), task, 2) == [[0, 1, 2, 3, 4, 5, 6]] * 2


def test_a_recurrent_policy_has_a_memory_for_each_seat_of_each_game():
    task = generate_task("Connect4-v0")
    policy = policies.CategoricalGRUPolicy(task.spec, output_w_init="orthogonal")
    agent = NeuralNetAgent(task, policy, deterministic=True)
    games = task.run_episodes([agent, RandomGameAgent(task)], 4, 3)
    for game, seat in [*((game, 0) for game in games), (task.run_episode([agent] * 2), 1)]:
        policy.reset()
        for move in game.transitions(seat):
            seen = {"observation": move.observation, "action_mask": move.observation[0, :, -1]}
            assert policy.get_action(seen, deterministic=True)[0] == move.action


@pytest.mark.parametrize("algo", LEARNERS)
def test_a_learner_changes_only_in_training_and_its_copies_do_not(task, algo, backend_name):
    agent = LEARNERS[algo](task, backend=backend_name, **SMALL[algo])
    start, games = agent.policy.get_param_values(), games_of(agent, task)
    frozen, twin = agent.freeze(), pickle.loads(pickle.dumps(agent))
    assert (agent.policy.get_param_values() == start).all()
    task.run_episodes([agent, agent], 12, 12, training=True, seed=2)
    assert (agent.policy.get_param_values() != start).any()
    assert (frozen.policy.backend_name, games_of(frozen, task)) == ("np", games)
    task.run_episodes([twin, twin], 12, 12, training=True, seed=2)
    assert (twin.policy.get_param_values() == agent.policy.get_param_values()).all()
    agent.restart()
    assert np.abs(agent.policy.get_param_values() - start).max() > 0.1


def test_dqn_stores_each_players_own_next_turn_and_bootstraps_after_a_time_limit(backend_name):
    task = generate_task(Relay, order=(0, 1, 0), is_cut_off=True)
    agent = stepwise.DQNAgent(task.spec, backend=backend_name, hidden_sizes=(4,), buffer_size=1000)
    task.run_episode([agent, agent], training=True)
    generate_task(Relay, order=(1,)).run_episode([agent, agent], training=True)
    stored = agent.buffer.transitions(discount=0.5)
    assert stored.next_observations["observation"].tolist() == [[0, 2], [0, 3], [1, 3], [1, 1]]
    assert stored.rewards.tolist() == [3, 3, 50, 10]
    assert stored.discounts.tolist() == [0.5, 0.5, 0.5, 0]


@pytest.mark.torch
def test_ppo_learns_only_from_games_of_its_present_policy(task):
    agent = PPOGameAgent(task, **SMALL["ppo"])
    games = task.run_episodes([agent, agent], 20, 20, training=True)
    assert sum(map(len, games)) // 64 == 2
    assert (agent.take_metrics()["GradientSteps"], len(agent.agent.buffer)) == (4, 0)


@pytest.mark.parametrize(("action", "best"), [(0, 1), (1, 1 / 3)])
def test_ppo_finds_the_best_response_in_kuhn_poker_from_both_seats(backend_name, action, best):
    task = generate_task("KuhnPoker-v0")
    settings = {"lr": 3e-3, "batch_size": 256, "minibatch_size": 128, "hidden_sizes": (32,)}
    agent = PPOGameAgent(task, backend=backend_name, **settings)
    opponent = DeterministicAgent(task, action)
    task.run_lineups([[agent, opponent], [opponent, agent]] * 3000, num_envs=64, learners=[agent])
    assert kuhn_returns(agent, action) == pytest.approx((best, best), abs=0.05)


@pytest.mark.torch
def test_dqn_learns_to_beat_random_play_and_explores_only_in_training(task):
    agent = DQNGameAgent(
        task, steps=4000, lr=2e-3, train_every=12, min_buffer_size=200, hidden_sizes=(64,)
    )
    seated = [agent, RandomGameAgent(task)]
    assert len({game[0].action for game in task.run_episodes(seated, 1200, 32, True)}) == 9
    games = task.run_episodes(seated, 200, 200)
    assert len({game[0].action for game in games}) == 1
    assert np.mean([game.scores[0] for game in games]) > 0.88  # Random play scores 0.65.


@pytest.mark.torch
def test_a_step_wise_agent_with_continuous_actions_learns_in_a_single_seat():
    task = generate_task("Pendulum-v1", max_episode_steps=10)
    agent = stepwise.DDPGAgent(task.spec, hidden_sizes=(4,), min_buffer_size=15, compile=False)
    task.run_episodes([agent], 3, 1, training=True)
    assert (agent.env_steps, agent.gradient_steps_taken) == (30, 16)


def test_expert_iteration_fits_the_visits_and_each_players_own_outcome(backend_name):
    task = generate_task(type("Lopsided", (TicTacToe,), {}))  # A subclass has no symmetries.
    settings = {"hidden_sizes": (32,), "budget": 12, "minibatch_size": 32, "lr": 5e-3}
    agent = ExpertIterationAgent(task, backend=backend_name, replay_ratio=1500, **settings)
    agent.search_value_weight = 0.25
    game = next(g for g in task.run_episodes([agent] * 2, 10, 10) if g.winner is not None)
    agent.learn_episodes([game.transitions(0), game.transitions(1)])
    for step in game:
        (seat,), seen = step.acting_agents, step.observation[step.acting_agents[0]]
        seen = {"observation": seen, "action_mask": seen[0].ravel()}
        shares = [step.info[seat]["visits"].get(action, 0) / 12 for action in range(9)]
        assert agent.policy.get_action(seen)[1]["prob"] == pytest.approx(shares, abs=0.06)
        value = agent.baseline.predict({"observations": [seen]})
        target = 0.75 * game.returns[seat] + 0.25 * step.info[seat]["value"]
        assert value == pytest.approx(target, abs=0.05)


@pytest.mark.torch
def test_expert_iteration_also_stores_the_mirror_image_of_every_frame():
    task = generate_task("Connect4-v0", wrappers=[FrameStack(2)])
    agent = ExpertIterationAgent(task, **SMALL["exit"])
    n_moves = len(task.run_episode([agent, agent], training=True))
    stored = agent.buffer.transitions()
    for rows, axis in [(stored.actions, 1), (stored.observations["observation"], 3)]:
        assert (rows[n_moves:] == np.flip(rows[:n_moves], axis)).all()
    assert (stored.actions <= stored.observations["action_mask"]).all()


def test_frozen_agents_open_from_their_files_without_running_code(task, tmp_path):
    policy = policies.CategoricalMLPPolicy(task.spec, output_w_init="orthogonal")
    agents = [
        RandomGameAgent(task, name="Chance"),
        MCTSAgent(task, budget=5, policy=policy),
        MixtureAgent(task, [NeuralNetAgent(task, policy), RandomGameAgent(task)], [2, 1]),
    ]
    for number, agent in zip((1, 2, 10), agents, strict=True):
        save_agent(agent, tmp_path / f"player{number}.safetensors")
    save_policy(policy, tmp_path / "player11.safetensors")
    loaded = load_population_from_path(tmp_path)
    assert [agent.name for agent in loaded] == ["Chance", "MCTSAgent", "MixtureAgent", "player11"]
    for found, expected in zip(loaded, [*agents, policy], strict=True):
        assert games_of(found, task) == games_of(expected, task)


def test_an_agent_with_code_of_its_own_keeps_its_attributes_and_needs_trust(task, tmp_path):
    agent, file = Recorder("Mine"), tmp_path / "mine.safetensors"
    task.run_episode([agent, agent], training=True)
    for stored in (MixtureAgent(task, [agent]), agent):
        save_agent(stored, file)
        with pytest.raises(StorageError, match="allow_pickle=True"):
            load_agent(file)
    assert tree.equal(vars(load_agent(file, allow_pickle=True)), vars(copy.deepcopy(agent)))
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(StorageError, match="damaged"):
        load_agent(file)
    with pytest.raises(StorageError, match="no agents in"):
        load_population_from_path(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda task: DeterministicAgent(3), "takes a task from generate_task first"),
        (lambda task: DeterministicAgent(task), "either an action"),
        (lambda task: NeuralNetAgent(task), "and then a policy"),
        (lambda task: MixtureAgent(task, [Recorder()], [0]), "not all 0"),
        (lambda task: ExpertIterationAgent(task, policy=greedy(task.spec)), "both a policy and"),
        (lambda task: games_of(greedy(task.spec), generate_task("Connect4-v0")), "was built for"),
    ],
)
def test_bad_input_is_named(task, call, message):
    with pytest.raises(ConfigError, match=message):
        call(task)


@pytest.mark.torch
def test_a_saved_mixture_with_a_learner_in_it_opens_and_plays_alike(tmp_path):
    task = generate_task("TicTacToe-v0")
    mixture = MixtureAgent(
        task, [PPOGameAgent(task, **SMALL["ppo"]), RandomGameAgent(task)], [3, 1]
    )
    save_agent(mixture, tmp_path / "mixture.safetensors")
    opened = load_agent(tmp_path / "mixture.safetensors")
    found, expected = (task.run_episodes([agent] * 2, 8, seed=1) for agent in (opened, mixture))
    assert moves_of(found) == moves_of(expected)
