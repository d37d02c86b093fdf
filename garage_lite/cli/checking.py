"""The commands that check an env, and whether a run resumes exactly."""

from pathlib import Path
from typing import Annotated

import typer

from garage_lite.cli.options import (
    ENV_HELP,
    Algo,
    Assignments,
    Backend,
    Config,
    Env,
    EnvKwargs,
    EnvWrappers,
    Seed,
    algo_and_env,
)
from garage_lite.cli.values import parse_kwargs, parse_option, parse_wrappers, reading_settings

app = typer.Typer()


@app.command("check-env")
def check_env(
    env: Annotated[str, typer.Argument(help=ENV_HELP)],
    steps: Annotated[int, typer.Option(min=1, help="How many random steps to try.")] = 2000,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
) -> None:
    """Say what is wrong with an env. Exits with 1 if it cannot be trained on."""
    from garage_lite.recipes import EnvMaker
    from garage_lite.recipes.environment import is_id
    from garage_lite.testing import check_env

    if is_id(env) and not (env_kwargs or env_wrappers):
        findings = check_env(env, n_steps=steps)
    else:
        maker = EnvMaker(
            env, env_kwargs=parse_kwargs(env_kwargs), env_wrappers=parse_wrappers(env_wrappers)
        )
        findings = check_env(maker, n_steps=steps)
    for finding in findings:
        print(f"{'Error' if finding.is_error else 'Warning'}: {finding.message}")
    n_errors = sum(finding.is_error for finding in findings)
    print(f"{env}: {n_errors} errors and {len(findings) - n_errors} warnings.")
    raise typer.Exit(1 if n_errors else 0)


@app.command("check-resume")
def check_resume(
    algo: Algo = None,
    env: Env = None,
    backend: Backend = None,
    steps: Annotated[str | None, typer.Option(help="The most env steps to train for.")] = None,
    seed: Seed = None,
    out: Annotated[Path | None, typer.Option(help="Keep the two runs in this folder.")] = None,
    assignments: Assignments = None,
    config: Config = None,
) -> None:
    """Train briefly with and without a restore. Exits with 1 if the two runs differ."""
    from garage_lite.testing import check_resume

    with reading_settings(config, assignments, algo) as settings:
        algo, env = algo_and_env("check-resume", algo, env, settings)
        report = check_resume(
            algo,
            env,
            backend=backend,
            steps=parse_option(steps),
            seed=seed,
            out=out,
            config=settings,
            new_process=True,
        )
    print(report)
    raise typer.Exit(0 if report.is_exact else 1)
