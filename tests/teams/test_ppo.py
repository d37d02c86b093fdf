import numpy as np
import pytest

pytest.importorskip("pettingzoo")

from garage_lite.algos import IPPO, MAPPO, PPO
from garage_lite.core import ConfigError, StepBatch, configurable, set_seed, tree
from garage_lite.envs import GymEnv, TeamEnv, normalize
from garage_lite.experiment import LocalRunner, evaluate
from tests.teams.helpers import Doors, Shifts, Signals, steps_of, tiny


@configurable
class Watched(IPPO):
    """Keeps the samples of each update, and learns nothing."""

    def update(self, samples):
        self.seen = [*getattr(self, "seen", []), samples]


def value_equals_observation(algo):
    for network in algo.baseline.networks:
        weights = np.zeros_like(network.get_param_values())
        weights[0] = 1
        network.set_param_values(weights)


@pytest.mark.torch
@pytest.mark.parametrize("share_weights", [False, True])
def test_advantages_by_hand_as_agents_join_and_leave(share_weights):
    options = {"hidden_sizes": (), "sees_agent_id": False, "discount": 0.5, "gae_lambda": 0.5}
    algo = tiny(Shifts, "torch", Watched, share_weights=share_weights, **options)
    value_equals_observation(algo)
    algo.learn(steps_of(Shifts, algo.policy, 4))

    # With V(t) = t + 1, δ = wage + V(t + 1) / 2 - V(t), and A = δ + A' / 4.
    early = {1: 1 + -1 / 4, 2: 1 - 2}  # It terminates, so its last observation has no value.
    late = {2: 9.5 + 9 / 4, 3: 9}  # It is cut off, so its last observation has one.
    whole = {1: 100 + 99.5 / 4 + 99 / 16 + 98.5 / 64, 2: 99.5 + 99 / 4 + 98.5 / 16}
    whole |= {3: 99 + 98.5 / 4, 4: 98.5}
    found = [
        sorted(zip(samples.observations[:, 0], samples.advantages, strict=True))
        for samples in algo.seen
    ]
    expected = [list(own.items()) for own in (early, late, whole)]
    if share_weights:
        expected = [sorted(pair for own in expected for pair in own)]
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@pytest.mark.torch
def test_a_central_critic_values_an_agent_that_is_cut_off_as_if_it_were_still_there():
    flags = []

    class Noting(MAPPO):
        def prepare(self, steps):
            flags.append(steps.next_baseline_inputs["whole_team"]["agents_present"][:, 0].tolist())
            return super().prepare(steps)

    algo = tiny(Shifts, "torch", Noting, share_weights=False, update_epochs=1)
    algo.learn(steps_of(Shifts, algo.policy, 4))
    _, late, whole = flags
    assert late[:3] == [[1, 1, 1], [0, 1, 1], [0, 1, 1]]
    assert whole == [[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 1]]


@pytest.mark.torch
def test_absent_steps_reach_no_update_and_no_statistics():
    algo = tiny(Shifts, "torch", Watched, share_weights=False, normalize_obs=True)
    algo.learn(steps_of(Shifts, algo.policy, 4 * 37))
    early = algo.seen[0].observations[:, 0]
    assert set(early) == {1, 2}
    assert 2 * 37 <= len(early) <= 1.25 * 2 * 37
    means = [float(policy.obs_mean[0]) for policy in algo.policy.networks]
    assert means == pytest.approx([1.5, 2.5, 2.5], abs=1e-3)


def test_agents_with_weights_of_their_own_learn_as_under_ppo(backend_name):
    """Their batches have the same shapes, which a compiled update must not mix up."""
    settings = {"minibatch_size": 20, "update_epochs": 4, "lr": 0.01, "normalize_rewards": True}
    team = tiny(Doors, backend_name, share_weights=False, entropy_weight=0.02, **settings)
    steps = steps_of(Doors, team.policy, 20, n_envs=2)
    singles = []
    for number, agent in enumerate(["0", "1"]):
        networks = (part.members[agent].clone() for part in (team.policy, team.baseline))
        ppo = PPO(team.policy.members[agent].env_spec, *networks, entropy_weight=0.02, **settings)
        own = steps.to_transitions()
        own |= {key: own[key][agent] for key in ("observations", "next_observations", "actions")}
        own["rewards"] = steps.env_infos["agent_rewards"][..., number]
        ppo.learn(StepBatch.from_transitions(**own))
        singles.append(ppo)
    team.learn(steps)
    for agent, ppo in zip(["0", "1"], singles, strict=True):
        for ours, theirs in ((team.policy, ppo.policy), (team.baseline, ppo.baseline)):
            weights = ours.members[agent].get_param_values()
            np.testing.assert_allclose(weights, theirs.get_param_values(), atol=1e-5)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("algo", "env", "read"),
    [
        (IPPO, Doors, {"0"}),
        (MAPPO, Doors, {"0", "team_state"}),
        (MAPPO, lambda: TeamEnv(Doors(), with_state=False), {"0", "1"}),
    ],
)
def test_what_a_critic_reads(algo, env, read):
    team = tiny(env, "torch", algo)
    seen = tree.index(steps_of(env, team.policy, 2).observations, np.s_[:, 0])
    before = team.baseline(seen)["0"]
    for key in seen.keys() - {"agents_present"}:
        changed = {**seen, key: tree.map_leaves(lambda x: 1 - x, seen[key])}
        assert bool((team.baseline(changed)["0"] != before).any()) == (key in read)


@pytest.mark.torch
def test_a_speaker_and_a_listener_agree_on_words():
    set_seed(1)
    team = tiny(Signals, "torch", MAPPO, hidden_sizes=(16,), lr=0.01, minibatch_size=256)
    runner = LocalRunner(console=False)
    runner.setup(team, Signals(), n_envs=8)
    runner.train(20, 512)
    # Without words the score is 1/3. It is 2/3 at a local optimum, where two goals share a word.
    assert evaluate(team.policy, Signals, 200).mean() > 0.55


@pytest.mark.torch
def test_a_subclass_of_ppo_serves_a_team():
    @configurable
    class Contrary(PPO):
        """It seeks low rewards, and logs a loss of its own."""

        def training_rewards(self, steps):
            return -super().training_rewards(steps)

        def prepare(self, steps):
            return super().prepare(steps).with_extras(doors=steps.actions)

        def loss(self, batch):
            entropy = self.backend.mean(self.policy(batch.policy_inputs).entropy())
            same = self.backend.mean(self.backend.to_float(batch.extras["doors"] == batch.actions))
            return super().loss(batch).plus(entropy, 0).with_defaults({"Same": same}, None)

    @configurable
    class ContraryTeam(Contrary, MAPPO):
        pass

    class HalfContrary(MAPPO, Contrary):
        pass

    with pytest.raises(ConfigError, match="List Contrary first"):
        HalfContrary()

    team = tiny(Doors, "torch", ContraryTeam, lr=0.01, discount=0.0, minibatch_size=200)
    for _ in range(6):
        team.learn(steps_of(Doors, team.policy, 200, n_envs=4))
    assert team.take_metrics()["Same"] == 1
    # The lower of two doors out of four is 2/3 on average, where a random one is 3/2.
    assert evaluate(team.policy, Doors, 40).mean() / 5 == pytest.approx(2 / 3, abs=0.15)


@pytest.mark.torch
def test_a_wrapper_that_changes_the_teams_reward_is_refused():
    env = normalize(GymEnv(Shifts()), scale_reward=0.1)
    team = tiny(Shifts, "torch")
    with pytest.raises(ConfigError, match="Wrap the PettingZoo env instead"):
        team.learn(steps_of(env, team.policy, 4))


@pytest.mark.torch
def test_parts_that_do_not_go_together_are_refused():
    shared, apart = (tiny(Doors, "torch", share_weights=flag) for flag in (True, False))
    spec = shared.env_spec
    with pytest.raises(ConfigError, match="agents that share a policy must share a critic"):
        IPPO(spec, shared.policy, apart.baseline)
    with pytest.raises(ConfigError, match="sees_whole_team=True"):
        MAPPO(spec, shared.policy, shared.baseline)
    with pytest.raises(ConfigError, match="ippo, mappo or maddpg"):
        PPO(spec, shared.policy, shared.baseline)
    with pytest.raises(ConfigError, match="an optimizer for each group"):
        shared.optimizer = shared.backend.optimizer(shared.policy)
    apart.optimizer = "sgd"
    assert [optimizer.kind for optimizer in apart.optimizer] == ["sgd", "sgd"]
