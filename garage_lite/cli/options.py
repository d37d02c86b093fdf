"""What several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

Steps = Annotated[str | None, typer.Option(help="Env steps in all, such as 100000 or 100k.")]
Backend = Annotated[str | None, typer.Option(help="torch or tf.")]
Seed = Annotated[int | None, typer.Option(help="By default a random one.")]
Out = Annotated[Path | None, typer.Option(help="By default a new folder in runs/.")]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")
]
Config = Annotated[Path | None, typer.Option(help="A YAML, TOML or JSON file of settings.")]
AllowPickle = Annotated[
    bool, typer.Option("--allow-pickle", help="Run code that is stored in the run.")
]


def report(runner: Any) -> None:
    print(f"Finished {runner.total_env_steps:,} steps. The run is in {runner.folder}")
