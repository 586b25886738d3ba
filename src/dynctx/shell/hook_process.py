"""Running one hook's command, with its input and output in files so that nothing it leaves running can block us."""

import asyncio
import os
import signal
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from dynctx.errors import DynctxError

_SLOW_SECONDS = 10
_LARGEST_OUTPUT = 20_000_000


class Finished(NamedTuple):
    """What a hook's command did."""

    exit_code: int
    stdout: str
    stderr: str


async def run_hook(
    words: list[str],
    given: bytes,
    folder: Path,
    environment: Mapping[str, str],
    timeout: float,
    on_slow: Callable[[], None],
) -> Finished:
    """Run a program on `given`. Raise `DynctxError`, with the rest of a sentence, if it does not start or end."""
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        stdin.write(given)
        stdin.seek(0)
        try:
            process = await asyncio.create_subprocess_exec(
                *words, stdin=stdin, stdout=stdout, stderr=stderr, cwd=folder, env=environment, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise DynctxError(f"could not be started ({error})") from error
        reminder = asyncio.get_running_loop().call_later(_SLOW_SECONDS, on_slow)
        try:
            exit_code = await asyncio.wait_for(process.wait(), timeout)
        except TimeoutError as error:
            raise DynctxError(f"was killed after {timeout:g} s") from error
        finally:
            reminder.cancel()
            if process.returncode is None:
                with suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        return Finished(exit_code, _text_of(stdout), _text_of(stderr))


def _text_of(file: IO[bytes]) -> str:
    file.seek(0)
    text = file.read(_LARGEST_OUTPUT).decode("utf-8-sig", "replace")
    return f"{text}\n[The output past {_LARGEST_OUTPUT:,} bytes was dropped.]" if file.read(1) else text
