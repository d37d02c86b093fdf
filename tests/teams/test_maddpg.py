import numpy as np
import pytest

pytest.importorskip("pettingzoo")

import garage_lite
from garage_lite import spaces
from garage_lite.algos import DDPG, MADDPG, Loss
from garage_lite.components import agent_spec, critic_spec
from garage_lite.core import ConfigError, StepBatch, get_backend, set_seed, tree
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import LocalRunner
from garage_lite.functional import huber_loss
from garage_lite.recipes import make_algorithm
from garage_lite.replay_buffer import ReplayBuffer, Transitions
from garage_lite.sampler import EpsilonGreedy, Exploration, LocalSampler
from garage_lite.testing import NoiseEnv, NoiseTeam
from tests.teams.helpers import Doors, Shifts, Signals, steps_of

VECTOR, LOPSIDED = spaces.Box(-1, 1, (3,)), spaces.Box([10.0, -4.0], [20.0, 4.0])
SMALL = {"hidden_sizes": (8,), "min_buffer_size": 8, "minibatch_size": 8, "buffer_size": 2000}
SMALL |= {"train_every": 8, "gradient_steps": 1, "normalize_obs": False, "lr": 1e-2}


def small(env, backend="torch", algo=MADDPG, **config):
    return make_algorithm(algo, GymEnv(env).spec, backend=backend, config=SMALL | config)


def noise_team(actions=LOPSIDED, observations=VECTOR, **options):
    return NoiseTeam(NoiseEnv(observations, actions), **options)


def trained(algo, env, n_steps=48, **options):
    runner = LocalRunner(console=False)
    runner.setup(algo, GymEnv(env), **options)
    with runner:
        runner.train(1, n_steps)
    return algo.policy.get_param_values()


def whole_batch(algo, steps, weights=None):
    """Tensors of one minibatch that has the steps of one env, in their order."""
    rows = steps.observations, steps.actions, np.float32(steps.rewards)
    rows += np.float32(algo.discount * ~steps.terminals), steps.next_observations
    transitions = Transitions(*rows, weights, extras={"env_infos": dict(steps.env_infos)})
    prepared = algo.prepare(tree.map_leaves(lambda leaf: leaf.swapaxes(0, 1), transitions))
    return algo.backend.tensors(tree.index(prepared, 0))


def set_weights(teams, values):
    for network in (network for team in teams for network in team.networks):
        network.set_param_values(np.float32(values))


def on_shifts(backend, algo=MADDPG, **config):
    """Linear networks. Every policy takes action 1, and every critic adds up what it is shown."""
    plain = {"hidden_sizes": (), "sees_agent_id": False, "discount": 0.5, "lr": 0.0}
    algo = small(Shifts, backend, algo, **plain | config)
    set_weights([algo.policy, algo.target_policy], [0, 0, -20, 20])
    own_observation, present, all_observations = [1], [0.1, 0.2, 0.4], [0, 0, 0]
    own_action, all_actions = [0, 8], [0, 16, 0, 32, 0, 64]
    weights = [*own_observation, *present, *all_observations, *own_action, *all_actions, 0]
    set_weights([*algo.critics, *algo.target_critics], weights)
    return algo, steps_of(Shifts, algo.policy, 4)


# By agent and step. "early" is there at steps 0 and 1, "late" at 1 and 2, and "whole" throughout.
VALUES = np.array(
    [
        [1 + 0.5 + 8 + 64, 2 + 0.7 + 8 + 96, 0, 0],
        [0, 2 + 0.7 + 8 + 80, 3 + 0.6 + 8 + 64, 0],
        [1 + 0.5 + 8 + 16, 2 + 0.7 + 8 + 48, 3 + 0.6 + 8 + 32, 4 + 0.4 + 8],
    ]
)
# "early" terminates. "late" and "whole" are cut off, and are valued as if they went on.
NEXT_VALUES = np.array(
    [
        [2 + 0.7 + 8 + 96, 0, 0, 0],
        [0, 3 + 0.6 + 8 + 64, 4 + 0.6 + 8 + 64, 0],
        [2 + 0.7 + 8 + 48, 3 + 0.6 + 8 + 32, 4 + 0.4 + 8, 5 + 0.4 + 8],
    ]
)
PRESENT = VALUES > 0
TARGETS = 2 * np.array([[1], [10], [100]]) * PRESENT + 0.5 * NEXT_VALUES


@pytest.mark.parametrize(
    ("backend_name", "share_weights"),
    [
        pytest.param("torch", False, marks=pytest.mark.torch),
        pytest.param("torch", True, marks=pytest.mark.torch),
        pytest.param("tf", True, marks=pytest.mark.tf),
    ],
)
def test_targets_and_losses_by_hand_as_agents_join_and_leave(backend_name, share_weights):
    seen = []

    class Noting(MADDPG):
        def value_loss(self, values, targets, batch):
            seen.append(self.backend.arrays((values, targets)))
            return super().value_loss(values, targets, batch)

    algo, steps = on_shifts(backend_name, Noting, share_weights=share_weights, reward_scale=2)
    weights = np.float32([[1], [2], [3], [4]])
    batch, n_groups = whole_batch(algo, steps, weights), 1 if share_weights else 3
    critic, policy = algo.critic_step(batch), algo.policy_step(batch)

    np.testing.assert_allclose(np.concatenate(seen, 1), [VALUES.ravel(), TARGETS.ravel()], 1e-6)
    by_agent = algo.backend.arrays(algo.qf(batch.observations, batch.actions))
    np.testing.assert_allclose([by_agent[a][:, 0] for a in sorted(by_agent)], VALUES, 1e-6)
    errors = TARGETS - VALUES
    assert float(critic.value) == pytest.approx(n_groups * np.mean(errors**2 * weights.T), 1e-5)
    priorities = np.abs(errors).sum(0) / PRESENT.sum(0)
    np.testing.assert_allclose(algo.backend.numpy(critic.td_errors), priorities, 1e-5)
    penalty = 1e-3 * 20**2 * PRESENT.mean()
    assert float(policy.value) == pytest.approx(n_groups * (penalty - VALUES.mean()), 1e-5)


@pytest.mark.torch
def test_a_loss_that_was_written_for_ddpg_serves_and_absent_agents_add_nothing_to_it():
    class Huber(DDPG):
        def value_loss(self, values, targets, batch):
            loss = huber_loss(self.backend, predictions=values, targets=targets)
            return Loss(loss).logged_as("Huber")

    class HuberTeam(Huber, MADDPG):
        pass

    algo, steps = on_shifts("torch", HuberTeam, reward_scale=2, min_target=30.0)
    errors = np.abs(np.maximum(TARGETS, 30) - VALUES)[PRESENT]
    found = algo.critic_step(whole_batch(algo, steps)).metrics["Huber"]
    assert float(found) == pytest.approx((errors - 0.5).sum() / 12, 1e-5)


@pytest.mark.torch
def test_a_target_takes_the_target_policies_actions_and_the_least_of_the_target_critics():
    algo, steps = on_shifts("torch", n_critics=2)
    set_weights([algo.target_policy], [0, 0, 20, -20])
    set_weights(algo.target_critics[1:], [0] * 15 + [3])
    next_values = np.array([[2.7, 0, 0, 0], [0, 3, 3, 0], [2.7, 3, 3, 3]])
    targets = np.array([[1], [10], [100]]) * PRESENT + 0.5 * next_values
    loss = algo.critic_step(whole_batch(algo, steps)).value
    assert float(loss) == pytest.approx(2 * np.mean((targets - VALUES) ** 2), 1e-5)


@pytest.mark.torch
def test_a_policy_follows_the_gumbel_softmax_gradient_of_its_own_action_alone():
    options = {"optimizer": "sgd", "lr": 1.0, "gumbel_temperature": 2.0, "logit_penalty": 0.0}
    algo, steps = on_shifts("torch", share_weights=False, **options)
    set_weights([algo.policy], [0, 0, 0, 0])
    batch = whole_batch(algo, steps)
    algo.policy_step(batch)
    for agent, present in zip(algo.policy.team.agents, PRESENT, strict=True):
        noise = batch.noise[agent][:, 1].numpy()
        chance = 1 / (1 + np.exp((noise[:, 0] - noise[:, 1]) / 2))
        # Its own critic gives it 8 for action 1. The others' give 16 or more, which must not count.
        slope = np.mean(8 * chance * (1 - chance) / 2 * present)
        biases = algo.policy.members[agent].get_param_values()[2:]
        np.testing.assert_allclose(biases, [-slope, slope], 1e-5)


class Alone(NoiseTeam):
    possible_agents = ("first",)

    def __init__(self):
        self.env, self.agents = NoiseEnv(VECTOR, LOPSIDED), []
        self._envs, self._has_state = {"first": self.env}, False

    def reset(self, seed=None, options=None):
        self.agents = ["first"]
        return tuple({"first": part} for part in self.env.reset(seed=seed))

    def step(self, actions):
        result = self.env.step(actions["first"])
        self.agents = [] if any(result[2:4]) else self.agents
        return tuple({"first": part} for part in result)


@pytest.mark.torch
@pytest.mark.parametrize("has_ddpgs_hooks", [False, True])
def test_a_team_of_one_learns_what_ddpg_learns(has_ddpgs_hooks):
    from garage_lite.torch.q_functions import ContinuousMLPQFunction
    from garage_lite.torch.teams import TeamPolicy, TeamQFunction

    class Narrow(ContinuousMLPQFunction):
        def features(self, observations, actions):
            hidden = tree.map_leaves(lambda leaf: 0 * leaf, observations["whole_team"])
            return super().features({**observations, "whole_team": hidden}, actions)

    class Plain(MADDPG):
        targets, policy_loss = DDPG.targets, DDPG.policy_loss

    spec, single = GymEnv(Alone).spec, small(NoiseEnv(VECTOR, LOPSIDED), algo=DDPG)
    qf = Narrow(critic_spec(spec, "first"), hidden_sizes=(8,))
    # Its inputs: the observation, the whole team, the action, and the place for the team's.
    kernel, rest = np.split(single.qf.get_param_values(), [5 * 8])
    qf.set_param_values(np.concatenate([kernel[:24], np.zeros(32), kernel[24:], [0] * 16, rest]))
    parts = TeamPolicy(spec, {"first": single.policy.clone()}), TeamQFunction(spec, {"first": qf})
    settings = {"min_buffer_size": 8, "minibatch_size": 8, "train_every": 4, "tau": 0.1}

    def buffer(spec):
        set_seed(1)
        return ReplayBuffer(spec, 100, prioritized=True)

    cls = Plain if has_ddpgs_hooks else MADDPG
    team = cls(spec, *parts, replay_buffer=buffer(spec), **settings)
    parts = single.env_spec, single.policy, single.qf
    single, before = DDPG(*parts, replay_buffer=buffer(parts[0]), **settings), parts[1].clone()
    steps = steps_of(Alone, team.policy, 60)
    assert steps.terminals.any()
    assert steps.timeouts.any()
    team.learn(steps)
    names = "rewards", "terminals", "timeouts", "timesteps"
    own = {name: getattr(steps, name) for name in names}
    own |= {n: getattr(steps, n)["first"] for n in ("observations", "next_observations", "actions")}
    single.learn(StepBatch.from_transitions(**own))

    learned = single.policy.get_param_values()
    assert np.abs(learned - before.get_param_values()).max() > 5e-3
    np.testing.assert_allclose(team.policy.get_param_values(), learned, atol=1e-5)
    assert team.take_metrics() == pytest.approx(single.take_metrics(), 1e-4)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("actions", "mask", "row"),
    [
        (spaces.Discrete(3, start=1), [0, 1, 0], [0, 1, 0]),
        (spaces.MultiDiscrete([2, 3], start=[5, -1]), [0, 1, 1, 0, 0], [0, 1, 1, 0, 0]),
        (spaces.MultiBinary(2), [0, 1, 1, 0], [1, 0]),
    ],
)
def test_masks_hold_in_the_warm_up_in_targets_and_in_the_policys_loss(actions, mask, row):
    fixed = spaces.Box(np.int8(mask), np.int8(mask), dtype=np.int8)
    env = noise_team(actions, spaces.Dict(observation=VECTOR, action_mask=fixed))
    algo, shown = small(env, compile=False, sees_agent_id=False), []
    for critic in (algo.qf, algo.target_critics[0]):
        network = critic.members["first"]
        network.register_forward_hook(lambda _, inputs, __: shown.append(inputs[1].detach()))
    trained(algo, env)
    assert len(shown) > 12
    batch = whole_batch(algo, steps_of(env, algo.policy, 8))
    assert abs(float(algo.policy_step(batch).value)) < 10  # An illegal logit, -1e9, has no penalty.
    for rows in shown:  # The agents' own actions, and "late"'s as "first" sees them.
        assert rows[:, : len(row)].tolist() == [row] * 16
        assert all(r in (row, [0] * len(row)) for r in rows[:8, 2 * len(row) : -4].tolist())


@pytest.mark.torch
@pytest.mark.parametrize("noise", ["gaussian", EpsilonGreedy(0.5)])
def test_exploration_obeys_masks_that_come_in_infos(noise):
    trained(small(Doors, noise=noise), Doors)


@pytest.mark.torch
def test_noise_disturbs_the_agents_with_box_actions_each_by_itself():
    algo = small(noise_team(), noise="ou", noise_std=0.01, min_buffer_size=0)
    with LocalSampler(noise_team(), n_envs=4, seed=0) as sampler:
        steps = sampler.obtain_steps(algo.policy, 400, exploration=algo.exploration(0.0))
    plain = algo.policy.get_actions(tree.merge_leading(steps.observations), deterministic=True)[0]
    first, late = (
        (steps.actions[agent] - plain[agent].reshape(100, 4, 2)) / [0.05, 0.04]
        for agent in ("first", "late")
    )
    spreads = [first[steps.timesteps == step].std() for step in (0, 3)]
    assert spreads == pytest.approx([1, np.linalg.norm(0.85 ** np.arange(4))], rel=0.2)
    assert abs(np.corrcoef(first.ravel(), late.ravel())[0, 1]) < 0.15


@pytest.mark.torch
def test_an_exploration_that_ignores_an_agents_mask_is_refused():
    class FirstDoor(Exploration):
        def __call__(self, actions, space, rng, **context):
            return 0 * actions

    with pytest.raises(ConfigError, match=r"FirstDoor chose the action 0.*rules out"):
        trained(small(Doors, noise=FirstDoor()), Doors)


class Gears(Signals):
    """One step. Both see a goal. One must shift to it, and the other must suit the gear taken."""

    possible_agents = ("gear", "pedal")
    LEVELS = (12.0, 18.0, 15.0)

    def observation_space(self, agent):
        return spaces.Discrete(3)

    def action_space(self, agent):
        return spaces.Discrete(3) if agent == "gear" else spaces.Box(10.0, 20.0, (1,))

    def reset(self, seed=None, options=None):
        infos = super().reset(seed)[1]
        return dict.fromkeys(self.agents, self.goal), infos

    def step(self, actions):
        miss = float(actions["pedal"][0]) - self.LEVELS[actions["gear"]]
        reward, self.agents = 2.0 * (actions["gear"] == self.goal) - (miss / 5) ** 2, []
        return tuple(dict.fromkeys(actions, part) for part in (self.goal, reward, True, False, {}))


@pytest.mark.torch
def test_a_discrete_and_a_continuous_agent_learn_to_fit_each_other():
    options = {"hidden_sizes": (32,), "min_buffer_size": 200, "minibatch_size": 64, "lr": 0.02}
    options["hidden_nonlinearity"] = "relu"
    algo = small(Gears, **options, policy_lr=3e-3, noise_std=0.4, gradient_steps=4)
    trained(algo, Gears, 1000, n_envs=8)
    for goal, level in enumerate(Gears.LEVELS):
        actions, _ = algo.policy.get_action({"gear": goal, "pedal": goal}, deterministic=True)
        assert actions["gear"] == goal
        assert actions["pedal"][0] == pytest.approx(level, abs=1.2)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("setting", "has_effect"),
    [
        ({"buffer_on_device": True}, False),
        ({"value_dropout": 0.5}, True),
        ({"max_grad_norm": 1e-9}, True),
    ],
)
def test_inherited_settings_work(setting, has_effect):
    def weights(**config):
        set_seed(1)
        return trained(small(noise_team(), **config), noise_team(), 32)

    assert np.allclose(weights(**setting), weights(), atol=1e-6) != has_effect


@pytest.mark.torch
@pytest.mark.parametrize(
    ("env", "setting", "message"),
    [
        (Shifts, {"n_steps": 2}, "needs n_steps=1"),
        (Shifts, {"dataset": "some/data-v0"}, "own reward"),
        (Shifts, {"noise": "ou"}, "for Box actions"),
        (Shifts, {"noise_std": 0.3}, "for Box actions"),
        (noise_team(has_mask=False), {"logit_penalty": 0.0}, "for discrete actions"),
    ],
)
def test_a_setting_that_cannot_act_is_refused_when_passed_or_assigned(env, setting, message):
    with pytest.raises(ConfigError, match=message):
        small(env, **setting)
    with pytest.raises(ConfigError, match=message):
        setattr(small(env), *next(iter(setting.items())))


@pytest.mark.torch
def test_spaces_and_networks_that_do_not_fit_are_refused():
    teams, policies = backend_module("torch", "teams"), backend_module("torch", "policies")
    with pytest.raises(ConfigError, match="HER needs a goal env"):
        small(noise_team(), her=True)
    with pytest.raises(ConfigError, match=r"first has Box.*Use mappo"):
        small(noise_team(spaces.Box(-np.inf, np.inf, (1,))))
    algo = small(noise_team(), sees_agent_id=False)
    spec, own = algo.env_spec, agent_spec(algo.env_spec, "first")
    local = backend_module("torch", "q_functions").ContinuousMLPQFunction(own)
    with pytest.raises(ConfigError, match=r"critic_spec\(env_spec, 'first'\)"):
        teams.TeamQFunction(spec, {**algo.qf.members, "first": local})
    gaussian = dict.fromkeys(("first", "late"), policies.GaussianMLPPolicy(own))
    with pytest.raises(ConfigError, match="first needs a deterministic policy"):
        MADDPG(spec, teams.TeamPolicy(spec, {**algo.policy.members, **gaussian}), algo.qf)
    with pytest.raises(ConfigError, match="must share a critic"):
        MADDPG(spec, algo.policy, small(noise_team(), share_weights=False).qf)


@pytest.mark.torch
def test_the_config_of_a_mixed_team_repeats_its_run(tmp_path):
    def run(out, config):
        options = {"seed": 1, "backend": "torch", "out": tmp_path / out, "console": False}
        return garage_lite.train("maddpg", noise_team, config=config, **options)

    config = SMALL | {"steps": 32, "batch_size": 32, "n_envs": 1, "eval_episodes": 0}
    first = run("first", config)
    policies = first.policy.members
    assert [policies[a].output_nonlinearity for a in ("first", "other")] == ["tanh", None]
    names = "output_nonlinearity", "hidden_nonlinearity"
    again = run("again", config | {name: first.context.config[name] for name in names})
    np.testing.assert_array_equal(again.policy.get_param_values(), first.policy.get_param_values())
    started = run("started", config | {"init_from": tmp_path / "first", "lr": 0.0}).algo
    for network, source in [
        (started.policy, first.policy),
        (started.qf, first.algo.qf),
    ]:
        np.testing.assert_allclose(network.get_param_values(), source.get_param_values(), atol=1e-6)


@pytest.mark.tf
def test_tensorflow_differentiates_the_many_inputs_of_a_central_critic():
    b = get_backend("tf")

    def slope(x):
        return b.gradients(lambda: b.sum(b.concat([k * x for k in range(20)])), [x])[0]

    assert b.numpy(b.compile(slope, optimize=False)(np.ones((1, 1)))).item() == sum(range(20))
