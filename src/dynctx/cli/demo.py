"""`dynctx demo` shows the strategies at work on one bug, or runs the bundled suite as an experiment."""

import gc

import click


@click.command()
@click.option("--suite", is_flag=True, help="Run all ten tasks as an experiment, with a report.")
@click.option("--model", "-m", metavar="PROVIDER:NAME", help="Run the suite on a real model, at your expense.")
def demo(suite: bool, model: str | None) -> None:
    """Watch a scripted model fix a bug, and compare its bill with the control's. Needs no key.

    \b
    dynctx demo
    dynctx demo --suite
    dynctx demo --model anthropic:claude-sonnet-5-5
    """
    if suite or model:
        _run_the_suite(model)
    else:
        gc.disable()  # The demo is short, and collections would only slow its imports.
        from dynctx.cli.demo_story import tell

        tell()


def _run_the_suite(model: str | None) -> None:
    import shutil

    from dynctx.cli.experiments import run_experiment, show_results
    from dynctx.cli.output import show_table
    from dynctx.config.paths import home, private_folder
    from dynctx.events import Usage
    from dynctx.lab.ab.arms import read_arms
    from dynctx.lab.ab.setup import design
    from dynctx.lab.demo import SUITE
    from dynctx.lab.scripted import SCRIPT
    from dynctx.ledger import tables

    out = private_folder(home()) / "demo"
    shutil.rmtree(out, ignore_errors=True)
    arms = read_arms((), None, ablate=False, shared={"model": model or SCRIPT, "mode": "auto", "max_steps": 60})
    code = run_experiment(design(SUITE, None, arms, 1, None), SUITE, out, budget=5, jobs=2, ask=bool(model))

    def show_ledgers(arms: dict[str, dict[str, object]]) -> None:
        usages = {name: Usage.model_validate(usage) for name, usage in arms.items()}
        click.echo("\nThe arm dynamic has every strategy on. The arm static has each one's control instead.\n")
        show_table(tables.side_by_side(usages))

    raise SystemExit(show_results(out, first=show_ledgers) or code)
