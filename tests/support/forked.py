"""The command line in a process of its own, forked from one that has the slow imports behind it."""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from dynctx.cli import main

_SERVER = multiprocessing.get_context("forkserver")
_SERVER.set_forkserver_preload(["dynctx.harness.harness", "pydantic_ai.models.anthropic", __name__])


class Forked:
    """Leaving a `with` waits for it. `returncode`, `stdout` and `stderr` are there once it has ended."""

    def __init__(self, *arguments, input=""):
        self._folder = tempfile.TemporaryDirectory()
        streams = [Path(self._folder.name, name) for name in ("in", "out", "err")]
        for stream, text in zip(streams, (input, "", ""), strict=True):
            stream.write_bytes(text.encode())
        self._streams = streams
        self._process = _SERVER.Process(target=_run, args=(list(map(str, arguments)), dict(os.environ), streams))
        self._process.start()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            self.kill()
        self.wait()

    def send_signal(self, number):
        os.kill(self._process.pid, number)

    def kill(self):
        self._process.kill()

    def wait(self):
        self._process.join()
        with self._folder:
            self.stdout, self.stderr = (stream.read_text() for stream in self._streams[1:])
        self.returncode = self._process.exitcode
        return self


def dynctx(*arguments, **options):
    return Forked(*arguments, **options).wait()


def _run(arguments, environment, streams):
    os.environ.clear()
    os.environ.update(environment)
    for number, stream in enumerate(streams):
        os.dup2(os.open(stream, os.O_RDWR), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    main(arguments, prog_name="dynctx")
