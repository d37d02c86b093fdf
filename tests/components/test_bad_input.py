"""What components say to arguments and inputs that they cannot work with."""

import numpy as np
import pytest

from garage_lite import EnvSpec
from garage_lite.components import agent_spec
from garage_lite.core import ConfigError, NonFiniteError
from garage_lite.envs import GymEnv
from garage_lite.np.baselines import GaussianGRUBaseline, GaussianMLPBaseline
from garage_lite.np.dynamics import MLPDynamicsModel
from garage_lite.np.modules import CNN, MLP
from garage_lite.np.policies import FixedPolicy, GaussianGRUPolicy, GaussianMLPPolicy
from garage_lite.np.q_functions import ContinuousMLPQFunction, DiscreteMLPQFunction
from garage_lite.np.task_embeddings import ContextEncoder, FixedLatentPolicy
from garage_lite.np.teams import TeamPolicy
from garage_lite.spaces import Box, Dict, Discrete
from garage_lite.testing import NoiseEnv, NoiseTeam

VECTOR = Box(-1, 1, (2,))
SPEC, DISCRETE = EnvSpec(VECTOR, VECTOR), EnvSpec(VECTOR, Discrete(2))
ROWS = np.zeros((3, 2), np.float32)
TEAM = GymEnv(NoiseTeam(NoiseEnv(VECTOR, VECTOR), has_mask=False)).spec


def team_policy(**replaced):
    agents = NoiseTeam.possible_agents
    members = {agent: GaussianMLPPolicy(agent_spec(TEAM, agent)) for agent in agents}
    return TeamPolicy(TEAM, members | replaced)


REFUSED = {
    "fit_method 'lbgfs'.*lbfgs": lambda: GaussianMLPBaseline(SPEC, fit_method="lbgfs"),
    "cannot go with recurrent or trunk": lambda: GaussianGRUBaseline(SPEC, fit_method="lbfgs"),
    "trunk cannot have sees_previous_action": lambda: GaussianMLPBaseline(
        SPEC, trunk=GaussianGRUPolicy(SPEC, sees_previous_action=True)
    ),
    "network replaces its MLP: drop hidden_sizes": lambda: ContextEncoder(
        SPEC, 1, network=MLP(5, 2), hidden_sizes=(4,)
    ),
    "is one model.*MLPDynamicsEnsemble": lambda: MLPDynamicsModel(SPEC, num_models=2),
    "member must be from 0 to 0, not 1": lambda: MLPDynamicsModel(SPEC).predict(
        ROWS, ROWS, member=1
    ),
    "3 observations, but 2 actions": lambda: MLPDynamicsModel(SPEC).predict(ROWS, ROWS[:2]),
    "observations, actions and next observations": lambda: MLPDynamicsModel(SPEC).add(ROWS, ROWS),
    "hidden_nonlinearity .* must take and give .* it gave a .*list": lambda: GaussianMLPPolicy(
        SPEC, hidden_nonlinearity=lambda x: x.tolist()
    ),
    r"two or three axes, not \(8,\)": lambda: CNN((8,)),
    "have a 'latent' already": lambda: FixedLatentPolicy.spec_for(
        EnvSpec(Dict(latent=VECTOR), VECTOR), 1
    ),
    r"takes GymEnv\(env\).spec, not a Box": lambda: FixedLatentPolicy.spec_for(VECTOR, 1),
    "std_hidden_sizes needs a learned adaptive_std": lambda: GaussianMLPPolicy(
        SPEC, std_hidden_sizes=(4,)
    ),
    "separate_streams needs dueling": lambda: DiscreteMLPQFunction(DISCRETE, separate_streams=True),
    "action_layer is 2, but the output layer is number 1": lambda: ContinuousMLPQFunction(
        SPEC, hidden_sizes=(4,), action_layer=2
    ),
    "agent_infos must be .* numbers of one shape": lambda: FixedPolicy(
        DISCRETE, [0, 1], agent_infos=[{"a": [1]}, {"a": [1, 2]}]
    ),
    "late needs a Policy, not GaussianMLPBaseline": lambda: team_policy(
        late=GaussianMLPBaseline(SPEC)
    ),
    "policy of late was built for the actions": lambda: team_policy(
        late=GaussianMLPPolicy(EnvSpec(VECTOR, Box(-2, 2, (2,))))
    ),
    "need the same clip_actions": lambda: team_policy(
        late=GaussianMLPPolicy(SPEC, clip_actions=False)
    ),
}
WRONG_INPUTS = {
    r"images of shape \(40, 40, 1\), not \(3, 2\)": lambda: CNN((40, 40, 1))(ROWS),
    r"as \(batch, ...\) or \(batch, time, ...\)": lambda: GaussianGRUPolicy(SPEC)(ROWS[None, None]),
    "a dict of observations by agent, not array": lambda: team_policy().get_action(ROWS[0]),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_wrong_arguments_are_refused(cause):
    with pytest.raises(ConfigError, match=cause):
        REFUSED[cause]()


@pytest.mark.parametrize("cause", WRONG_INPUTS)
def test_inputs_of_another_layout_are_refused(cause):
    with pytest.raises(ValueError, match=cause):
        WRONG_INPUTS[cause]()


def test_a_policy_without_a_distribution_says_so():
    policy = FixedPolicy(DISCRETE, [0])
    with pytest.raises(ConfigError, match="FixedPolicy has no distribution"):
        policy.distribution(policy.backend)


@pytest.mark.torch
def test_a_scripted_policy_exists_only_in_numpy():
    with pytest.raises(ConfigError, match="torch back end has no FixedPolicy"):
        FixedPolicy(DISCRETE, [0]).to_backend("torch")


@pytest.mark.torch
def test_parts_on_two_back_ends_are_named():
    trunk = GaussianMLPPolicy(SPEC).to_backend("torch")
    with pytest.raises(ConfigError, match="baseline uses np on cpu and trunk uses torch on cpu"):
        GaussianMLPBaseline(SPEC, trunk=trunk)


@pytest.mark.torch
def test_a_model_whose_errors_overflow_has_diverged():
    model = MLPDynamicsModel(SPEC, hidden_sizes=(4,)).to_backend("torch")
    model.add(*np.random.default_rng(0).uniform(-1, 1, (3, 20, 2)))
    model.set_param_values(np.full_like(model.get_param_values(), 1e30))
    with pytest.raises(NonFiniteError, match="MLPDynamicsModel diverged"):
        model.fit()


@pytest.mark.torch
def test_an_initializer_must_fill_the_tensor_or_return_one():
    from garage_lite.torch import policies

    with pytest.raises(ConfigError, match=r"initialiser .*neither filled the tensor nor returned"):
        policies.GaussianMLPPolicy(SPEC, hidden_w_init=lambda tensor: None)


@pytest.mark.torch
def test_a_teams_critic_needs_the_actions_of_the_others():
    from garage_lite.components.teams import GroupInputs
    from garage_lite.recipes import make_algorithm

    algo = make_algorithm("maddpg", TEAM, backend="torch", config={"hidden_sizes": (4,)})
    with pytest.raises(ConfigError, match="lack the other agents' actions"):
        algo.qf(GroupInputs(0, ROWS), ROWS)
