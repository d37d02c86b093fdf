"""The commands. Each imports what it needs when it runs, so that help comes at once."""

import io
import json
import os
import sys
import warnings
from typing import Annotated, Any

import typer

import garage_lite
from garage_lite.cli import bench, checking, games, tools
from garage_lite.cli.options import (
    Algo,
    AllowPickle,
    Assignments,
    Backend,
    Best,
    Config,
    Env,
    EnvKwargs,
    EnvWrappers,
    OtherEnv,
    Out,
    Resume,
    RunPath,
    Seed,
    Steps,
    Stochastic,
    algo_and_env_if_any,
    report,
)
from garage_lite.cli.values import reading_settings
from garage_lite.core import GarageLiteError, signals
from garage_lite.recipes.config_files import parse_value

app = typer.Typer(
    help="Train, resume, evaluate and rank reinforcement-learning agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(checking.app)
app.add_typer(tools.app)
app.add_typer(bench.app)
app.add_typer(games.app)


@app.command()
def train(
    algo: Algo = None,
    env: Env = None,
    backend: Backend = None,
    steps: Steps = None,
    seed: Seed = None,
    out: Out = None,
    assignments: Assignments = None,
    config: Config = None,
    resume: Resume = False,
) -> None:
    """Train an algorithm with the preset for an env."""
    total = steps and parse_value(steps)
    options: Any = {"backend": backend, "steps": total, "seed": seed, "out": out}
    with reading_settings(config, assignments, algo) as settings:
        algo, env = algo_and_env_if_any(algo, env, settings)
        report(garage_lite.train(algo, env, config=settings, resume=resume, **options))


@app.command()
def resume(
    run: RunPath,
    steps: Steps = None,
    backend: Backend = None,
    device: Annotated[str | None, typer.Option(help="cpu, cuda or cuda:N.")] = None,
    batch_size: Annotated[str | None, typer.Option(help="Steps in each further epoch.")] = None,
    dataset: Annotated[
        str | None, typer.Option(help="Where an offline run's dataset has moved to.")
    ] = None,
) -> None:
    """Continue a run to its planned end, or to a new total of steps."""
    total: Any = steps and parse_value(steps)
    size: Any = batch_size and parse_value(batch_size)
    options: Any = {"backend": backend, "device": device, "dataset": dataset}
    report(garage_lite.resume(run, steps=total, batch_size=size, **options))


@app.command("eval")
def evaluate(
    run: RunPath,
    episodes: Annotated[int, typer.Option(min=1)] = 20,
    env: OtherEnv = None,
    env_kwargs: EnvKwargs = None,
    env_wrappers: EnvWrappers = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    stochastic: Stochastic = False,
    best: Best = False,
    backend: Annotated[str | None, typer.Option(help="torch, tf or np (the default).")] = None,
    allow_pickle: AllowPickle = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Score a run's policy."""
    from garage_lite.core.task_scores import mean_over_tasks
    from garage_lite.recipes.scoring import evaluate_run

    options: Any = {"env": env, "seed": seed, "best": best, "backend": backend}
    options.update(env_kwargs=env_kwargs, env_wrappers=env_wrappers)
    returns, success_rate, by_task, by_agent = evaluate_run(
        run, episodes, deterministic=not stochastic, allow_pickle=allow_pickle, **options
    )
    mean, std, low, high = returns.mean(), returns.std(), returns.min(), returns.max()
    if as_json:
        summary = {"mean_return": mean, "std_return": std, "min_return": low, "max_return": high}
        summary["success_rate"] = success_rate
        if by_task:
            keys = "mean_return", "success_rate", "episodes"
            summary["tasks"] = {k: dict(zip(keys, v, strict=True)) for k, v in by_task.items()}
        if by_agent:
            summary["agents"] = {name: {"mean_return": value} for name, value in by_agent.items()}
        print(json.dumps({"episodes": episodes, **summary, "returns": returns.tolist()}))
    else:
        print(
            f"Mean return {mean:.1f} over {episodes} episodes (std {std:.1f}, {low:g} to {high:g})"
        )
        if success_rate is not None:
            print(f"Success rate {success_rate:.2f}")
        rows = [*by_task.items(), ("Mean over tasks", mean_over_tasks(by_task))] if by_task else []
        for name, (value, rate, count) in rows:
            success = "" if success_rate is None else f", success rate {rate or 0:.2f}"
            print(f"{name}: mean return {value:.1f}{success}, over {count} episodes")
        for name, value in (by_agent or {}).items():
            print(f"{name}: mean return {value:.1f}")


def main() -> None:
    """Run the command. Errors that users can fix are printed as one message."""
    sys.path.append(os.getcwd())  # For names such as my_envs:make_maze.
    signals.outlast_sigusr1()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name may have letters that the console lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app(prog_name="garage-lite")
    except GarageLiteError as error:
        print(f"Error: {error}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
        raise SystemExit(1) from None
