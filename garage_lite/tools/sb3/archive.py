"""Reads the zip that `model.save` writes.

In its JSON, each pickled field comes with its attributes as text. Only that text is read.
"""

import dataclasses
import json
import re
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from garage_lite.core import ConfigError, StorageError, get_backend
from garage_lite.core.backend import backend_module
from garage_lite.tools.sb3.stored_spaces import StoredSpace, read_parts, read_space

_ALGORITHM_BY_MODULE = {
    "stable_baselines3.common.policies": "ppo",
    "stable_baselines3.dqn.policies": "dqn",
    "stable_baselines3.sac.policies": "sac",
    "stable_baselines3.td3.policies": "td3",
}
_EXTRACTORS = [
    f"stable_baselines3.common.torch_layers.{name}"
    for name in ("FlattenExtractor", "NatureCNN", "CombinedExtractor")
]
_ACTIVATIONS = {
    "ELU": "elu",
    "LeakyReLU": "leaky_relu",
    "ReLU": "relu",
    "Sigmoid": "sigmoid",
    "SiLU": "silu",
    "Softplus": "softplus",
    "Tanh": "tanh",
}


@dataclasses.dataclass(frozen=True)
class Model:
    """What a model's file says.

    Attributes:
        algorithm: Our name for it: "ppo", "a2c", "dqn", "sac" or "td3".
        options: Its `policy_kwargs`, with classes as their text.
        observations: The parts of a Dict in SB3's order, or one space under the key None.
        had_vec_normalize: Whether the file shows that the model was trained under VecNormalize.
            Only the files of on-policy models show that.
    """

    path: Path
    algorithm: str
    options: Mapping[str, object]
    uses_sde: bool
    observations: Mapping[str | None, StoredSpace]
    actions: StoredSpace
    weights: Mapping[str, np.ndarray]
    had_vec_normalize: bool

    @property
    def is_on_policy(self) -> bool:
        return self.algorithm in ("ppo", "a2c")

    def nonlinearity(self) -> str:
        """Our name for its `activation_fn`."""
        if "activation_fn" not in self.options:
            return "tanh" if self.is_on_policy else "relu"
        given = _class_name(self.options["activation_fn"])
        if name := _ACTIVATIONS.get(given.removeprefix("torch.nn.modules.activation.")):
            return name
        raise refusal(
            self.path,
            f"its activation_fn is {given}. These classes of torch.nn import: "
            f"{', '.join(_ACTIVATIONS)}",
        )


def refusal(path: Path, cause: str) -> ConfigError:
    return ConfigError(f"Cannot import {path}: {cause}.")


def read_model(path: Path) -> Model:
    """Read a model from its zip, or from a folder that the zip was unpacked into."""
    if not path.exists() and (zipped := Path(f"{path}.zip")).exists():
        path = zipped  # `model.save("model")` adds the suffix.
    try:
        if path.is_dir():
            return _read(path, path)
        with zipfile.ZipFile(path) as archive:
            return _read(path, zipfile.Path(archive))
    except (ConfigError, StorageError):
        raise
    except OSError as error:
        raise StorageError(f"Cannot read {path}: {error}.") from None
    except (zipfile.BadZipFile, zlib.error, LookupError, TypeError, ValueError) as error:
        raise StorageError(
            f"{path} is damaged, or is no Stable-Baselines3 model: {error!r}. Pass the .zip that "
            "model.save wrote."
        ) from error


def _read(path: Path, root: Path | zipfile.Path) -> Model:
    # A model that was unpacked and zipped again lies in a folder.
    folders = [root, *(each for each in root.iterdir() if each.is_dir())]
    found = [each for each in folders if (each / "data").is_file()]
    if len(found) != 1:
        raise StorageError(
            f"{path} holds {len(found) or 'no'} Stable-Baselines3 models. Pass the .zip that "
            "model.save wrote."
        )
    data = json.loads((found[0] / "data").read_bytes())
    if "policy_class" not in data:
        raise refusal(path, "it does not name its policy's class, as Stable-Baselines3 does")
    module = data["policy_class"]["__module__"]
    if (algorithm := _ALGORITHM_BY_MODULE.get(module)) is None:
        raise refusal(
            path,
            f"its policy is a class of {module}, with code of its own. The MlpPolicy, CnnPolicy "
            "and MultiInputPolicy of Stable-Baselines3's PPO, A2C, DQN, SAC and TD3 import",
        )
    options = dict(data["policy_kwargs"])
    extractor = _class_name(options.get("features_extractor_class", _EXTRACTORS[0]))
    if extractor not in _EXTRACTORS:
        raise refusal(
            path,
            f"its features extractor, {extractor}, has code of its own. FlattenExtractor, "
            "NatureCNN and CombinedExtractor import",
        )
    get_backend("torch")  # The weights are in torch's format. This says how to install it.
    read_weights = backend_module("torch", "weights_file").read_state_dict
    return Model(
        path=path,
        algorithm="a2c" if algorithm == "ppo" and "n_epochs" not in data else algorithm,
        options=options,
        uses_sde=bool(data.get("use_sde")),
        observations=read_parts(data["observation_space"]),
        actions=read_space(data["action_space"]),
        weights=read_weights((found[0] / "policy.pth").read_bytes()),
        had_vec_normalize=algorithm == "ppo" and data.get("_last_original_obs") is not None,
    )


def _class_name(text: object) -> str:
    return re.sub(r"<class '(.*)'>", r"\1", str(text))
