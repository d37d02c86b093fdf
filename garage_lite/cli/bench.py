"""The commands for many runs: `bench` and `sweep`."""

from pathlib import Path
from typing import Annotated

import typer

from garage_lite.cli.options import ALGO_HELP, ENV_HELP, Assignments, Backend, Config, Steps
from garage_lite.cli.values import parse_option, reading_settings, split_assignments
from garage_lite.core import ConfigError
from garage_lite.core.text import one_line

app = typer.Typer()
suites = typer.Typer(help="Run benchmark suites and report on them.", no_args_is_help=True)
app.add_typer(suites, name="bench")

Folder = Annotated[
    Path | None,
    typer.Option(
        help="The folder for all runs, by default in runs/. A used one goes on where it stopped."
    ),
]
Jobs = Annotated[
    int | None, typer.Option(min=1, help="How many runs train at once. By default one per core.")
]
Ray = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS",
        help="Run on the Ray cluster at this address. 'auto' finds a running one.",
    ),
]
_BY = typer.Option(help="What to rank by: score (the return) or success (the success rate).")
Seeds = Annotated[str | None, typer.Option(help="The seeds to run, such as 1,2,3.")]


@suites.command("list")
def list_suites() -> None:
    """Show the suites that come with the library."""
    from garage_lite.bench import list_suites

    for suite in list_suites():
        print(f"{suite.name:<12} {len(suite.jobs):>4} runs  {suite.description}")


@suites.command()
def run(
    suite: Annotated[
        str, typer.Argument(help="A suite's name from `bench list`, or a suite's file.")
    ],
    out: Folder = None,
    algorithms: Annotated[
        str | None, typer.Option(help="Run only these algorithms, such as ppo,dqn.")
    ] = None,
    envs: Annotated[str | None, typer.Option(help="Run only these envs, joined by commas.")] = None,
    backends: Annotated[
        str | None, typer.Option(help="The frameworks to run on, such as torch,tf.")
    ] = None,
    seeds: Seeds = None,
    steps: Steps = None,
    assignments: Assignments = None,
    jobs: Jobs = None,
    ray: Ray = None,
) -> None:
    """Run a suite and write its report. Exits with 1 if a run failed."""
    from garage_lite.bench import load_suite, run_suite

    loaded = load_suite(
        suite,
        algorithms=algorithms,
        envs=envs,
        backends=backends,
        seeds=parse_option(seeds),
        steps=parse_option(steps),
        settings=split_assignments(assignments or ()),
    )
    out = out or Path("runs", f"bench-{loaded.name}")
    results = run_suite(loaded, out, n_jobs=jobs, ray=ray or False)
    report(out)
    raise typer.Exit(1 if any(result.error for result in results) else 0)


@suites.command()
def report(
    folder: Annotated[Path, typer.Argument(help="The folder of a suite or a sweep.")],
    by: Annotated[str | None, _BY] = None,
) -> None:
    """Write report.md, report.json and curves.png, also for a suite that is still running."""
    from garage_lite.bench.report import format_report, write_files

    text = format_report(write_files(folder, by), one_line)
    print(f"\n{text}\nThe report is in {folder}")


@app.command()
def sweep(
    algo: Annotated[str, typer.Argument(help=ALGO_HELP)],
    env: Annotated[str, typer.Argument(help=ENV_HELP)],
    vary: Annotated[
        list[str],
        typer.Option(
            metavar="NAME=VALUES",
            help="A setting to search, with a list a,b or a range a..b or log:a..b. Repeat it.",
        ),
    ],
    search: Annotated[str, typer.Option(help="How to search: grid, random or optuna.")] = "grid",
    trials: Annotated[
        int | None,
        typer.Option(min=1, help="How many trials a random or optuna search makes, 20 by default."),
    ] = None,
    seeds: Seeds = "1",
    backend: Backend = None,
    steps: Steps = None,
    assignments: Assignments = None,
    config: Config = None,
    episodes: Annotated[int, typer.Option(min=1, help="How many episodes score each run.")] = 20,
    by: Annotated[str, _BY] = "score",
    out: Folder = None,
    jobs: Jobs = None,
    ray: Ray = None,
) -> None:
    """Search an algorithm's settings. Exits with 1 if no trial finished."""
    from garage_lite import bench
    from garage_lite.recipes.destination import default_folder

    pairs = [text.partition("=")[::2] for text in vary]
    if len(dict(pairs)) < len(pairs) or not all(values for _, values in pairs):
        raise ConfigError("--vary takes NAME=VALUES, once for each name, such as lr=1e-4,1e-3.")
    out = out or default_folder("sweep", algo, env)
    with reading_settings(config, assignments, algo) as settings:
        best, *_ = bench.sweep(
            algo,
            env,
            dict(pairs),
            out,
            search=search,
            n_trials=trials,
            seeds=parse_option(seeds or "1"),
            backend=backend,
            steps=parse_option(steps),
            config=settings,
            n_episodes=episodes,
            by=by,
            n_jobs=jobs,
            ray=ray or False,
        )
    report(out)
    if best.score is None:
        raise typer.Exit(1)
    print(f"The best settings, for --config, are in {out / 'best.json'}")
