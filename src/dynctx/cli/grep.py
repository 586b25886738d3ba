"""`dynctx grep` runs ripgrep on only the files that the index says can match."""

import gc
import os
import sys
from contextlib import suppress
from pathlib import Path

import click


class _Verbatim(click.Command):
    """A command that leaves all its arguments, `--` included, for ripgrep to parse."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args in ([], ["-h"], ["--help"]) else ["--", *args])


@click.command(cls=_Verbatim)
@click.argument("words", nargs=-1, required=True, metavar="PATTERN [PATH...]")
def grep(words: tuple[str, ...]) -> None:
    """Search files by regular expression, with ripgrep's flags, output and exit codes.

    On a large tree the index says which files can match. It is built in the background on first use.
    It is quickest while a session, `dynctx serve mcp` or `dynctx index --watch` runs in the project.

    \b
    dynctx grep -n 'def \\w+_test' src
    dynctx grep -i -g '*.py' -C2 deadlock
    """
    gc.disable()  # The process is about to be replaced.
    from dynctx.codebase.grep.client import input_is_piped, run_ripgrep
    from dynctx.codebase.grep.oneshot import quickest
    from dynctx.workspace.ripgrep import executable

    root = Path.cwd()
    arguments = list(words)
    when = os.environ.get("DYNCTX_GREP_INDEX", "").lower()
    if when != "never":
        arguments, stale = quickest(arguments, root, always=when == "always", piped=input_is_piped())
        if stale:
            _build_in_background(root)
    sys.stdout.flush()
    run_ripgrep(executable(), arguments)


def _build_in_background(root: Path) -> None:
    from dynctx.codebase.grep.manager import build_detached
    from dynctx.errors import DynctxError
    from dynctx.policy.project_settings import project_settings

    with suppress(DynctxError, OSError):
        if project_settings(root, {})[0].grep_index != "never":
            build_detached(root)
