"""`dynctx fit` fits the search ranking's weights to examples."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from dynctx.cli.index import progress_bar
from dynctx.errors import DynctxError

if TYPE_CHECKING:
    from dynctx.codebase.search.examples import Example
    from dynctx.codebase.search.fit import Case

_FEWEST_EXAMPLES = 30
_HELD_OUT = 0.3


@click.command()
@click.argument("questions", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="With QUESTIONS: where the weights go.")
@click.option("--forget", is_flag=True, help="Go back to the weights that dynctx ships.")
def fit(questions: Path | None, out: Path | None, forget: bool) -> None:
    """Fit the weights of `search` to this project's commits and sessions, and keep them if they do better.

    With QUESTIONS, a JSONL file of {"repo", "query", "gold_files"}, fit them from nothing instead, and score each
    repository with weights fitted on the others.

    \b
    dynctx fit
    dynctx fit questions.jsonl --out weights.json
    """
    from dynctx.codebase.search.weights import project_file

    if forget:
        project_file(Path.cwd()).unlink(missing_ok=True)
        click.echo("This project has the shipped weights.")
    elif questions:
        _from_questions(questions, out)
    elif out:
        raise click.UsageError("--out goes with QUESTIONS.")
    else:
        _from_project(Path.cwd())


def _from_project(root: Path) -> None:
    """Fit on the project's older examples, and keep the weights if they do better on the newest."""
    from dynctx.codebase.search import fit as fitting
    from dynctx.codebase.search import weights
    from dynctx.codebase.search.examples import from_project

    examples = from_project(root)
    if len(examples) < _FEWEST_EXAMPLES:
        raise DynctxError(
            f"The commits and sessions here give {len(examples)} examples, and {_FEWEST_EXAMPLES} are needed."
        )
    cases = _cases(root, examples)
    cut = int(len(examples) * (1 - _HELD_OUT))
    fitted = fitting.fit(cases[:cut], weights.shipped())
    before = fitting.quality(cases[cut:], weights.for_project(root))
    after = fitting.quality(cases[cut:], fitted)
    click.echo(
        f"Fitted on {cut} examples. NDCG@10 on the newest {len(cases) - cut}: {before:.3f} before, {after:.3f} after."
    )
    if after > before:
        weights.save(fitted, weights.project_file(root))
        click.echo("The new weights are kept.")
    else:
        click.echo("They are no better, so nothing has changed.")


def _from_questions(file: Path, out: Path | None) -> None:
    """Score each repository with weights fitted on the others, and save weights fitted on all to `out`."""
    from dynctx.codebase.search import fit as fitting
    from dynctx.codebase.search import weights
    from dynctx.codebase.search.examples import from_file
    from dynctx.codebase.search.query import KINDS

    projects: dict[str, list[Case]] = {}
    for (project, folder), examples in from_file(file).items():
        projects.setdefault(project, []).extend(_cases(folder, examples))
    if len(projects) < 2:
        raise DynctxError(f"{file} must have at least two repositories, so that one can be left out.")
    scored = [
        (case.kind, fitting.quality([case], fitted))
        for name, fitted in fitting.leaving_each_out(projects).items()
        for case in projects[name]
    ]
    for kind in KINDS:
        if scores := [score for case_kind, score in scored if case_kind == kind]:
            click.echo(
                f"{kind}: NDCG@10 {sum(scores) / len(scores):.3f} on {len(scores)} questions, each repository left out"
            )
    if out:
        weights.save(fitting.fit([case for cases in projects.values() for case in cases]), out)


def _cases(root: Path, examples: list["Example"]) -> list["Case"]:
    """Index the project at `root`, and return each example as a case to fit on."""
    from dynctx.codebase.indexes import Indexes
    from dynctx.codebase.search.ranking import case
    from dynctx.policy.project_settings import project_settings

    with closing(Indexes(root, project_settings(root, {})[0])) as indexes, progress_bar("search") as progress:
        indexes.ranked.build(progress)
        with indexes.ranked.current(None) as current:
            return [case(current, each.query, each.right) for each in examples]
