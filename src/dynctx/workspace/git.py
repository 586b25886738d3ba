"""git as a subprocess."""

import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

from dynctx.errors import DynctxError
from dynctx.text import one_line

UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
"""With these variables, git reads neither the user's configuration nor the system's."""

# A repository's own configuration must neither run a program nor change what is printed.
_OPTIONS = ("-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "-c", "log.showSignature=false")


def run_git(folder: Path | str, *words: str, variables: Mapping[str, str] | None = None, given: bytes = b"") -> bytes:
    """Run git in `folder`, with `given` as its input, and return its output.

    Of the `GIT_*` variables it gets only `variables`, and Ctrl-C does not reach it.
    """
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    command = ["git", "-C", str(folder), *_OPTIONS, *words]
    environment = {**inherited, **(variables or {})}
    try:
        done = subprocess.run(command, input=given, capture_output=True, env=environment, start_new_session=True)
    except FileNotFoundError as error:
        raise DynctxError("git is not installed") from error
    if done.returncode:
        raise DynctxError(f"git, in {folder}: {one_line(done.stderr.decode(errors='replace'), 300)}")
    return done.stdout
