"""`dynctx ab` runs an experiment, and `dynctx report` makes its report again."""

from pathlib import Path
from typing import Any

import click

from dynctx.cli.options import FILE, FOLDER, agent_options, as_settings, repos_option


@click.command()
@click.argument("file", metavar="TASKS", type=FILE)
@click.option(
    "--arm",
    "specs",
    multiple=True,
    metavar="ARM",
    help="static, dynamic, dynamic-fold, static+search, or 'NAME KEY=VALUE...'. The first is the baseline.",
)
@click.option("--arms", "arms_file", type=FILE, help="A TOML file with a table of settings for each arm.")
@click.option("--ablate", is_flag=True, help="Add dynamic, and an arm without each strategy.")
@click.option("--repeats", type=click.IntRange(1, 1000), default=3, show_default=True, metavar="N")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="dynctx-ab",
    show_default=True,
    help="The same folder carries an experiment on.",
)
@click.option(
    "--budget",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=25,
    show_default=True,
    metavar="USD",
    help="A cap on the whole experiment.",
)
@click.option(
    "--jobs", "-j", type=click.IntRange(1, 64), default=4, show_default=True, metavar="N", help="Runs at a time."
)
@click.option("--judge", metavar="PROVIDER:NAME", help="Grades by the rubrics. By default, the baseline's model.")
@click.option("--yes", "-y", is_flag=True, help="Start without asking.")
@repos_option
@agent_options
def ab(
    file: Path,
    specs: tuple[str, ...],
    arms_file: Path | None,
    ablate: bool,
    repeats: int,
    out: Path,
    budget: float,
    jobs: int,
    judge: str | None,
    yes: bool,
    repos: Path | None,
    **options: Any,
) -> None:
    """Run the same tasks under several arms, and report what differs.

    \b
    dynctx ab tasks.jsonl --arm static --arm dynamic
    dynctx ab tasks.jsonl --arm dynamic --arm 'theirs mcp_config=server.json deny_tools=grep'
    dynctx ab tasks.jsonl --arm dynamic --arm 'claude command="claude -p {prompt}"'
    """
    from dynctx.cli.experiments import run_experiment, show_results
    from dynctx.lab.ab.arms import read_arms
    from dynctx.lab.ab.setup import design

    arms = read_arms(specs, arms_file, ablate=ablate, shared=as_settings(options))
    experiment = design(file, repos, arms, repeats, judge)
    code = run_experiment(experiment, file, out, budget=budget, jobs=jobs, ask=not yes and options["mode"] != "full")
    empty = show_results(out)
    raise SystemExit(code or empty)


@click.command()
@click.argument("out", metavar="FOLDER", type=FOLDER)
def report(out: Path) -> None:
    """Make an experiment's report again from its journals. Needs no model.

    \b
    dynctx report dynctx-ab
    """
    from dynctx.cli.experiments import show_results

    raise SystemExit(show_results(out))
