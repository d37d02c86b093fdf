"""The command that tries whether a run resumes exactly."""

from pathlib import Path
from typing import Annotated, Any

import typer

from garage_lite.cli.options import ENV_HELP, Assignments, Backend, Config, Seed
from garage_lite.cli.values import reading_settings
from garage_lite.core import ConfigError
from garage_lite.recipes.config_files import parse_value

app = typer.Typer()


@app.command("check-resume")
def check_resume(
    algo: Annotated[
        str | None, typer.Argument(help="Such as ppo, or module:name for your own.")
    ] = None,
    env: Annotated[str | None, typer.Argument(help=ENV_HELP)] = None,
    backend: Backend = None,
    steps: Annotated[str | None, typer.Option(help="The most env steps to train for.")] = None,
    seed: Seed = None,
    out: Annotated[Path | None, typer.Option(help="Keep the two runs in this folder.")] = None,
    assignments: Assignments = None,
    config: Config = None,
) -> None:
    """Train briefly with and without a restore. Exits with 1 if the two runs differ."""
    from garage_lite.testing import check_resume

    total = steps and parse_value(steps)
    options: Any = {"backend": backend, "steps": total, "seed": seed, "out": out}
    with reading_settings(config, assignments, algo) as settings:
        algo, env = algo or settings.get("algo"), env or settings.get("env")
        if not (isinstance(algo, str) and isinstance(env, str)):
            raise ConfigError(
                "Name an algorithm and an env, as in `garage-lite check-resume ppo CartPole-v1`, "
                "or as `algo` and `env` in the config."
            )
        report = check_resume(algo, env, config=settings, new_process=True, **options)
    print(report)
    raise typer.Exit(0 if report.is_exact else 1)
