"""Builds the networks of `te-ppo` from flat settings."""

from garage_lite.algos.multi_task.te_ppo import TEPPO
from garage_lite.components import Policy
from garage_lite.core import ConfigError, EnvSpec
from garage_lite.core.backend import backend_module
from garage_lite.recipes import signatures
from garage_lite.recipes.multi_task import MultiTaskRecipe
from garage_lite.recipes.parts import Parts

#: What the encoder and the inference network take, each after its own prefix.
_LATENT_NETWORK_SETTINGS = frozenset(
    {"hidden_sizes", "hidden_nonlinearity", "output_nonlinearity", "output_w_init", "device"}
    | {"init_std", "learn_std", "adaptive_std", "min_std", "max_std"}
)


class EmbeddingRecipe(MultiTaskRecipe):
    """Not an `OnPolicyRecipe`, which would mistake the latent in the memory for recurrence."""


def embedding_parts(parts: Parts) -> tuple[object, ...]:
    """The policy, the baseline and the inference network.

    Settings without a prefix, such as `hidden_sizes`, go to the skill: the network that acts.
    """
    settings = parts.settings
    if (n_tasks := settings.get("n_tasks")) is None:
        raise ConfigError("te-ppo needs the setting n_tasks: give it.")
    if settings.get("share_trunk", False):
        raise ConfigError("te-ppo cannot use share_trunk, since its baseline sees the task's id.")
    defaults = signatures.keyword_defaults(TEPPO.specs_for, 2)
    sizes = {name: settings.get(name, default) for name, default in defaults.items()}
    specs = TEPPO.specs_for(parts.spec, n_tasks, **sizes)
    skill = parts.for_spec(specs.skill).stochastic_policy()
    encoder = _latent_network(parts, "encoder", specs.encoder)
    native = backend_module(parts.backend, "task_embeddings")
    return (
        native.TaskEmbeddingPolicy(parts.spec, skill, encoder),
        parts.for_spec(specs.baseline).baseline(skill),
        _latent_network(parts, "inference", specs.inference, normalize_obs=skill.normalize_obs),
    )


def _latent_network(parts: Parts, role: str, spec: EnvSpec, **fixed: bool) -> Policy:
    def setting_for(name: str) -> str:
        return name if name == "device" else f"{role}_{name}"

    cls = backend_module(parts.backend, "policies").GaussianMLPPolicy
    try:
        return parts.settings.build(
            cls, spec, only=_LATENT_NETWORK_SETTINGS, setting_for=setting_for, **fixed
        )
    except ConfigError as error:
        error.add_note(f"This is about a setting that starts with {role}_.")
        raise
