"""The arguments and options that several commands share."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from garage_lite.core import ConfigError

if TYPE_CHECKING:
    from garage_lite.experiment import LocalRunner

RunPath = Annotated[Path, typer.Argument(help="A run's folder.", metavar="RUN")]
ENV_HELP = (
    "A Gymnasium id such as CartPole-v1. For your own env, module:Name-v0 or module:function."
)
ALGO_HELP = "The algorithm, such as ppo: see `garage-lite list`. For your own, module:name."
Algo = Annotated[str | None, typer.Argument(help=ALGO_HELP)]
Env = Annotated[str | None, typer.Argument(help=ENV_HELP)]
OtherEnv = Annotated[
    str | None, typer.Option(help=f"The env to play in, by default the run's. {ENV_HELP}")
]
EnvKwargs = Annotated[
    str | None, typer.Option(help="Arguments of the env, such as \"{'size': 5}\".")
]
EnvWrappers = Annotated[
    str | None,
    typer.Option(help="Wrappers around the env, such as gymnasium.wrappers:FlattenObservation."),
]
Stochastic = Annotated[
    bool,
    typer.Option("--stochastic", help="Sample the actions, instead of acting deterministically."),
]
Best = Annotated[
    bool, typer.Option("--best", help="Use the policy with the best evaluation, not the latest.")
]
Steps = Annotated[
    str | None,
    typer.Option(
        help="The total of env steps to train for, such as 100k. Offline, of gradient steps."
    ),
]
Backend = Annotated[str | None, typer.Option(help="The framework to train with: torch or tf.")]
Seed = Annotated[int | None, typer.Option(help="The random seed. By default one is drawn.")]
EpisodeSeed = Annotated[int, typer.Option(min=0, help="The random seed for the episodes.")]
Out = Annotated[
    Path | None, typer.Option(help="The folder to write to. By default a new one in runs/.")
]
Resume = Annotated[
    bool,
    typer.Option(
        "--resume",
        help="Continue the run in the --out folder if there is one, and otherwise start it.",
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="Change a setting, such as lr=1e-3. Repeat it for more."
    ),
]
Config = Annotated[
    Path | None, typer.Option(help="A YAML, TOML or JSON file of settings. --set wins over it.")
]
AllowPickle = Annotated[
    bool,
    typer.Option(
        "--allow-pickle",
        help="Allow code that the run holds or names. Only for runs that you trust.",
    ),
]


def algo_and_env(
    command: str, algo: str | None, env: str | None, settings: Mapping[str, object]
) -> tuple[str, str]:
    """The algorithm and the env that the command names, or else those in its settings."""
    chosen_algo = algo or settings.get("algo")
    chosen_env = env or settings.get("env")
    if not (isinstance(chosen_algo, str) and isinstance(chosen_env, str)):
        raise ConfigError(
            f"Name an algorithm and an env, as in `garage-lite {command} ppo CartPole-v1`, or as "
            "`algo` and `env` in the config."
        )
    return chosen_algo, chosen_env


def algo_and_env_if_any(
    algo: str | None, env: str | None, settings: Mapping[str, object]
) -> tuple[str, str | None]:
    """As `algo_and_env` for `train`, where a dataset may stand in for the env."""
    chosen = algo or settings.get("algo")
    if isinstance(chosen, str) and settings.get("dataset") and not (env or settings.get("env")):
        return chosen, None
    return algo_and_env("train", algo, env, settings)


def report(runner: "LocalRunner") -> None:
    print(f"Finished {runner.steps_done:,} {runner.step_unit}. The run is in {runner.folder}")
