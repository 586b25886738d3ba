"""How soon dynctx is ready. Each figure is the median of rounds in which all the commands take turns.

Targets: `--help` takes at most 0.25 s more than bare Python. `run` makes its first request in 0.85 of the time that
importing pydantic-ai's Anthropic model takes. Resuming 160 steps adds under a second.
"""

import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

from rig import call, compile_imports, dynctx, harnesses, say, scratch, timed

ROUNDS = 11
STEPS = 160


def whole_command(*command):
    return timed(subprocess.run, command, stdout=subprocess.DEVNULL, check=True)[0]


def bare_import():
    """Seconds from launch to the end of the import. The interpreter's exit is not counted."""
    program = "import os, pydantic_ai.models.anthropic; os._exit(0)"
    return whole_command(sys.executable, "-c", program)


def to_first_request(harness, project, stored=None):
    arrived = []

    def reply(_):
        arrived.append(time.perf_counter())
        return say("Done.")

    home = project.parent / "home"
    shutil.rmtree(home, ignore_errors=True)
    shutil.copytree(stored or project.parent / "empty", home)
    launched = time.perf_counter()
    harness.run(project, reply, home=home)
    return arrived[0] - launched


compile_imports()
with scratch() as project:
    (project / "a.py").write_text("def area(width, height):\n    return width * height\n\n" * 40)
    long_session = project.parent / "long"
    for folder in (long_session, project.parent / "empty"):
        folder.mkdir()
    dynctx().run(project, *[call("shell", command="cat a.py")] * STEPS, home=long_session, keep_requests=False)
    measures = {
        "python": partial(whole_command, sys.executable, "-c", "pass"),
        "--help": partial(whole_command, Path(sys.executable).with_name("dynctx"), "--help"),
        "import": bare_import,
        "resumed": partial(to_first_request, dynctx("--continue"), project, long_session),
        **{each.name: partial(to_first_request, each, project) for each in harnesses(__doc__, dynctx())},
    }
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(ROUNDS)]

seconds = {name: median(each[name] for each in rounds) for name in measures}
print(f"python {seconds['python']:.3f} s; dynctx --help +{seconds['--help'] - seconds['python']:.3f} s")
print(f"import pydantic_ai.models.anthropic: {seconds['import']:.2f} s")
for name in [name for name in ("dynctx", "pi") if name in seconds]:
    print(
        f"{name}, to its first request: {seconds[name]:.2f} s ({seconds[name] / seconds['import']:.2f} of the import)"
    )
print(f"resuming {STEPS} steps: {seconds['resumed'] - seconds['dynctx']:+.2f} s")
