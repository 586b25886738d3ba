"""How many of mutmut's changes to a package its own tests catch. It works on a copy of the repository."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
TESTS = {
    "context": ["tests/context"],
    "policy": ["tests/policy", "tests/foreign/test_their_settings.py", "--ignore=tests/policy/test_network.py"],
}
TRIED = {"context": "*", "policy": "*3"}
"""All of policy's changes would take two hours, so every tenth is tried."""
SETTINGS = """
[tool.mutmut]
source_paths = ["src"]
only_mutate = ["src/dynctx/{package}/*"]
also_copy = ["skills", "mcp_specs"]
pytest_add_cli_args = ["-n0", "--dist=no"]
pytest_add_cli_args_test_selection = {tests}
use_git_change_detection = false
"""


def mutmut(copy, *arguments):
    command = [sys.executable, "-m", "mutmut", *arguments]
    done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"mutmut failed: {done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout


def measure(package, copy):
    for folder in ("src", "tests", "skills", "mcp_specs"):
        shutil.copytree(REPOSITORY / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    settings = SETTINGS.format(package=package, tests=TESTS[package])
    (copy / "pyproject.toml").write_text((REPOSITORY / "pyproject.toml").read_text() + settings)
    mutmut(copy, "run", f"dynctx.{TRIED[package]}")
    lines = mutmut(copy, "results", "--all=true").splitlines()
    outcomes = Counter(line.rpartition(": ")[2] for line in lines if ": " in line)
    del outcomes["not checked"]
    caught = outcomes["killed"] + outcomes["timeout"]
    print(f"{package}: {caught} of {outcomes.total()} caught ({caught / outcomes.total():.1%}); {dict(outcomes)}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("packages", nargs="*", default=list(TESTS), help=" or ".join(TESTS))
parser.add_argument("--keep", type=Path, help="work in this folder, where `mutmut browse` then shows the survivors")
options = parser.parse_args()
with tempfile.TemporaryDirectory() as scratch:
    for name in options.packages:
        measure(name, (options.keep or Path(scratch)) / name)
