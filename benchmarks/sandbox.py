"""What a sandboxed `true` costs on a real tree, with and without files to guard.

    uv run benchmarks/sandbox.py PATH/TO/django-4.1 [--against PATH/TO/ANOTHER/CHECKOUT]

The time is that from one request to the next, so it includes all that the harness does for the call.
Checkpoints are off, as they are paid for once a turn and not for each call.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path

from rig import call, dynctx, scratch

CALLS = 30
ROUNDS = 2
RULES = ["--deny", "read(.env)", "--deny", "read(*.pem)", "--deny", "edit(docs/**)"]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("tree", type=Path)
parser.add_argument("--against", type=Path, help="another checkout of dynctx, to measure in the same run")
arguments = parser.parse_args()

programs = {"this checkout": [sys.executable, "-m", "dynctx"]}
if arguments.against:
    programs["the other"] = ["env", f"PYTHONPATH={arguments.against.resolve()}/src", *programs["this checkout"]]


def gaps(project, program, flags):
    """The milliseconds that each call took."""
    times = []

    def reply(request):
        assert not times or request.result == "Exit code 0. No output.", request.result
        times.append(time.perf_counter() * 1000)
        return call("shell", command="true")

    harness = dynctx("--mode", "auto", *flags, program=["env", "DYNCTX_CHECKPOINTS=false", *program])
    harness.run(project, *[reply] * CALLS)
    return [later - earlier for earlier, later in pairwise(times)]


def report(title, project, flags):
    runs = {name: [] for name in programs}
    for _ in range(ROUNDS):
        for name, program in programs.items():
            runs[name].append(gaps(project, program, flags))
    for name, each in runs.items():
        first = statistics.median(run[0] for run in each)
        later = statistics.median(gap for run in each for gap in run[1:])
        print(f"{title}, {name}: {later:.1f} ms a call; the first {first:.0f} ms")


with scratch() as project:
    shutil.copytree(arguments.tree, project, dirs_exist_ok=True)
    identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (["init"], ["add", "."], [*identity, "-c", "gc.auto=0", "commit", "-m", "all"], ["gc"]):
        subprocess.run(["git", *words], cwd=project, check=True, capture_output=True)
    report("Nothing to guard", project, [])
    (project / ".env").write_text("TOKEN=1")
    (project / "django/conf/secrets.yml").write_text("token: 1")
    (project / "django/.cursorignore").write_text("secrets.yml")
    report("Three rules and a hidden file", project, RULES)
    subprocess.run(["git", "add", "django/conf/secrets.yml"], cwd=project, check=True)
    report("The same, with the hidden file tracked by git", project, RULES)
