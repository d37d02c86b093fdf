import copy
import pickle

import numpy as np
import pytest

pytest.importorskip("pettingzoo")

from garage_lite.components import agent_spec
from garage_lite.core import ConfigError
from garage_lite.core.backend import backend_module
from garage_lite.envs import GymEnv
from garage_lite.experiment import evaluate, load_policy, save_policy
from garage_lite.np.policies import CategoricalGRUPolicy, CategoricalMLPPolicy
from garage_lite.np.teams import TeamPolicy
from tests.teams.helpers import Doors, Shifts, Signals

SEEN = {"early": np.float32([1]), "late": np.float32([1]), "whole": np.float32([2])}


def two_share_one(backend="np"):
    """For `Shifts`: "early" and "late" share a policy that sees their ids."""
    spec = GymEnv(Shifts).spec
    make = backend_module(backend, "policies").CategoricalMLPPolicy
    options = {"hidden_sizes": (4,), "output_w_init": "orthogonal"}
    shared = make(agent_spec(spec, "early", sees_agent_id=True), **options)
    members = {"early": shared, "late": shared, "whole": make(agent_spec(spec, "whole"), **options)}
    return backend_module(backend, "teams").TeamPolicy(spec, members)


def probabilities(policy):
    return policy.get_action(SEEN)[1]


def test_each_agent_gets_what_its_own_policy_gives(any_backend):
    team = two_share_one(any_backend.name)
    inputs = {
        "early": {"observation": SEEN["early"], "agent_id": [1, 0, 0]},
        "late": {"observation": SEEN["late"], "agent_id": [0, 1, 0]},
        "whole": SEEN["whole"],
    }
    actions, info = team.get_action(SEEN, deterministic=True)
    batch = team.observation_space.batch([{**SEEN, "agents_present": [1, 1, 1]}])
    for agent, own in inputs.items():
        action, told = team.members[agent].get_action(own, deterministic=True)
        assert actions[agent] == action
        np.testing.assert_allclose(info[f"{agent}/prob"], told["prob"], rtol=1e-5)
        differentiable = any_backend.numpy(team(batch).parts[agent].probs)
        np.testing.assert_allclose(differentiable[0], told["prob"], rtol=1e-5)
    assert not np.allclose(info["early/prob"], info["late/prob"])


def test_it_plays_a_pettingzoo_env_as_agents_come_and_go():
    env, team = Shifts(), two_share_one()
    observations, _ = env.reset()
    while env.agents:  # The env refuses the actions of anyone else.
        observations, *_ = env.step(team.get_action({a: observations[a] for a in env.agents})[0])
    assert env.time == 4


@pytest.mark.parametrize("mask_in", ["info", "observation"])
def test_it_obeys_masks_and_answers_with_the_envs_own_ids(mask_in):
    env = Doors(mask_in)
    spec = GymEnv(Doors(mask_in)).spec
    team = TeamPolicy(spec, dict.fromkeys([0, 1], CategoricalMLPPolicy(agent_spec(spec, 0))))
    for seed in range(20):
        observations, infos = env.reset(seed=seed)
        actions, _ = team.get_action(observations, infos=infos)
        assert env.masks[0][actions[0]] == env.masks[1][actions[1]] == 1
    if mask_in == "info":
        assert team.get_action(observations, infos={0: infos[0], 1: {}})[0].keys() == {0, 1}
        with pytest.raises(ValueError, match="infos=infos"):
            team.get_action(observations)


def test_copies_and_files_keep_the_weights_shared(any_backend, tmp_path):
    team = two_share_one(any_backend.name)
    save_policy(team, file := tmp_path / "team.safetensors")
    twins = [copy.deepcopy(team), pickle.loads(pickle.dumps(team)), team.to_backend("np")]
    for twin in (*twins, load_policy(file), load_policy(file, "np")):
        assert twin.members["early"] is twin.members["late"] is not team.members["late"]
        assert twin.named_variables().keys() == team.named_variables().keys()
        for key, expected in probabilities(team).items():
            np.testing.assert_allclose(probabilities(twin)[key], expected, rtol=1e-5)


def test_a_members_own_get_action_is_obeyed():
    class Echo(CategoricalMLPPolicy):
        def get_action(self, observation, deterministic=False):
            return observation % 3, {}

    spec = GymEnv(Signals).spec
    team = TeamPolicy(
        spec, {agent: Echo(agent_spec(spec, agent)) for agent in Signals.possible_agents}
    )
    assert evaluate(team, Signals, 10).tolist() == [1] * 10


def test_networks_that_do_not_fit_are_refused():
    spec = GymEnv(Signals).spec
    speaker, listener = (CategoricalMLPPolicy(agent_spec(spec, a)) for a in Signals.possible_agents)
    central = CategoricalMLPPolicy(agent_spec(spec, "listener", sees_whole_team=True))
    for other, message in [
        ({}, "a dict with a Policy for each of listener, speaker"),
        ({"listener": speaker}, r"agent_spec\(env_spec, 'listener'\)"),
        ({"listener": central}, "Only critics may see the whole team"),
        ({"listener": CategoricalGRUPolicy(listener.env_spec)}, "cannot be recurrent"),
    ]:
        with pytest.raises(ConfigError, match=message):
            TeamPolicy(spec, {"speaker": speaker, **other})
    team = TeamPolicy(spec, {"speaker": speaker, "listener": listener})
    with pytest.raises(ConfigError, match="Unknown agent 'speker'"):
        team.get_action({"speker": 0})
    with pytest.raises(ValueError, match="built for an env without masks"):
        team.get_action({"speaker": 0}, infos={"speaker": {"action_mask": [0, 1, 0, 0]}})
    with pytest.raises(ConfigError, match="The policy was built for"):
        evaluate(team, Shifts, 1)
    with pytest.raises(ConfigError, match="members cannot change"):
        team.members = {"speaker": speaker, "listener": listener.clone()}
