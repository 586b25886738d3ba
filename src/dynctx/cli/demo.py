"""`dynctx demo`."""

import click


@click.command()
@click.option("--model", "-m", metavar="PROVIDER:NAME", help="Run it on a real model, at your expense.")
def demo(model: str | None) -> None:
    """Fix a bug twice, with the controls and with the strategies, and compare the ledgers. Needs no key.

    \b
    dynctx demo
    dynctx demo --model anthropic:claude-sonnet-5-5
    """
    import asyncio

    from dynctx import tables
    from dynctx.display import describe_call, one_line
    from dynctx.errors import DynctxError
    from dynctx.events import Event, ToolStarted
    from dynctx.lab.demo import PRICED_AS, TASK, run_trial

    def watch(event: Event) -> None:
        if isinstance(event, ToolStarted):
            click.secho(f"  > {describe_call(event.name, event.arguments)}", fg="cyan")

    click.echo(f"Task, on a scratch project: {TASK}")
    trials = {}
    for name, static in (("Controls", True), ("Strategies", False)):
        click.secho(f"\n{name}", bold=True)
        trial = trials[name] = asyncio.run(run_trial(model, static=static, watch=watch))
        if trial.result.status == "error":
            raise DynctxError(trial.result.reason)
        click.echo(f"  {one_line(trial.result.reason or trial.result.text, 200)}")
        click.echo(f"  The check {'passes' if trial.solved else 'still fails'}, after {trial.result.steps} steps.")
    click.echo()
    tables.show(tables.side_by_side({name: trial.result.usage for name, trial in trials.items()}))
    if model:
        click.echo("\nOne run each, so chance may explain a difference. Shares are estimates.")
        return
    click.echo(
        "\nThe loop and the tools are real. The model is a script that sees only what a model would\n"
        f"be sent; its tokens are estimated and priced as {PRICED_AS}. For a real one, add --model."
    )
    if not all(trial.solved for trial in trials.values()):
        raise DynctxError("The script did not solve the task. Do your settings deny or limit it?")
