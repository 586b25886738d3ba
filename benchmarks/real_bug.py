"""dynctx, installed from a wheel outside the checkout, fixes a bug planted in the pytest 6.2.0 source.

    uv run benchmarks/real_bug.py PATH/TO/pytest-6.2.0 --python 3.9

It runs in `auto` mode with deny rules, so its commands are sandboxed.
The model is a script. It knows the fix, but takes the failing test and the faulty file from what it is sent.
"""

import argparse
import re
import shutil
import subprocess
import sys
from pathlib import Path

from rig import call, dynctx, scratch, tokens

RIGHT = "return max(relative_tolerance, absolute_tolerance)"
WRONG = "return min(relative_tolerance, absolute_tolerance)"
TESTS = (
    "-m pytest -v -p no:cacheprovider testing/python/approx.py testing/test_mark_expression.py testing/test_pathlib.py"
)
NEEDS = "attrs<21 iniconfig packaging pluggy<1 py toml"  # Its setup.cfg no longer builds, so it runs from src.

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("source", type=Path)
parser.add_argument("--python", default="3.9", help="an interpreter that pytest 6.2.0 supports")
arguments = parser.parse_args()


def uv(*words):
    subprocess.run(["uv", "--quiet", *map(str, words)], check=True)


def script(test):
    def find_failure(request):
        log = re.search(r"\$CTX/outputs/\d+\.txt", request.result)[0]
        return call("grep", pattern=r"^_+ \w+\.test_\w+ _+$|^E +(assert|Assert)", path=log)

    def read_failure(request):
        log, line = re.match(r"(\S+)\n(\d+):", request.result).groups()
        return call("read", path=log, offset=int(line), limit=40)

    def find_code(request):
        subject = re.search(r"Test(\w+)\.test_", request.result)[1]
        return call("grep", pattern=f"class {subject}Scalar|def tolerance", path="src")

    def read_code(request):
        line = re.search(r"(\d+): +def tolerance", request.result)[1]
        return call("read", path=request.result.splitlines()[0], offset=int(line), limit=50)

    def fix(request):
        assert WRONG in request.result
        return call("edit", path=request.results[-2].splitlines()[0], old=WRONG, new=RIGHT)

    run_tests = call("shell", command=test)
    return run_tests, find_failure, read_failure, find_code, read_code, fix, run_tests


with scratch() as project:
    work = project.parent
    shutil.copytree(arguments.source, project, dirs_exist_ok=True)
    uv("build", "--wheel", "--out-dir", work, Path(__file__).parent.parent)
    uv("venv", "--python", sys.executable, work / "ours")
    uv("pip", "install", "--python", work / "ours", next(work.glob("*.whl")))
    uv("venv", "--python", arguments.python, work / "theirs")
    uv("pip", "install", "--python", work / "theirs", *NEEDS.split())
    test = f"PYTHONPATH={project}/src {work}/theirs/bin/python {TESTS}"

    faulty = project / "src/_pytest/python_api.py"
    original = faulty.read_bytes()
    faulty.write_bytes(original.replace(RIGHT.encode(), WRONG.encode()))
    (project / ".env").write_text("TOKEN=secret")
    guards = ["--mode", "auto", "--deny", "read(.env)", "--deny", "edit(testing/**)", "--deny", "git push"]
    harness = dynctx(*guards, program=[work / "ours/bin/dynctx"])
    results = harness.run(project, *script(test), prompt="The approx tests fail. Fix them.").last.results

    after = subprocess.run(test, shell=True, cwd=project, capture_output=True, text=True)
    print(f"The failing run, as the model saw it ({tokens(results[0])} tokens):\n{results[0]}\n")
    print(f"{len(results)} calls, whose results were {sum(map(tokens, results)):,} tokens in all.")
    print(f"The file is as it was released: {faulty.read_bytes() == original}")
    print(f"The tests, run afterwards: {after.stdout.splitlines()[-1].strip('= ')}")
    sys.exit(after.returncode)
