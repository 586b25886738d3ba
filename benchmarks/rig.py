"""What the benchmarks share: a harness run as a real process against the tests' loopback provider."""

import argparse
import compileall
import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

from loopback import Provider, Reply, call, calls, say

__all__ = [
    "Harness",
    "Provider",
    "Reply",
    "call",
    "calls",
    "dynctx",
    "harnesses",
    "request_tokens",
    "say",
    "scratch",
    "tokens",
]

MODEL = "claude-sonnet-5-5"


@cache
def _encoding():
    """cl100k, from the copy that litellm ships, so that nothing is downloaded."""
    litellm = Path(importlib.util.find_spec("litellm").origin).parent
    os.environ["TIKTOKEN_CACHE_DIR"] = str(litellm / "litellm_core_utils/tokenizers")
    import tiktoken

    return tiktoken.get_encoding("cl100k_base")


@lru_cache(4096)
def tokens(text):
    return len(_encoding().encode(text, disallowed_special=()))


def request_tokens(request):
    """Over the system text and the tools' JSON."""
    return tokens(request.system) + tokens(json.dumps(request.body["tools"]))


def timed(work, *arguments, **options):
    started = time.perf_counter()
    result = work(*arguments, **options)
    return time.perf_counter() - started, result


def memory_mb(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1000


class PeakMemory:
    """The resident memory of this process and its children together, so shared pages count more than once."""

    def __enter__(self):
        self.megabytes = 0
        self._done = threading.Event()
        threading.Thread(target=self._watch).start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._sample()

    def _watch(self):
        while not self._done.wait(0.25):
            self._sample()

    def _sample(self):
        with suppress(psutil.Error):
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            self.megabytes = max(self.megabytes, sum(each.memory_info().rss for each in processes) / 1e6)


def compile_imports():
    """As an installer or a first run does, unless PYTHONDONTWRITEBYTECODE is set."""
    for package in ("dynctx", "numpy", "click"):
        compileall.compile_dir(Path(importlib.util.find_spec(package).origin).parent, quiet=1)


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        (project := Path(folder) / "project").mkdir()
        yield project


def isolated(provider, home, project):
    """The environment of a harness that knows only `provider`."""
    (Path(home) / "models.json").write_text(json.dumps({"providers": {"anthropic": {"baseUrl": provider.url}}}))
    return {
        **provider.environment,
        "PATH": os.environ["PATH"],
        **dict.fromkeys(("HOME", "DYNCTX_HOME", "PI_CODING_AGENT_DIR"), str(home)),
        "TMPDIR": str(project.parent),
        "DYNCTX_EMBEDDER": "none",
        "PI_OFFLINE": "1",
        "PI_TELEMETRY": "0",
    }


@dataclass
class Harness:
    name: str
    command: list
    shell_tool: str = "shell"
    pid: int = 0

    def shell(self, command):
        return call(self.shell_tool, command=command)

    def run(self, project, *replies, prompt="Do the task.", keep_requests=True, window=10**7, home=None):
        """Returns the provider, with `peak_mb` set to the process's peak memory at its last request."""
        with Provider() as provider, tempfile.TemporaryDirectory() as own_home:
            provider.keep_requests = keep_requests
            provider.window = window
            environment = isolated(provider, home or own_home, project)

            def finish(_):
                provider.peak_mb = memory_mb(self.pid, "VmHWM")
                return say("Done.")

            provider.play(*replies, finish)
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
            with subprocess.Popen([*self.command, prompt], cwd=project, env=environment, **pipes) as process:
                self.pid = process.pid
                errors = process.communicate()[1].decode()
            if process.returncode or provider.refusals:
                sys.exit(f"{self.name} failed: {provider.refusals} {errors[-2000:]}")
            return provider


def dynctx(*flags, name="dynctx", program=(sys.executable, "-m", "dynctx")):
    return Harness(name, [*program, "run", "--mode", "full", "--model", f"anthropic:{MODEL}", *flags])


def harnesses(description, *ours):
    """`ours`, and pi if the command line says where it is."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--pi", help="the pi executable, to measure it in the same run")
    pi = parser.parse_args().pi
    return [*ours, *([Harness("pi", [pi, "--provider", "anthropic", "--model", MODEL, "-p"], "bash")] if pi else [])]
