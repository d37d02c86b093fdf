import csv

import gymnasium
import numpy as np
import pytest

from garage_lite import EpisodeBatch, load_policy, resume
from garage_lite.agents import (
    DDPGAgent,
    DQNAgent,
    EnvRunner,
    EpisodeRunner,
    GymTask,
    MultiSyncEnvRunner,
    PPOAgent,
    RandomAgent,
    Trajectory,
)
from garage_lite.core import ConfigError, EnvError, set_seed
from garage_lite.envs import GymEnv, VecMonitor, VecStepInfo, make_vec_env
from garage_lite.np.policies import CategoricalMLPPolicy
from garage_lite.recipes.scoring import score_run
from garage_lite.spaces import Discrete
from tests.agents.helpers import tiny, weights
from tests.envs.test_vector import Counting


def random_agent(env_id, **options):
    return RandomAgent(GymEnv(env_id).spec, seed=0, **options)


def test_a_task_knows_its_sizes():
    sizes = [
        (t.state_size, t.action_size, t.is_discrete)
        for t in map(GymTask, ["CartPole-v1", "Pendulum-v1"])
    ]
    assert sizes == [(4, 2, True), (3, 1, False)]


def test_two_tasks_cut_off_after_one_step_give_two_scores():
    tasks, agent = (
        [GymTask("CartPole-v1") for _ in range(2)],
        random_agent("CartPole-v1", num_workers=2),
    )
    assert MultiSyncEnvRunner(tasks, agent, max_iterations=1).run(max_episodes=1) == [1.0, 1.0]


def test_it_stops_at_the_goal_or_after_the_episodes(capsys):
    runner = EnvRunner(GymTask("CartPole-v1"), random_agent("CartPole-v1"), 5, window=3)
    assert runner.run(reward_goal=6, max_episodes=7) == [5.0] * 7
    assert runner.run(reward_goal=5, max_episodes=7) == [5.0] * 3
    assert "Reached the goal" in capsys.readouterr().out


def test_any_object_with_act_and_step_sees_true_transitions():
    class Recorder:
        def __init__(self):
            self.seen = []

        def act(self, obs):
            return 0

        def step(self, *transition):
            self.seen.append(transition)

    agent = Recorder()
    EnvRunner("CartPole-v1", agent, 2).run(max_episodes=2)
    observations, _, _, following, done, truncated = zip(*agent.seen, strict=True)
    assert (done, truncated) == ((False,) * 4, (False, True) * 2)
    np.testing.assert_array_equal(following[0], observations[1])
    assert following[1][1] < -0.3 < observations[2][1]  # Pushed left twice, and then reset.


@pytest.mark.parametrize("cls", [PPOAgent, DQNAgent])
def test_a_folder_holds_checkpoints_that_go_on_exactly(tmp_path, backend_name, cls):
    def run(folder, max_episodes, seed=1, **options):
        set_seed(seed)
        agent = tiny(cls, backend_name, (4, 2), is_discrete=True)
        runner = EnvRunner(GymTask("CartPole-v1"), agent, folder=tmp_path / folder)
        return runner.run(max_episodes=max_episodes, **options), agent

    scores, whole = run("whole", 4)
    run("split", 2)
    resumed_scores, resumed = run("split", 4, seed=2)
    assert resumed_scores == scores
    assert resumed == whole
    rows = list(csv.DictReader((tmp_path / "split/progress.csv").read_text().splitlines()))
    assert [float(row["AverageReturn"]) for row in rows] == scores
    assert float(rows[-1]["GradientSteps"]) > 0
    np.testing.assert_array_equal(
        load_policy(tmp_path / "split").get_param_values(), weights(whole)
    )

    assert len(run("split", 1, force_new=True)[0]) == 1
    assert len((tmp_path / "split_old/progress.csv").read_text().splitlines()) == 5


def test_an_agent_made_from_sizes_trains_and_is_scored_despite_other_bounds(tmp_path, backend_name):
    task = GymTask("Pendulum-v1")
    agent = tiny(DDPGAgent, backend_name, (task.state_size, task.action_size))
    with pytest.warns(UserWarning, match="action_min"):
        runner = EnvRunner(task, agent, 5, folder=tmp_path)
    assert len(runner.run(max_episodes=2)) == len(score_run(tmp_path, 2)) == 2
    assert resume(tmp_path, steps=15).algo.agent.env_steps == 15


class Corridor(gymnasium.Env):
    """Never ends. Its observations and actions are counted from 1."""

    observation_space, action_space = Discrete(3, start=1), Discrete(2, start=1)

    def __init__(self):
        self.actions, self.is_closed = [], False

    def reset(self, *, seed=None, options=None):
        return 2, {}

    def step(self, action):
        self.actions.append(action)
        return 2, 1.0, False, False, {}

    def close(self):
        self.is_closed = True


def test_an_agent_made_from_sizes_fits_spaces_that_are_not_flat(backend_name):
    task = GymTask(Corridor())
    agent = tiny(DQNAgent, backend_name, (task.state_size, task.action_size))
    EnvRunner(task, agent, 8).run(max_episodes=1)
    assert set(task.actions) == {1, 2}
    assert agent.buffer.transitions(discount=1).observations.tolist() == [[0, 1, 0]] * 8
    with pytest.raises(ConfigError, match="env's spec"):
        EpisodeRunner()(agent, task, 1)


def test_a_repeated_task_is_copied_and_none_is_closed():
    task = Corridor()
    runner = MultiSyncEnvRunner([task, task], RandomAgent(GymEnv(task).spec, num_workers=2), 9)
    assert runner.run(max_episodes=2, max_iterations=3) == [3, 3]
    assert (len(task.actions), task.is_closed) == (3, False)


def test_every_task_is_cut_off_whatever_the_first_ones_limit():
    tasks = [GymTask(Corridor(), max_episode_length=2), GymTask(Corridor())]
    runner = MultiSyncEnvRunner(tasks, RandomAgent(tasks[0].spec, num_workers=2), 3)
    assert runner.run(max_episodes=2) == [2, 3]


def test_an_agent_that_does_not_fit_is_refused():
    with pytest.raises(ConfigError, match="is_discrete=True"):
        EnvRunner(GymTask("CartPole-v1"), RandomAgent(4, 2))
    with pytest.raises(ConfigError, match="num_workers=2"):
        MultiSyncEnvRunner(["CartPole-v1"] * 2, random_agent("CartPole-v1"))


def test_a_trajectory_step_by_step():
    reused = np.zeros(2)
    trajectory = Trajectory(reused)
    for t in (1, 2):
        assert not trajectory.completed
        assert not trajectory.numpy_dones.any()
        reused += 1
        trajectory.add(t, t / 2, reused, time_limit=t == 2)
    assert (len(trajectory), trajectory.reach_time_limit, trajectory.reach_terminal) == (
        2,
        True,
        False,
    )
    assert trajectory.numpy_observations.tolist() == [[0, 0], [1, 1], [2, 2]]
    assert trajectory.numpy_actions.tolist() == [1, 2]
    assert trajectory.numpy_rewards.tolist() == [0.5, 1]
    assert trajectory.numpy_dones.tolist() == [False, True]
    assert trajectory.numpy_masks.tolist() == [1, 0]
    with pytest.raises(EnvError, match="completed"):
        trajectory.add(0, 0.0, reused)


def test_trajectories_become_an_episode_batch_and_come_back():
    env = GymEnv("CartPole-v1", max_episode_length=20)
    originals = EpisodeRunner()(random_agent("CartPole-v1"), env, 150)
    assert {(t.reach_terminal, t.reach_time_limit) for t in originals} == {
        (True, False),
        (False, True),
        (False, False),
    }
    batch = EpisodeBatch.concatenate(*(t.to_episode_batch(env.spec) for t in originals))
    assert batch.lengths.tolist() == [len(t) for t in originals]
    for copy, original in zip(Trajectory.from_episode_batch(batch), originals, strict=True):
        for name in [
            "numpy_observations",
            "numpy_actions",
            "numpy_rewards",
            "reach_terminal",
            "completed",
        ]:
            np.testing.assert_array_equal(getattr(copy, name), getattr(original, name))


@pytest.mark.parametrize(
    ("env_id", "ending"), [("Pendulum-v1", "reach_time_limit"), ("CartPole-v1", "reach_terminal")]
)
def test_how_random_play_ends(env_id, ending):
    *finished, last = EpisodeRunner()(random_agent(env_id), gymnasium.make(env_id), 401)
    assert len(finished) >= 2
    assert all(getattr(trajectory, ending) for trajectory in finished)
    assert sum(map(len, [*finished, last])) == 401


def transitions(trajectories):
    return sorted(
        (*t.observations[i], t.actions[i], *t.observations[i + 1], t.numpy_dones[i])
        for t in trajectories
        for i in range(len(t))
    )


@pytest.mark.parametrize("n_envs", [1, 3])
def test_two_calls_equal_one_of_twice_the_length(n_envs):
    def collect(lengths, reset_on_call=False):
        env = VecStepInfo(VecMonitor(make_vec_env("CartPole-v1", n_envs, seed=4)))
        agent, runner = (
            random_agent("CartPole-v1", num_workers=n_envs),
            EpisodeRunner(reset_on_call),
        )
        return transitions([t for length in lengths for t in runner(agent, env, length)])

    assert len(collect([60])) == 60 * n_envs
    assert collect([30, 30]) == collect([60]) != collect([30, 30], reset_on_call=True)


def test_learning_agents_and_policies_can_be_run(backend_name):
    env = GymEnv("CartPole-v1")
    agent = PPOAgent(env.spec, backend=backend_name)
    for player in (agent, CategoricalMLPPolicy(env.spec)):
        assert sum(map(len, EpisodeRunner()(player, env, 40))) == 40
    assert agent.env_steps == 0


@pytest.mark.parametrize("is_vector", [False, True])
def test_a_trajectory_has_the_step_infos_of_its_steps(is_vector):
    env = VecStepInfo(VecMonitor(make_vec_env(Counting, 1))) if is_vector else GymEnv(Counting)
    agent, runner = RandomAgent(GymEnv(Counting).spec), EpisodeRunner(reset_on_call=False)
    whole, begun = runner(agent, env, 4)
    assert [(i.first, i.mid, i.terminal, i["time"]) for i in whole.step_infos] == [
        (1, 0, 0, 1),
        (0, 1, 0, 2),
        (0, 0, 1, 3),
    ]
    assert whole.step_infos[-1]["last_observation"] == [1003]
    (continued,) = runner(agent, env, 1)
    assert (begun.step_infos[0].first, continued.step_infos[0].mid) == (True, True)
