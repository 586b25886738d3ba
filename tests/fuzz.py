"""Coverage-guided fuzzing of our own parsers. pytest does not run it; what it finds is kept as an ordinary test.

uv run --with atheris tests/fuzz.py planner|terminal|policy|importers -max_total_time=600
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["dynctx"]):
    import re2

    from dynctx.codebase.grep.plan import BOUNDARY, AllOf, Pattern, plan
    from dynctx.config.settings import Settings
    from dynctx.errors import DynctxError
    from dynctx.lab.replay.formats.reading import read_recordings
    from dynctx.lab.replay.report import replay
    from dynctx.policy.actions import Action
    from dynctx.policy.grants import rules_for
    from dynctx.policy.policy import Policy
    from dynctx.shell.plaintext import PlainText
    from dynctx.store.context import ContextFolder
    from dynctx.workspace.ripgrep import Ripgrep

SCRATCH = Path(tempfile.mkdtemp(prefix="fuzz-"))
os.environ["DYNCTX_HOME"] = str(SCRATCH / "home")
QUIET = re2.Options()
QUIET.log_errors = False
CALL = {"id": "1", "name": "Bash", "input": {"command": "ls"}, "type": "tool_use"}
SEEDS = {
    "planner": [
        r"(?i)a(b|cd)+[e-g]{2,3}\bx?\x41\.$" + "\nabefA.",
        r"[[:alpha:]&&[^a]]\p{L}(?P<n>ab)*?\u{41}" + "\nbcA",
    ],
    "terminal": ["\x03a\x1b[31mb\x1b]0;t\x07\r\n50%\r99%\bé\n"],
    "policy": [
        'a=1 git -C x log "$(rm ~/y)" <<E | sudo tee *.c >$CTX/z\n$x\nE',
        "cd ..; bash -c 'cat {a,b}' && grep -r x",
    ],
    "importers": [
        json.dumps(
            {
                "schema_version": "ATIF-v1.7",
                "agent": {"name": "a", "model_name": "m"},
                "steps": [
                    {"source": "user", "message": "u"},
                    {
                        "source": "agent",
                        "timestamp": "2026-01-01T00:00:00Z",
                        "tool_calls": [{"tool_call_id": "1", "function_name": "read", "arguments": {"path": "a"}}],
                        "observation": {"results": [{"content": "r"}]},
                        "metrics": {"prompt_tokens": 9, "cached_tokens": 1},
                    },
                ],
            }
        ),
        json.dumps(
            {
                "messages": [
                    {"role": role, "content": "```bash\nls\n```"} for role in ("system", "user", "assistant", "user")
                ]
            }
        ),
        json.dumps({"type": "assistant", "message": {"id": "m", "content": [CALL], "usage": {"input_tokens": 9}}})
        + "\n"
        + json.dumps(
            {"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": "1", "content": "r"}]}}
        ),
        '{"type":"user","text":"u"}\n{"type":"response","parts":[{"kind":"text","text":"t"}]}',
    ],
}


def holds(need, line):
    if isinstance(need, str):
        return all(piece in line for piece in need.lower().split(BOUNDARY))
    return (all if isinstance(need, AllOf) else any)(holds(part, line) for part in need.parts)


def planner(data):
    """A line that matches has what the plan needs. RE2 picks the suspects, and ripgrep has the last word."""
    text, _, line = data.decode(errors="ignore").partition("\n")
    if not (found := plan(Pattern((text,)))) or not line.isascii() or holds(found.need, line.lower()):
        return
    with suppress(re2.error, DynctxError, subprocess.SubprocessError):
        if re2.search(text, line, QUIET):
            (SCRATCH / "line").write_text(line)
            assert not list(Ripgrep(SCRATCH, ["line"], Pattern((text,)).flags()).lines()), (text, line)


def terminal(data):
    """It is valid, plain, and the same however it is cut into pieces."""

    def cleaned(size):
        text = PlainText()
        return b"".join([*(text.feed(data[at : at + size]) for at in range(0, len(data), size)), text.finish()])

    whole = cleaned(len(data) + 1)
    assert not re.search("[\0-\x08\x0b-\x1f\x7f]", whole.decode())
    assert cleaned(1 + sum(data[:1])) == whole


def policy(data):
    """It always answers, and a deny rule never loosens the answer. Nothing is run."""
    action = Action("shell", data.decode(errors="ignore").replace("\0", ""))
    order = ["allow", "ask", "deny"]
    plain, strict = (order.index(each.judge(action, SCRATCH).decision) for each in POLICIES)
    assert strict >= plain
    if rules := rules_for(action):
        POLICIES[0].would_allow(action, SCRATCH, rules)


def importers(data):
    (file := SCRATCH / "run.json").write_bytes(data)
    with suppress(DynctxError):
        for recording in read_recordings(file, str):
            replay(recording, None, None, 200_000)


POLICIES = [
    Policy(SCRATCH, ContextFolder(SCRATCH / "ctx"), Settings(deny=deny)) for deny in ([], ["rm *", "read(.env)"])
]
name = sys.argv.pop(1)
(corpus := SCRATCH / "corpus").mkdir()
for number, seed in enumerate(SEEDS[name]):
    (corpus / str(number)).write_text(seed)
atheris.Setup([*sys.argv, str(corpus), "-timeout=20", f"-artifact_prefix={SCRATCH}/"], globals()[name])
atheris.Fuzz()
