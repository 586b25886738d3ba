"""What `edit` and `write` add to their report when a change has broken something. If all is well, that is nothing."""

import asyncio
import shlex
from pathlib import Path

from dynctx.codebase.symbols.languages import language_of, suffix_of
from dynctx.codebase.symbols.outline import syntax_errors
from dynctx.policy.actions import Action
from dynctx.session.session import Session
from dynctx.text import one_line
from dynctx.workspace.findings import Finding, data_error, new_findings, parse_python, undefined_names
from dynctx.workspace.linters import linter_for
from dynctx.workspace.text import as_text

_LARGEST_CHECKED = 1_000_000
_LINTER_SECONDS = 10
_MOST_REPORTED = 5


async def new_problems(session: Session, file: Path, old: bytes, new: bytes) -> str:
    """Return a line for each problem that a change has caused, each after a line break.

    A change that mends what an earlier one broke says so, or the model would go back to look.
    """
    before_problem = session.files.before_problem
    if report := await _problems(session, file, old, new):
        before_problem.setdefault(file, old)
    elif file in before_problem and not await _problems(session, file, before_problem[file], new):
        del before_problem[file]
        report = " No problem remains."
    return report


async def _problems(session: Session, file: Path, old: bytes, new: bytes) -> str:
    if max(len(old), len(new)) > _LARGEST_CHECKED:
        return ""
    before = as_text(old)
    after = as_text(new)
    if error := await asyncio.to_thread(_new_syntax_error, file.name, before, after):
        return f"\nNew syntax error, line {error.line}: {one_line(error.message, 200)}"
    who = "problem"
    findings: list[Finding] = []
    if linted := await _lint(session, file, before, after):
        who, findings = linted
    if not findings and suffix_of(file.name) == "py":
        who = "problem"
        if now := await asyncio.to_thread(undefined_names, after):
            findings = new_findings(await asyncio.to_thread(undefined_names, before), now)
    rows = [f"\nNew {who}, line {each.line}: {one_line(each.message, 200)}" for each in findings[:_MOST_REPORTED]]
    if len(findings) > _MOST_REPORTED:
        rows.append(f"\nAnd {len(findings) - _MOST_REPORTED} more.")
    return "".join(rows)


def _new_syntax_error(name: str, before: str, after: str) -> Finding | None:
    """A file that did not parse before may be of a dialect that we don't know, so its old errors are not reported."""
    if not (language := language_of(name)):
        error = data_error(suffix_of(name), after)
        return error if error and not (before.strip() and data_error(suffix_of(name), before)) else None
    if language.family == "python":
        parsed = parse_python(after)
        if not isinstance(parsed, SyntaxError):
            return None
        # The grammar lets bad indentation pass. Any other error that it accepts may be syntax newer than our Python.
        is_certain = isinstance(parsed, IndentationError) or syntax_errors(language, after)
        if is_certain and not isinstance(parse_python(before), SyntaxError):
            return Finding(parsed.lineno or 1, parsed.msg)
    errors = syntax_errors(language, after)
    if not errors or len(errors) <= len(earlier := syntax_errors(language, before)):
        return None
    return new_findings(earlier, errors)[0]


async def _lint(session: Session, file: Path, before: str, after: str) -> tuple[str, list[Finding]] | None:
    """Run the project's linter, if policy would let the model run it unasked."""
    if not (found := linter_for(file, session.root)):
        return None
    linter, command = found
    policy = session.policy
    action = Action("shell", shlex.join(command), sandboxed=policy.sandboxing)
    if session.settings.denies_tool("shell") or policy.judge(action, session.root).decision != "allow":
        return None

    async def findings(text: str) -> list[Finding] | None:
        sandbox = policy.sandbox if action.sandboxed else None
        output = await session.project.shell.run_program(command, text, sandbox, _LINTER_SECONDS)
        session.permissions.repair_after_commands()
        return None if output is None else linter.findings(output)

    if not (now := await findings(after)):
        return None
    earlier = await findings(before) if before else []
    return None if earlier is None else (f"{linter.program} finding", new_findings(earlier, now))
