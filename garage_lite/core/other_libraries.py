"""What other libraries call our classes and settings.

Error messages quote this table, and `python -m tests.docs.porting` writes it into docs/porting.md.
"""

from typing import NamedTuple

GARAGE = "garage"


class Row(NamedTuple):
    """Names of another library that mean one thing. Spaces separate several names.

    Attributes:
        ours: Our names for it, or "" if we have none. A class is given by its path below
            `garage_lite`. Of several settings, a hint names the first that applies.
        note: What else must change, or what to do. Backticks mark code.
        of: If given, the row applies only to these classes of ours and their subclasses.
    """

    theirs: str
    ours: str = ""
    note: str = ""
    of: str = ""


class Library(NamedTuple):
    classes: tuple[Row, ...] = ()
    settings: tuple[Row, ...] = ()


_EPSILON = "It takes a schedule, such as `Linear(1.0, 0.05, fraction=0.1)`."
_FROM_SPEC = "Sizes and spaces come from `env.spec`."
_GAE_IS_ON = "It is always on. A value of 1 gives plain returns."
_OPTIMIZER = 'It takes a name such as `"adam"`, or a function that makes an optimizer.'
_OVER_ALL_ENVS = "Ours counts the steps of all envs together: multiply by `n_envs`."
_SCHEDULE = "For a decay, give a schedule such as `Linear(3e-4, 0.0)`."
_SHARED_WIDTHS = "To give the networks different sizes, build them yourself."

_GARAGE = Library(
    classes=(
        Row("Trainer TFTrainer LocalTFRunner", "experiment.LocalRunner", "Also named `Trainer`."),
        Row("deterministic.set_seed", "experiment.set_seed"),
        Row("Snapshotter", "load_policy experiment.LocalRunner.restore"),
        Row("RL2PPO", "algos.RL2"),
        Row("GaussianMLPValueFunction", "torch.baselines.GaussianMLPBaseline"),
        Row("ContinuousMLPPolicy", "tf.policies.DeterministicMLPPolicy"),
        Row("PathBuffer", "replay_buffer.ReplayBuffer"),
        Row("HERReplayBuffer", "replay_buffer.ReplayBuffer", "Pass `her=HER(env)`."),
        Row("EpsilonGreedyPolicy", "sampler.EpsilonGreedy"),
        Row("AddGaussianNoise", "sampler.GaussianNoise"),
        Row("AddOrnsteinUhlenbeckNoise", "sampler.OrnsteinUhlenbeckNoise"),
        Row("MultiEnvWrapper", "envs.MultiTaskEnv"),
        Row("SetTaskSampler", "envs.TaskDistribution"),
        Row("GridWorldEnv", "envs.GridWorld"),
        Row("HalfCheetahDirEnv", "envs.RandomDirection"),
        Row("HalfCheetahVelEnv", "envs.RandomVelocity"),
        Row("discount_cumsum", "functional.discounted_returns"),
        Row(
            "OptimizerWrapper",
            note="Give the algorithm `lr`, `minibatch_size` and `update_epochs`.",
        ),
        Row("set_gpu_mode", note='Build each network with `device="cuda"`.'),
    ),
    settings=(
        # Runs and samplers.
        Row("snapshot_config", "ctxt"),
        Row("sampler", "", "Pass it to the runner: `runner.setup(algo, env, sampler=sampler)`."),
        Row("sampler_cls", "sampler"),
        Row("sampler_args", "", "Build the sampler yourself, and pass it to `runner.setup`."),
        Row("agents", "", "A sampler gets the policy with each request.", of="Sampler"),
        Row("envs", "env", "The sampler makes `n_envs` copies of it.", of="Sampler"),
        Row("n_workers", "n_envs", "It steps them all in this process.", of="LocalSampler"),
        Row(
            "worker_class worker_args worker_factory is_tf_worker",
            note="Leave it out: one kind of worker serves all. `n_envs` is the number of envs.",
        ),
        Row(
            "max_episode_length max_path_length",
            "max_episode_length",
            "The limit belongs to the env, as in `GymEnv(env, max_episode_length=200)`.",
        ),
        Row("plot pause_for_plot", note="To watch a run's policy, use `garage_lite.play`."),
        Row(
            "store_episodes store_paths",
            note="Snapshots hold no episodes. Collect some with `obtain_episodes`.",
        ),
        Row(
            "archive_launch_repo name_parameters use_existing_dir x_axis",
            note="Leave it out. `log_dir` names the folder, and `resume=True` continues its run.",
        ),
        Row(
            "steps_per_epoch",
            note="An epoch is one round of `batch_size` env steps: multiply `batch_size` by this.",
        ),
        Row("num_eval_episodes num_evaluation_episodes", "eval_episodes"),
        Row(
            "max_episode_length_eval max_eval_path_length",
            note="Give `runner.setup` an `eval_env` with that limit.",
        ),
        Row(
            "deterministic_eval use_deterministic_evaluation",
            note="The runner's evaluations are deterministic. `evaluate` can also sample.",
        ),
        Row("n_epochs_per_eval evaluate_every_n_epochs", "eval_gap"),
        # On-policy algorithms.
        Row("value_function", "baseline"),
        Row("lr_clip_range", "clip_range"),
        Row("max_kl_step", "max_kl"),
        Row("epsilon", "max_kl", of="REPS"),
        Row("policy_ent_coeff", "entropy_weight", 'For "max" entropy, `entropy_reward_weight`.'),
        Row(
            "entropy_method stop_entropy_gradient use_softplus_entropy use_neg_logli_entropy",
            note='For "regularized" entropy set `entropy_weight`, and for "max" set '
            "`entropy_reward_weight`.",
        ),
        Row(
            "optimizer_args",
            note="Its entries are settings of the algorithm or baseline, such as `lr`, "
            "`minibatch_size` and `update_epochs`.",
        ),
        Row("max_optimization_epochs", "update_epochs"),
        Row("policy_optimizer qf_optimizer vf_optimizer meta_optimizer", "optimizer", _OPTIMIZER),
        Row("encoder_ent_coeff", "encoder_entropy_weight"),
        Row("inference_ce_coeff", "inference_weight"),
        # Off-policy algorithms and buffers.
        Row("policy_lr", "lr", of="BC DQN"),
        Row("qf_lr", "value_lr lr"),
        Row("vf_lr", "value_lr"),
        Row("qf", "qf1", of="TD3 SAC"),
        Row("buffer_batch_size", "minibatch_size"),
        Row("capacity_in_transitions size_in_transitions replay_buffer_size", "buffer_size"),
        Row(
            "n_train_steps gradient_steps_per_itr grad_steps_per_env_step",
            "gradient_steps",
            "Ours follow every `train_every` env steps, and not each round of sampling.",
        ),
        Row("target_update_tau soft_target_tau", "tau"),
        Row(
            "target_update_freq target_network_update_freq",
            "target_update_every",
            "Ours counts env steps, and not rounds of sampling: multiply by `batch_size`.",
        ),
        Row("double_q", "double"),
        Row("clip_gradient grad_norm_clipping", "max_grad_norm"),
        Row("reward_scaling", "reward_scale"),
        Row("policy_weight_decay qf_weight_decay", "weight_decay", "It applies to all networks."),
        Row("policy_noise exploration_policy_sigma", "target_noise_std"),
        Row("policy_noise_clip exploration_policy_clip", "target_noise_clip"),
        Row("update_actor_interval actor_update_period", "policy_delay"),
        Row(
            "start_steps update_after uniform_random_policy",
            "min_buffer_size",
            "Until the buffer holds that many steps, actions are random and nothing is learned.",
        ),
        Row("fixed_alpha", "temperature", "Also pass `learn_temperature=False`."),
        Row("initial_log_entropy", "temperature", "Ours is the value, and not its logarithm."),
        Row("num_tasks", "n_tasks"),
        Row("replay_k", "ratio her_ratio", "It is a share: k / (k + 1). Pass `her=HER(env)`."),
        Row("reward_fn", "her", "`HER(env)` asks the env for rewards.", of="ReplayBuffer"),
        # Exploration.
        Row(
            "exploration_policy",
            note="The algorithm explores by its own settings: `epsilon` in DQN, and `noise` and "
            "`noise_std` in DDPG and TD3.",
        ),
        Row("env_spec policy", "", "Leave it out: the sampler gives it.", of="Exploration"),
        Row(
            "max_epsilon min_epsilon",
            "epsilon",
            "On DQN it takes a schedule, such as `Linear(1.0, 0.05, fraction=0.1)`.",
        ),
        Row(
            "sigma max_sigma min_sigma exploration_noise",
            "noise_std std",
            "Ours is a share of half the range of each action.",
        ),
        Row(
            "total_timesteps decay_ratio",
            note="A decay is a schedule of the algorithm's `epsilon` or `noise_std`, such as "
            "`Linear(1.0, 0.05, fraction=0.1)`. It runs over the run's length.",
            of="Exploration",
        ),
        # Evolution and cloning.
        Row("n_samples", "population_size"),
        Row("best_frac", "elite_fraction"),
        Row("sigma0 init_std", "search_std", of="Evolution"),
        Row("extra_decay_time", "extra_generations"),
        Row("learner", "policy", of="BC"),
        Row("batch_size", "", "Pass it to `runner.train`.", of="BC"),
        # Tasks.
        Row("env", "env_spec", "The env itself goes to `runner.setup`.", of="MAML"),
        Row("task_sampler", note="Pass the tasks as the env of `runner.setup`."),
        Row(
            "meta_evaluator",
            note="Set `eval_episodes` in `runner.setup`, which then scores the test tasks.",
        ),
        Row("num_grad_updates", "inner_steps"),
        Row("outer_lr", "lr"),
        Row("kl_lambda", "kl_weight"),
        Row("n_episodes_per_trial", "episodes_per_trial"),
        Row("test_task_sampler test_env_sampler", "tasks test_tasks"),
        Row("n_test_tasks num_test_tasks", "test_tasks"),
        Row("num_train_tasks", "train_tasks"),
        Row("n_test_episodes", "n_episodes eval_episodes"),
        Row("n_exploration_eps", "rollouts_per_meta_task"),
        Row("env_constructor", "env"),
        Row("wrapper", "", "Wrap the env before you pass it.", of="TaskDistribution"),
        Row("sample_strategy", "task_order", 'Round robin is `"in_turn"`.'),
        Row("mode", "one_hot", 'It is True for "add-onehot".', of="MultiTaskEnv"),
        Row("env_names", "task_names"),
        Row("env", "env_or_id", of="GymEnv GarageEnv"),
        Row("desc", "layout"),
        # Networks.
        Row("filter_dims conv_filter_sizes", "kernel_sizes"),
        Row("num_filters conv_filters", "hidden_channels"),
        Row("conv_strides", "strides"),
        Row("conv_pad", "padding"),
        Row("max_pool", "max_pooling"),
        Row("pool_shape", "pool_shapes"),
        Row("pool_stride", "pool_strides"),
        Row("cnn_hidden_nonlinearity", "image_nonlinearity"),
        Row("mlp_hidden_nonlinearity", "hidden_nonlinearity"),
        Row("recurrent_nonlinearity", "gate_nonlinearity"),
        Row("state_include_action", "sees_previous_action"),
        Row("action_merge_layer", "action_layer"),
        Row("normalize_inputs", "normalize_obs"),
        Row("normalize_outputs", "normalize_returns"),
        Row("use_trust_region", "max_kl", "Give the bound itself.", of="ValueNetwork"),
        Row("regressor_args", note="Pass its entries to the baseline itself."),
        Row("env", "env_spec", "Pass `env.spec`.", of="Component"),
    ),
)

_STABLE_BASELINES3 = Library(
    classes=(
        Row("learn", "train", 'As in `garage_lite.train("ppo", env, steps=n)`.'),
        Row("predict", "components.Policy.get_action"),
        Row("save load", "load_policy resume", "A run saves itself in its folder."),
        Row("VecNormalize", note="Set `normalize_obs`, and on-policy `normalize_rewards`."),
        Row("SubprocVecEnv", "sampler.MultiprocessingSampler"),
        Row("HerReplayBuffer", "replay_buffer.HER"),
    ),
    settings=(
        Row("total_timesteps", "steps"),
        Row("n_steps", "batch_size", _OVER_ALL_ENVS),
        Row("batch_size", "minibatch_size", "Our `batch_size` is the env steps of an epoch."),
        Row("n_epochs", "update_epochs"),
        Row("gamma", "discount"),
        Row("learning_rate lr_schedule", "lr"),
        Row("ent_coef", "entropy_weight temperature"),
        Row("vf_coef", "value_weight"),
        Row("normalize_advantage", "center_adv"),
        Row("clip_range_vf", note="The value loss is not clipped. Override `value_loss` for that."),
        Row(
            "use_sde sde_sample_freq use_sde_at_warmup",
            note="There is no state-dependent exploration: leave it out.",
        ),
        Row("use_rms_prop optimizer_class", "optimizer", _OPTIMIZER),
        Row("learning_starts", "min_buffer_size"),
        Row("train_freq", "train_every", _OVER_ALL_ENVS),
        Row("target_update_interval", "target_update_every"),
        Row(
            "exploration_fraction exploration_initial_eps exploration_final_eps",
            "epsilon",
            _EPSILON,
        ),
        Row("action_noise", "noise_std", "It is a number, and `noise` names the kind."),
        Row("target_policy_noise", "target_noise_std"),
        Row("top_quantiles_to_drop_per_net", "n_dropped_quantiles"),
        Row("batch_norm", "batch_normalization"),
        Row("renorm_warmup_steps", "renorm_warmup"),
        Row(
            "replay_buffer_class replay_buffer_kwargs",
            "replay_buffer",
            "It takes the buffer itself. For hindsight, set `her`.",
        ),
        Row("optimize_memory_usage", note="Leave it out: each frame is always stored once."),
        Row("n_sampled_goal", "ratio her_ratio", "It is a share: n / (n + 1)."),
        Row("goal_selection_strategy", "strategy her_strategy"),
        Row(
            "policy_kwargs",
            note="Its entries, such as `hidden_sizes`, are arguments of the networks, and plain "
            "settings of `train`.",
        ),
        Row("net_arch", "hidden_sizes"),
        Row("activation_fn", "hidden_nonlinearity"),
        Row("ortho_init", "hidden_w_init", "It is orthogonal by default."),
        Row("log_std_init", "init_std", "Ours is the value, and not its logarithm."),
        Row("features_extractor_class features_extractor_kwargs", "network", "It is a module."),
        Row("share_features_extractor", "share_trunk trunk"),
        Row("observation_space action_space", "env_spec", _FROM_SPEC),
        Row("norm_obs", "normalize_obs"),
        Row("norm_reward", "normalize_rewards normalize_reward"),
        Row("clip_obs", "normalized_obs_limit"),
        Row("callback", "callbacks"),
        Row("verbose progress_bar", "console"),
        Row("tensorboard_log tb_log_name", "out", "The run's folder holds its logs."),
    ),
)

_PROMP = Library(
    classes=(
        Row("TRPOMAML", "algos.MAMLTRPO"),
        Row("VPGMAML", "algos.MAMLVPG"),
        Row("MetaGaussianMLPPolicy", "torch.policies.GaussianMLPPolicy", "Any stochastic policy."),
        Row("MetaSampler", "sampler.MAMLSampler"),
        Row("MetaSampleProcessor", note="The algorithm estimates the advantages."),
        Row("Trainer", "experiment.LocalRunner"),
        Row(
            "HopperRandParamsEnv",
            "envs.RandomParameters",
            "Ready as `garage_lite/HopperRandomParameters-v0`.",
        ),
        Row(
            "Walker2DRandParamsEnv",
            "envs.RandomParameters",
            "Ready as `garage_lite/Walker2dRandomParameters-v0`.",
        ),
        Row("RandomEnv", "envs.RandomParameters", "It wraps any MuJoCo env."),
        Row(
            "HalfCheetahRandDirecEnv",
            "envs.RandomDirection",
            "Ready as `garage_lite/HalfCheetahRandomDirection-v0`.",
        ),
        Row(
            "AntRandDirecEnv HumanoidRandDirecEnv Walker2DRandDirecEnv",
            "envs.RandomDirection",
            "Wrap Gymnasium's `Ant-v5`, `Humanoid-v5` or `Walker2d-v5`.",
        ),
        Row(
            "HalfCheetahRandVelEnv",
            "envs.RandomVelocity",
            "Ready as `garage_lite/HalfCheetahRandomVelocity-v0`, with goals up to 2 and not 3.",
        ),
        Row(
            "SwimmerRandVelEnv Walker2DRandVelEnv",
            "envs.RandomVelocity",
            "Wrap `Swimmer-v5` or `Walker2d-v5`, and set `max_velocity`.",
        ),
        Row(
            "MetaPointEnv",
            "envs.PointNavigationEnv",
            "Ready as `garage_lite/PointNavigation-v0`, with goals within 0.5 on each axis.",
        ),
        Row(
            "AntRandGoalEnv AntRandDirec2DEnv HumanoidRandDirec2DEnv MetaPointEnvCorner "
            "MetaPointEnvMomentum MetaPointEnvWalls",
            note="None is built in. Any env with `sample_tasks` and `set_task` works.",
        ),
    ),
    settings=(
        Row("obs_dim action_dim", "env_spec", _FROM_SPEC),
        Row("n_itr", "n_epochs"),
        Row("learning_rate", "lr"),
        Row("num_inner_grad_steps", "inner_steps"),
        Row("trainable_inner_step_size", "learn_inner_lr"),
        Row("num_ppo_steps num_promp_steps", "update_epochs"),
        Row("num_minibatches", note="Each outer step takes the whole batch: leave it out."),
        Row("clip_eps", "clip_range"),
        Row("step_size", "max_kl"),
        Row("init_inner_kl_penalty", "kl_weight"),
        Row(
            "adaptive_inner_kl_penalty target_inner_step",
            note="The penalty does not adapt: set `kl_weight`.",
        ),
        Row("inner_type", note="The inner loss is the likelihood ratio's. Override `inner_loss`."),
        Row("normalize_adv", "center_adv"),
        Row("sample_processor", note="Give the algorithm the `baseline` and `gae_lambda`."),
        Row("parallel", "sampler", 'Pass `"multiprocessing"`.'),
        Row("max_path_length", "max_episode_length"),
    ),
)

_REGYM = Library(
    classes=(
        Row("build_PPO_Agent", "multiagent.PPOGameAgent"),
        Row("build_DQN_Agent", "multiagent.DQNGameAgent"),
        Row("build_MCTS_Agent", "multiagent.MCTSAgent"),
        Row("build_ExpertIteration_Agent", "multiagent.ExpertIterationAgent"),
        Row("build_Random_Agent", "multiagent.RandomGameAgent"),
        Row("self_play_training", "multiagent.train_self_play"),
    ),
    settings=(
        Row("agent_vector", "agents"),
        Row("agent_name", "name"),
        Row("keep_cumulative_rewards", note="The result always has `mean_returns`."),
        Row("file_extension", note="Agents are always stored as safetensors files."),
        Row("use_cuda", "device", 'Pass `"cuda"`.'),
        Row("gamma discount_factor", "discount"),
        Row("learning_rate", "lr"),
        Row("adam_eps", "adam_epsilon"),
        Row("horizon", "batch_size", of="PPO"),
        Row("mini_batch_size", "minibatch_size"),
        Row("optimization_epochs", "update_epochs"),
        Row("gae_tau", "gae_lambda"),
        Row("use_gae", "gae_lambda", _GAE_IS_ON),
        Row("ppo_ratio_clip", "clip_range"),
        Row("gradient_clip", "max_grad_norm"),
        Row("memoryCapacity memory_size", "buffer_size"),
        Row("min_memory", "min_buffer_size"),
        Row("nbrTrainIteration", "gradient_steps"),
        Row("use_PER", "prioritized"),
        Row("PER_alpha", "priority_alpha"),
        Row("epsstart epsend epsdecay", "epsilon", _EPSILON),
        Row("body_mlp_hidden_units", "hidden_sizes"),
        Row(
            "phi_arch actor_arch critic_arch feature_extractor_arch",
            note="Networks follow from the spaces and `hidden_sizes`. Or build your own.",
        ),
        Row(
            "state_preprocess_fn state_preprocessing_fn",
            note="Change observations by one of the task's `wrappers`.",
        ),
        Row("mcts_budget iteration_budget", "budget"),
        Row("mcts_rollout_budget", "rollout_budget"),
        Row("selection_phase", "selection"),
        Row(
            "exploration_factor_ucb1 exploration_factor_puct mcts_exploration_factor",
            "exploration",
        ),
        Row("mcts_dirichlet_alpha", "dirichlet_alpha"),
        Row(
            "dirichlet_strength mcts_dirichlet_strength use_dirichlet mcts_use_dirichlet",
            "dirichlet_weight",
            "It is the noise's share of the priors, and 0 for none.",
        ),
        Row("drop_temperature_after_n_moves", "sampled_moves", "Ours counts each seat's moves."),
        Row("action_sequence", "actions"),
    ),
)

_LAGOM = Library(
    settings=(
        Row("gamma agent.gamma", "discount"),
        Row("agent.lr", "lr"),
        Row("agent.policy_lr agent.actor.lr", "policy_lr lr"),
        Row("agent.value_lr agent.critic.lr", "value_lr"),
        Row("use_lr_scheduler agent.use_lr_scheduler", "lr", _SCHEDULE),
        Row("agent.gae_lambda", "gae_lambda"),
        Row("standardize_adv agent.standardize_adv", "center_adv"),
        Row("agent.max_grad_norm", "max_grad_norm"),
        Row("agent.clip_range", "clip_range"),
        Row("std0 agent.std0", "init_std"),
        Row("polyak agent.polyak", "tau", "Ours is the share that moves: 1 minus that value."),
        Row("initial_temperature agent.initial_temperature", "temperature"),
        Row("nn.sizes", "hidden_sizes"),
        Row("env.normalize_obs", "normalize_obs"),
        Row("env.normalize_reward", "normalize_rewards"),
        Row("capacity replay.capacity", "buffer_size"),
        Row("replay.init_size", "min_buffer_size"),
        Row("replay.batch_size train.batch_size", "minibatch_size"),
        Row("train.num_epochs", "update_epochs"),
        Row("train.timestep", "steps"),
        Row("timestep_per_iter train.timestep_per_iter", "batch_size"),
        Row("eval.num_episode", "eval_episodes"),
        Row("eval.freq", "eval_gap", "Ours counts epochs, and not env steps."),
        Row("num_env", "n", of="make_vec_env"),
        Row("init_seed", "seed"),
        Row("constant_moments constant_var", "statistics", "Also pass `frozen=True`."),
    ),
)

_AI_TRAINEREE = Library(
    settings=(
        Row("obs_space obs_size", "state_size env_spec"),
        Row("action_space", "action_size env_spec"),
        Row("gamma", "discount"),
        Row("actor_lr", "policy_lr lr"),
        Row("critic_lr", "value_lr"),
        Row("alpha_lr", "lr", "The temperature learns at this rate."),
        Row("alpha", "temperature"),
        Row("hidden_layers", "hidden_sizes"),
        Row("actor_hidden_layers critic_hidden_layers", "hidden_sizes", _SHARED_WIDTHS),
        Row("batch_size", "minibatch_size"),
        Row("rollout_length", "batch_size", "Ours counts all workers: multiply by `num_workers`."),
        Row("num_epochs", "update_epochs"),
        Row("number_updates", "gradient_steps"),
        Row(
            "actor_number_updates critic_number_updates",
            "gradient_steps update_epochs",
            "One count serves the actor and the critic.",
        ),
        Row("warm_up", "min_buffer_size"),
        Row("update_freq", "train_every"),
        Row("update_policy_freq", "policy_delay", "Ours counts the critics' gradient steps."),
        Row("max_grad_norm_actor max_grad_norm_critic max_grad_norm_alpha", "max_grad_norm"),
        Row("ppo_ratio_clip", "clip_range"),
        Row("entropy_loss_weight", "entropy_weight"),
        Row("using_gae", "gae_lambda", _GAE_IS_ON),
        Row(
            "using_kl_div kl_beta", note="PPO has no KL penalty. `target_kl` ends an update early."
        ),
        Row("using_double_q", "double"),
        Row("num_atoms", "n_atoms"),
        Row("std_init", "init_std"),
        Row("std_min", "min_std"),
        Row("std_max", "max_std"),
        Row("action_scale", note="Give the bounds, as `action_min` and `action_max`."),
    ),
)

_PAPERS = Library(
    classes=(
        Row(
            "DroQ",
            "algos.SAC",
            "Set `value_dropout=0.01`, `value_layer_normalization=true`, `gradient_steps=20`, "
            "`policy_delay=20` and `policy_follows_mean_q=true`.",
        ),
    ),
    settings=(
        Row("utd_ratio", "gradient_steps"),
        Row("dropout dropout_rate", "value_dropout", of="SAC"),
        Row("alpha", "q_weight", of="TD3BC"),
        Row("beta temperature", "inverse_temperature", of="IQL"),
        Row("alpha cql_alpha min_q_weight", "conservative_weight", of="CQL"),
    ),
)

LIBRARIES = {
    GARAGE: _GARAGE,
    "Stable-Baselines3": _STABLE_BASELINES3,
    "ProMP": _PROMP,
    "Regym": _REGYM,
    "lagom": _LAGOM,
    "ai-traineree": _AI_TRAINEREE,
    "papers": _PAPERS,
    "CleanRL": Library(settings=(Row("clip_coef", "clip_range"),)),
}
