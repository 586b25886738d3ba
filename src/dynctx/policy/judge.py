"""Judging a path or a command line, under the mode and the rules as they stand."""

import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from dynctx.config.settings import Mode
from dynctx.policy.actions import ALLOW, Verdict
from dynctx.policy.command_paths import Places
from dynctx.policy.commands import Script, Simple, Word
from dynctx.policy.guards import Guards
from dynctx.policy.reach import Reach, Risk, shows_only_names
from dynctx.policy.readonly import files_looked_at
from dynctx.policy.rules import Rule, Rules
from dynctx.policy.survey import Survey
from dynctx.sandbox.box import Sandbox
from dynctx.store.context import ContextFolder
from dynctx.text import first_few
from dynctx.workspace.hidden import HiddenFiles

_MOST_NAMED = 3


@dataclass(frozen=True)
class Judge:
    """Gives verdicts on files and scripts. `Policy` makes one for each action, and describes these fields."""

    root: Path
    context: ContextFolder
    mode: Mode
    edits_allowed: bool
    allow: Rules
    guards: Guards
    survey: Survey
    sandbox: Sandbox
    judged_later: list[tuple[str, ...]]

    @property
    def sandboxing(self) -> bool:
        return self.mode == "auto" and not self.sandbox.problem

    def file(self, kind: str, path: Path, hidden: HiddenFiles) -> Verdict:
        """Judge a read or an edit, both by the path as it is named and by where its links lead."""
        named = Path(os.path.normpath(path))
        real = Path(os.path.realpath(path))
        for form in dict.fromkeys((named, real)):
            if rule := self.guards.denying_rule(kind, form):
                return denied_by(rule)
            if hider := hidden.hider(form, os.path.isdir(real)):  # noqa: PTH112
                return Verdict("deny", f"{self._name(named)} is hidden by {self._name(hider)}")
            if self.guards.is_secret(form):
                return Verdict("deny", f"{self._name(named)} is out of sight, as credentials and sandbox_hide are")
        if real == self.context.todo:
            return ALLOW
        inside = any(map(real.is_relative_to, [self.root, *self.guards.added]))
        allowed = bool(self.allow.for_path(kind, real))
        name = self._name(real)
        if kind == "read":
            if allowed or real.is_relative_to(self.context.path) or self.mode == "full":
                return ALLOW
            if inside:
                private = self.guards.is_private(real)
                return asking(f"reading {name}, a protected file,", f"read({name})") if private else ALLOW
            return asking(f"reading {name}, outside the project,", f"read({name})")
        if not inside:
            return self.change(f"writing {name}, outside the project,", f"edit({name})", allowed=allowed)
        if self.guards.is_protected(real):
            return self.change(f"writing {name}, a protected file,", f"edit({name})", allowed=allowed)
        verdict = self.change(
            f"writing {name}", f"edit({name})", allowed=allowed or self.mode == "auto" or self.edits_allowed
        )
        return Verdict("ask", verdict.reason, ("--mode auto",)) if verdict.decision == "ask" else verdict

    def script(self, script: Script, folder: Path, *, sandboxed: bool) -> Verdict:
        """Judge a command line by the strictest verdict on any of its parts."""
        if rule := covering_rule(script, self.guards.deny):
            return denied_by(rule)
        verdicts = list(self._parts(script, folder, sandboxed=sandboxed))
        everything = any(rule.pattern == "*" for rule in self.allow.of_kind("shell"))
        if not script.complete and self.guards.deny.of_kind("shell"):
            reason = "a command that can't be checked against the deny rules"
            if self.mode in ("full", "read-only"):
                return Verdict("deny", f"this is {reason}. Name each program plainly, and pipe no code into a shell")
            verdicts.append(Verdict("ask", f"{reason} needs approval"))
        elif not (script.understood or sandboxed):
            verdicts.append(self.change("a command that can't be fully parsed", None, allowed=everything))
        return _strictest(verdicts)

    def _parts(self, script: Script, folder: Path, *, sandboxed: bool) -> Iterator[Verdict]:
        """Yield verdicts on the commands and redirections of a script.

        In the sandbox the mounts do the guarding, and a denial here only says so sooner and more clearly.
        """
        places = Places(script, folder, self.context)
        hidden = self.guards.hidden_files()
        loops = Simple([Word("for", True), *script.loop_values])
        for command in (*script.commands, *script.nested, loops):
            yield from self._named_files(command, places, hidden, sandboxed=sandboxed)
        if sandboxed:
            yield from self._git_that_would_stop_halfway(script, places)
        else:
            yield from self._outside_the_sandbox(script, places, hidden)
        for kind, words in (("read", script.reads), ("edit", script.writes)):
            for word in words:
                paths = places.paths(word)
                if paths is None and not sandboxed:
                    yield self.change(f"redirecting to {_short(word.text)}", None, allowed=False)
                verdicts = (self.file(kind, path, hidden) for path in paths or ())
                yield from (verdict for verdict in verdicts if not sandboxed or verdict.decision == "deny")

    def _named_files(
        self, command: Simple, places: Places, hidden: HiddenFiles, *, sandboxed: bool
    ) -> Iterator[Verdict]:
        """Yield a verdict for each guarded file among the arguments of a command."""
        if sandboxed and shows_only_names(command):
            return
        program = command.words[0].text if command.words else ""
        for path in places.named_by(command):
            if rule := self.guards.deny.for_path("read", path):
                yield denied_by(rule)
            elif sandboxed and program in ("rm", "mv") and path == self.guards.top / ".git":
                yield Verdict("deny", "the sandbox keeps .git from being removed. With no_sandbox, the user is asked")
            elif sandboxed and program != "git":  # Only git can show a file that the mounts cover.
                continue
            elif hidden.hider(path, path.is_dir()) or self.guards.is_secret(path):
                yield self.change(f"naming the hidden {self._name(path)}", None, allowed=False)

    def _git_that_would_stop_halfway(self, script: Script, places: Places) -> Iterator[Verdict]:
        """Yield a denial for each git command that would have to write a guarded file in the sandbox."""
        if not places.folders:
            return
        for command in script.commands:
            texts = [word.text for word in command.words]
            if texts[:1] != ["git"] or not all(word.literal for word in command.words):
                continue
            if files := self.sandbox.files_blocking_git(texts[1:], places.folders[-1]):
                reason = (
                    f"`{_short(command.quoted())}` would stop halfway, as it must write "
                    f"{first_few(files, _MOST_NAMED)}, which the sandbox guards. "
                    "Nothing was run. With no_sandbox, the user is asked"
                )
                if texts[1] == "stash" and {"pop", "apply"}.isdisjoint(texts):
                    reason += ". To stash only other files, use `git stash push -- PATHS`"
                yield Verdict("deny", reason)

    def _outside_the_sandbox(self, script: Script, places: Places, hidden: HiddenFiles) -> Iterator[Verdict]:
        """Judge each command by the files that it could reach, and by the allow rules."""
        reach = Reach(self.guards, self.survey, places)
        if self.mode != "full" or self.guards.deny.patterns("read") or self.guards.deny.patterns("edit"):
            for command in script.commands + script.nested:
                if not self._is_judged_later(command) and (risk := reach.risk(command)):
                    yield self._risky(command, risk)
        for command in script.commands:
            # A sandboxed command can leave a repository in which even `git status` runs a program.
            if self.mode == "full" or self.sandboxing or not self._only_looks(command, places, hidden):
                text = command.quoted()
                wanted = f"{command.words[0].text} *" if command.words and not command.assignments else text
                what = f"running `{_short(text)}`"
                if self.sandboxing:
                    what += " outside the sandbox"
                yield self.change(what, _short(wanted), allowed=bool(self.allow.for_command(command)))

    def _risky(self, command: Simple, risk: Risk) -> Verdict:
        """Judge a command that could reach a guarded file. Only a rule that spells it out allows it."""
        text = command.quoted()
        what = f"`{_short(text)}`, which could {risk.reason},"
        if self.mode == "full" and risk.breaks_a_rule:
            return Verdict("deny", f"{what} can't be checked against the deny rules. Name each file plainly")
        spelt_out = any(rule.is_exact and rule.matches_command(command) for rule in self.allow.of_kind("shell"))
        return self.change(f"running {what}", None if "*" in text else _short(text), allowed=spelt_out)

    def _is_judged_later(self, command: Simple) -> bool:
        """Return whether the command only brings another action back to this policy."""
        texts = tuple(word.text for word in command.words)
        return not command.assignments and any(texts[: len(start)] == start for start in self.judged_later)

    def _only_looks(self, command: Simple, places: Places, hidden: HiddenFiles) -> bool:
        """Return whether the command changes nothing, and names only files that may be read unasked."""
        if self._is_judged_later(command):
            return True
        names = files_looked_at(command)
        folders = places.folders
        if names is None or folders is None:
            return False
        if command.words[0].text == "git" and any(map(self._in_bare_repository, folders)):
            return False
        paths = list(folders) if command.words[0].text != "cd" else []
        for name in filter(None, names):
            if (found := places.paths(Word(name, True))) is None:
                return False
            paths += filter(os.path.lexists, found)
        return all(self.file("read", path, hidden) == ALLOW for path in paths)

    def _in_bare_repository(self, folder: Path) -> bool:
        """Return whether a folder lies in a bare repository inside the project.

        A clone can carry one as plain files, and git would run the programs that its config names.
        """
        inside = (step for step in (folder, *folder.parents) if step.is_relative_to(self.root))
        return any(os.path.lexists(step / "HEAD") for step in inside)

    def change(self, what: str, rule: str | None, *, allowed: bool) -> Verdict:
        """Apply the mode to something that may change files. `rule` is the allow rule to suggest."""
        if self.mode == "read-only":
            return Verdict("deny", f"{what} is not allowed in read-only mode")
        return ALLOW if allowed or self.mode == "full" else asking(what, rule)

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def covering_rule(script: Script, rules: Rules) -> Rule | None:
    """Return the first rule that covers a command of the script, or could with some value of its variables."""
    for command in script.commands + script.nested:
        for rule in rules.of_kind("shell"):
            for words in command.readings():
                known = " ".join(word.text for word in takewhile(lambda word: word.literal, words))
                unsure = not all(word.literal for word in words) and rule.may_match(known)
                if unsure or rule.forbids_words([word.text for word in words]):
                    return rule
        if whole := rules.for_command(command):
            return whole
    return None


def asking(what: str, rule: str | None) -> Verdict:
    """Return a question for the user, with the allow rule that would make it needless."""
    return Verdict("ask", f"{what} needs approval", (f"--allow {shlex.quote(rule)}",) if rule else ())


def denied_by(rule: Rule) -> Verdict:
    return Verdict("deny", f"the deny rule `{rule.text}` forbids this")


def _strictest(verdicts: list[Verdict]) -> Verdict:
    """Return the first denial, or else one question with the remedies for all of them, or else `ALLOW`."""
    asks = [verdict for verdict in verdicts if verdict.decision == "ask"]
    if denial := next((verdict for verdict in verdicts if verdict.decision == "deny"), None):
        return denial
    if not asks:
        return ALLOW
    if not all(ask.remedies for ask in asks):
        return Verdict("ask", asks[0].reason)
    remedies = dict.fromkeys(flag for ask in asks for flag in ask.remedies)
    return Verdict("ask", asks[0].reason, tuple(remedies))


def _short(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:120]}…"
