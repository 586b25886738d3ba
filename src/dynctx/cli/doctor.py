"""`dynctx doctor` and `dynctx completion`."""

from pathlib import Path
from typing import Any

import click

from dynctx.cli.options import as_settings, model_options
from dynctx.errors import DynctxError
from dynctx.text import printable

_COLOURS = {"ok": "green", "untried": "blue", "warning": "yellow", "error": "red"}


@click.command()
@click.option("--probe", is_flag=True, help="Try the model with four small requests, of about 20,000 tokens in all.")
@model_options
def doctor(probe: bool, **options: Any) -> None:
    """Check the set-up, and say how to mend it. Exits with 1 on an error.

    \b
    dynctx doctor
    dynctx doctor --probe --model gemini:gemini-3.1-pro-preview
    """
    from dynctx.cli.doctor_checks import CHECKS, Finding, without_malformed_rules
    from dynctx.policy.project_settings import project_settings

    settings, notices = project_settings(Path.cwd(), as_settings(options))
    usable = without_malformed_rules(Path.cwd(), settings)
    checks = dict(CHECKS)
    if probe:
        from dynctx.cli.doctor_probe import probed_model

        checks["model"] = probed_model
    failed = False

    def show(name: str, finding: Finding) -> None:
        click.echo(f"{click.style(finding.level.ljust(8), _COLOURS[finding.level])}{name:10}{printable(finding.text)}")

    for notice in notices:
        show("settings", Finding("warning", notice))
    for name, check in checks.items():
        try:
            findings = list(check(Path.cwd(), settings if name == "rules" else usable))
        except (DynctxError, OSError) as error:
            findings = [Finding("error", str(error))]
        for finding in findings:
            show(name, finding)
            if finding.level == "error":
                failed = True
    raise SystemExit(int(failed))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that completes dynctx's commands in a shell.

    \b
    eval "$(dynctx completion bash)"
    dynctx completion fish > ~/.config/fish/completions/dynctx.fish
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    click.echo(completer(context.find_root().command, {}, "dynctx", "_DYNCTX_COMPLETE").source())
