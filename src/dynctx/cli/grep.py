"""`dynctx grep`: ripgrep, told by the index which files it need read."""

import gc
import os
import signal
import stat
import sys
from contextlib import suppress
from pathlib import Path

import click


class _Verbatim(click.Command):
    """The words are ripgrep's to read, `--` included."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if args in ([], ["-h"], ["--help"]) else ["--", *args])


@click.command(cls=_Verbatim)
@click.argument("words", nargs=-1, required=True, metavar="PATTERN [PATH...]")
def grep(words: tuple[str, ...]) -> None:
    """Search files by regular expression, with ripgrep's flags, output and exit codes.

    On a large tree the index says which files can match. It is built in the background on first use.

    \b
    dynctx grep -n 'def \\w+_test' src
    dynctx grep -i -g '*.py' -C2 deadlock
    """
    gc.disable()  # The process is about to be replaced.
    from dynctx.codebase.grep.oneshot import quickest
    from dynctx.workspace.ripgrep import executable

    root, arguments = Path.cwd(), list(words)
    when = os.environ.get("DYNCTX_GREP_INDEX", "").lower()
    if when != "never":
        arguments, stale = quickest(arguments, root, always=when == "always", piped=_input_is_piped())
        if stale:
            _build_behind(root)
    sys.stdout.flush()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(executable(), ["rg", "--no-config", *arguments])


def _input_is_piped() -> bool:
    """With no path, ripgrep then searches its input."""
    with suppress(OSError):
        mode = os.fstat(0).st_mode
        return stat.S_ISREG(mode) or stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)
    return False


def _build_behind(root: Path) -> None:
    from dynctx.codebase.grep.manager import build_detached
    from dynctx.errors import DynctxError
    from dynctx.policy.project_settings import project_settings

    with suppress(DynctxError, OSError):
        if project_settings(root, {})[0].grep_index != "never":
            build_detached(root)
