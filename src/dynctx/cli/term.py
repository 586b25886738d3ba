"""`dynctx term` records the user's own shell for the agent."""

import os
import sys
from pathlib import Path

import click


@click.command()
@click.option("--clear", is_flag=True, help="Delete this project's recordings instead.")
def term(clear: bool) -> None:
    """Run your shell and record it, so that the agent in this project can see what happened.

    Only what the terminal shows is recorded, so a password typed at a hidden prompt is not.

    \b
    dynctx term
    dynctx run "Why did my last command fail?"
    """
    import shutil
    import tempfile

    from dynctx.errors import DynctxError
    from dynctx.policy.project_settings import project_settings
    from dynctx.store.secrets import Secrets
    from dynctx.terminals.hooks import hooked_shell
    from dynctx.terminals.recorder import Recorder
    from dynctx.terminals.recordings import clear_recordings, new_recording
    from dynctx.terminals.relay import relay

    root = Path.cwd()
    shell = os.environ.get("SHELL") or "bash"
    if clear:
        click.echo(f"Deleted {clear_recordings(root)} recordings.")
        return
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise DynctxError("dynctx term needs a terminal.")
    if not shutil.which(shell):
        raise DynctxError(f"SHELL is {shell}, which can't be run.")
    settings, _ = project_settings(root, {})
    log = new_recording(root, settings.retention_days)
    click.secho(f"Recording as {log.stem} for {root}. `exit` ends it.", dim=True)
    with tempfile.TemporaryDirectory(prefix="dynctx-") as scratch:
        command, variables = hooked_shell(shell, Path(scratch))
        recorder = Recorder(log, settings.output_quota, Secrets(os.environ).redact)
        sys.exit(relay(command, os.environ | variables, recorder))
