"""The mode and the rules, applied to an action. A deny rule wins over everything, in every mode."""

import copy
import os
import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.policy.actions import ALLOW, Action, Verdict
from dynctx.policy.command_paths import Places
from dynctx.policy.commands import Script, Simple, Word, parse_script
from dynctx.policy.guards import Guards
from dynctx.policy.reach import Reach, Risk, shows_only_names
from dynctx.policy.readonly import files_looked_at
from dynctx.policy.rule_notices import rule_notices
from dynctx.policy.rules import Rule, Rules, rule_error
from dynctx.policy.survey import Survey
from dynctx.sandbox.box import Sandbox
from dynctx.store.context import ContextFolder
from dynctx.text import first_few
from dynctx.workspace.hidden import HiddenFiles

_MOST_NAMED = 3


class Policy:
    """Says of each action whether it is allowed, denied or to be asked about."""

    def __init__(self, root: Path, context: ContextFolder, settings: Settings) -> None:
        self.mode = settings.mode
        self.edits_allowed = settings.accept_edits
        """Whether the user has let the session edit the project, as `auto` mode does."""
        self.guards = Guards(root, settings, context.path)
        self._survey = Survey(self.guards, watch=settings.watch)
        self.sandbox = Sandbox(root, settings, self._survey.current)
        self.judged_later: list[tuple[str, ...]] = []
        """How commands start that do nothing but bring an action back to this policy."""
        self._root = root
        self._context = context
        self._allow = Rules(settings.allow, root)
        self._for_this_turn: list[str] = []
        self._added: list[tuple[str, str]] = []
        self._ask = Rules(settings.ask, root, self.guards.top)
        self._deny = self.guards.deny
        self._noticed: set[str] = set()

    @property
    def sandboxing(self) -> bool:
        """Return whether commands run in the sandbox."""
        return self.mode == "auto" and not self.sandbox.problem

    def allow(self, rules: Iterable[str]) -> None:
        """Add allow rules for the rest of the session."""
        self._allow.add(rules)

    def disallow(self, rules: Iterable[str]) -> None:
        self._allow.remove(rules)

    def add_rule(self, kind: str, text: str) -> None:
        """Add an `allow`, `ask` or `deny` rule for the rest of the session."""
        if error := rule_error(text, self._root):
            raise DynctxError(error)
        self._lists()[kind].add([text])
        self._added.append((kind, text))
        self._survey.rules_changed()

    def remove_added_rule(self, text: str) -> bool:
        """Take back what `add_rule` added, and return whether there was such a rule."""
        found = [(kind, added) for kind, added in self._added if added == text]
        for kind, added in found:
            self._lists()[kind].remove([added])
            self._added.remove((kind, added))
        self._survey.rules_changed()
        return bool(found)

    def rules(self) -> dict[str, list[str]]:
        """Return the rules as they were written, by what they do."""
        return {kind: list(dict.fromkeys(rule.text for rule in rules.all)) for kind, rules in self._lists().items()}

    def _lists(self) -> dict[str, Rules]:
        return {"deny": self._deny, "ask": self._ask, "allow": self._allow}

    def allow_for_turn(self, rules: Collection[str]) -> None:
        """Add allow rules that hold until `end_turn`."""
        self._allow.add(rules)
        self._for_this_turn += rules

    def end_turn(self) -> None:
        if self._for_this_turn:
            self._allow.remove(self._for_this_turn)
            self._for_this_turn = []

    def would_allow(self, action: Action, shell_folder: Path, rules: Iterable[str]) -> bool:
        """Return whether `action` would be allowed if `rules` were added."""
        trial = copy.copy(self)
        trial._allow = Rules([*(rule.text for rule in self._allow.all), *rules], self._root)
        return trial.judge(action, shell_folder) == ALLOW

    def is_within(self, rules: Iterable[str], action: Action, shell_folder: Path) -> bool:
        """Return whether a command only looks, or is one that these allow rules cover."""
        trial = copy.copy(self)
        trial.mode = "ask"
        trial.edits_allowed = False
        trial._allow = Rules(rules, self._root)
        return trial._by_mode_and_rules(action, shell_folder) == ALLOW

    def flags_for(self, action: Action, shell_folder: Path) -> str:
        """Name the narrowest flags, and the safest mode, under which `action` would go ahead and not be blocked."""
        narrow = self.judge(action, shell_folder).remedies
        choices = []
        if narrow:
            choices.append(" ".join(narrow))
        mode = self._mode_allowing(action, shell_folder)
        if mode and f"--mode {mode}" not in narrow:
            choices.append(f"--mode {mode}")
        return " or ".join(choices) or "No flag"

    def judge(self, action: Action, shell_folder: Path) -> Verdict:
        """Return whether `action` is allowed, denied or to be asked about."""
        verdict = self._by_mode_and_rules(action, shell_folder)
        if verdict.decision == "deny":
            return verdict
        if action.must_ask:
            return Verdict("ask", f"a hook asks about this ({action.must_ask})", is_firm=True)
        if self._ask.all and (rule := self._rule_on(action, self._ask, shell_folder)):
            return Verdict("ask", f"the rule `{rule.text}` asks about this", is_firm=True)
        return verdict

    def rule_covers(self, rule: str, action: Action, shell_folder: Path) -> bool:
        """Return whether a rule covers an action. One that can't be read, or a script that can't, counts as a match."""
        if rule_error(rule, self._root):
            return True
        rules = Rules([rule], self._root, self.guards.top)
        if action.kind == "shell" and rules.of_kind("shell") and not parse_script(action.target).complete:
            return True
        return rules.all[0].kind == action.kind and bool(self._rule_on(action, rules, shell_folder))

    def _rule_on(self, action: Action, rules: Rules, shell_folder: Path) -> Rule | None:
        """Return the first rule that covers an action. A rule on a file also covers a command that names it."""
        if action.kind in ("read", "edit"):
            paths = (os.path.normpath(action.target), os.path.realpath(action.target))
            return next(filter(None, (rules.for_path(action.kind, path) for path in paths)), None)
        if action.kind != "shell":
            return _rule_for(action, rules)
        script = parse_script(action.target)
        places = Places(script, shell_folder, self._context)
        written = [path for word in script.writes for path in places.paths(word) or ()]
        for_files = [
            *(rules.for_path("read", path) for path in self.paths_in(action.target, shell_folder)),
            *(rules.for_path("edit", path) for path in written),
        ]
        return _covering(script, rules) or next(filter(None, for_files), None)

    def _by_mode_and_rules(self, action: Action, shell_folder: Path) -> Verdict:
        if action.kind in ("read", "edit"):
            return self._file(action.kind, Path(action.target), self.guards.hidden_files())
        if action.kind == "shell":
            return self._script(parse_script(action.target), shell_folder, sandboxed=action.sandboxed)
        if rule := _rule_for(action, self._deny):
            return _denied(rule)
        allowed = _rule_for(action, self._allow)
        if action.kind == "web" and action.detail:  # A URL can carry anything out, so even `auto` asks.
            return (
                ALLOW if allowed or self.mode == "full" else _ask(f"fetching {action.detail}", f"web({action.target})")
            )
        if action.kind == "mcp":
            what = f"calling {action.target}"
            wanted = f"mcp({action.target.partition('/')[0]}/*)"
            if action.read_only and self.mode == "read-only":  # The server's word alone is not enough.
                return ALLOW if allowed else _ask(what, wanted)
            return self._change(what, wanted, allowed=bool(allowed) or (action.read_only and self.mode == "auto"))
        if action.read_only:
            return ALLOW
        return self._change(f"the tool {action.kind}", f"{action.kind}(*)", allowed=bool(allowed))

    def paths_in(self, command: str, folder: Path) -> list[Path]:
        """Return the existing files that a command names."""
        script = parse_script(command)
        places = Places(script, folder, self._context)
        return [path for simple in script.commands for path in places.named_by(simple)]

    def forbidding(self, text: str) -> Rule | None:
        """Return the deny rule that `text` would break, were it a command."""
        return _covering(parse_script(text), self._deny)

    def concealer(self) -> Callable[[str | Path], bool]:
        """Return a test of whether an absolute path is out of the agent's sight."""
        return self.guards.concealer()

    def new_notices(self, tools: Collection[str] | None, servers: Collection[str] | None = None) -> list[str]:
        """Return a sentence for each rule that can match nothing. None is returned twice."""
        notices = rule_notices([*self._allow.all, *self._ask.all, *self._deny.all], self._root, tools, servers)
        new = [notice for notice in dict.fromkeys(notices) if notice not in self._noticed]
        self._noticed.update(new)
        return new

    def _mode_allowing(self, action: Action, shell_folder: Path) -> str | None:
        """Return the safest mode in which `action` would go ahead, if there is one."""
        trial = copy.copy(self)
        trial.mode = "auto"
        sandboxed = action.kind == "shell" and trial.sandboxing
        would_be_blocked = sandboxed and self._needs_a_guarded_file(parse_script(action.target), shell_folder)
        in_auto_mode = replace(action, sandboxed=sandboxed)
        if self.mode != "auto" and not would_be_blocked and trial.judge(in_auto_mode, shell_folder) == ALLOW:
            return "auto"
        trial.mode = "full"
        return "full" if trial.judge(replace(action, sandboxed=False), shell_folder) == ALLOW else None

    def _needs_a_guarded_file(self, script: Script, folder: Path) -> bool:
        """Return whether a script names a file that the sandbox would keep it from reading or writing."""
        places = Places(script, folder, self._context)
        reach = Reach(self.guards, self._survey, places)
        conceals = self.guards.concealer()
        written = [Path(os.path.realpath(path)) for word in script.writes for path in places.paths(word) or ()]
        for command in script.commands + script.nested:
            if not shows_only_names(command) and any(map(conceals, places.named_by(command))):
                return True
            written += reach.written_by(command)
        return any(self.guards.denying_rule("edit", path) or self.guards.is_protected(path) for path in written)

    def _file(self, kind: str, path: Path, hidden: HiddenFiles) -> Verdict:
        """Judge a read or an edit, both by the path as it is named and by where its links lead."""
        named = Path(os.path.normpath(path))
        real = Path(os.path.realpath(path))
        for form in dict.fromkeys((named, real)):
            if rule := self.guards.denying_rule(kind, form):
                return _denied(rule)
            if hider := hidden.hider(form, os.path.isdir(real)):  # noqa: PTH112
                return Verdict("deny", f"{self._name(named)} is hidden by {self._name(hider)}")
            if self.guards.is_secret(form):
                return Verdict("deny", f"{self._name(named)} is out of sight, as credentials and sandbox_hide are")
        if real == self._context.todo:
            return ALLOW
        inside = any(map(real.is_relative_to, [self._root, *self.guards.added]))
        allowed = bool(self._allow.for_path(kind, real))
        name = self._name(real)
        if kind == "read":
            if allowed or real.is_relative_to(self._context.path) or self.mode == "full":
                return ALLOW
            if inside:
                private = self.guards.is_private(real)
                return _ask(f"reading {name}, a protected file,", f"read({name})") if private else ALLOW
            return _ask(f"reading {name}, outside the project,", f"read({name})")
        if not inside:
            return self._change(f"writing {name}, outside the project,", f"edit({name})", allowed=allowed)
        if self.guards.is_protected(real):
            return self._change(f"writing {name}, a protected file,", f"edit({name})", allowed=allowed)
        verdict = self._change(
            f"writing {name}", f"edit({name})", allowed=allowed or self.mode == "auto" or self.edits_allowed
        )
        return Verdict("ask", verdict.reason, ("--mode auto",)) if verdict.decision == "ask" else verdict

    def _script(self, script: Script, folder: Path, *, sandboxed: bool) -> Verdict:
        """Judge a command line by the strictest verdict on any of its parts."""
        if rule := _covering(script, self._deny):
            return _denied(rule)
        verdicts = list(self._parts(script, folder, sandboxed=sandboxed))
        everything = any(rule.pattern == "*" for rule in self._allow.of_kind("shell"))
        if not script.complete and self._deny.of_kind("shell"):
            reason = "a command that can't be checked against the deny rules"
            if self.mode in ("full", "read-only"):
                return Verdict("deny", f"this is {reason}. Name each program plainly, and pipe no code into a shell")
            verdicts.append(Verdict("ask", f"{reason} needs approval"))
        elif not (script.understood or sandboxed):
            verdicts.append(self._change("a command that can't be fully parsed", None, allowed=everything))
        return _strictest(verdicts)

    def _parts(self, script: Script, folder: Path, *, sandboxed: bool) -> Iterator[Verdict]:
        """Yield verdicts on the commands and redirections of a script.

        In the sandbox the mounts do the guarding, and a denial here only says so sooner and more clearly.
        """
        places = Places(script, folder, self._context)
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
                    yield self._change(f"redirecting to {_short(word.text)}", None, allowed=False)
                verdicts = (self._file(kind, path, hidden) for path in paths or ())
                yield from (verdict for verdict in verdicts if not sandboxed or verdict.decision == "deny")

    def _named_files(
        self, command: Simple, places: Places, hidden: HiddenFiles, *, sandboxed: bool
    ) -> Iterator[Verdict]:
        """Yield a verdict for each guarded file among the arguments of a command."""
        if sandboxed and shows_only_names(command):
            return
        program = command.words[0].text if command.words else ""
        for path in places.named_by(command):
            if rule := self._deny.for_path("read", path):
                yield _denied(rule)
            elif sandboxed and program in ("rm", "mv") and path == self.guards.top / ".git":
                yield Verdict("deny", "the sandbox keeps .git from being removed. With no_sandbox, the user is asked")
            elif sandboxed and program != "git":  # Only git can show a file that the mounts cover.
                continue
            elif hidden.hider(path, path.is_dir()) or self.guards.is_secret(path):
                yield self._change(f"naming the hidden {self._name(path)}", None, allowed=False)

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
                    f"`{_short(str(command))}` would stop halfway, as it must write {first_few(files, _MOST_NAMED)}, "
                    "which the sandbox guards. Nothing was run. With no_sandbox, the user is asked"
                )
                if texts[1] == "stash" and {"pop", "apply"}.isdisjoint(texts):
                    reason += ". To stash only other files, use `git stash push -- PATHS`"
                yield Verdict("deny", reason)

    def _outside_the_sandbox(self, script: Script, places: Places, hidden: HiddenFiles) -> Iterator[Verdict]:
        """Judge each command by the files that it could reach, and by the allow rules."""
        reach = Reach(self.guards, self._survey, places)
        if self.mode != "full" or self._deny.patterns("read") or self._deny.patterns("edit"):
            for command in script.commands + script.nested:
                if not self._is_judged_later(command) and (risk := reach.risk(command)):
                    yield self._risky(command, risk)
        for command in script.commands:
            # A sandboxed command can leave a repository in which even `git status` runs a program.
            if self.mode == "full" or self.sandboxing or not self._only_looks(command, places, hidden):
                text = str(command)
                wanted = f"{command.words[0].text} *" if command.words and not command.assignments else text
                what = f"running `{_short(text)}`"
                if self.sandboxing:
                    what += " outside the sandbox"
                yield self._change(what, _short(wanted), allowed=bool(self._allow.for_text("shell", text)))

    def _risky(self, command: Simple, risk: Risk) -> Verdict:
        """Judge a command that could reach a guarded file. Only a rule that spells it out allows it."""
        text = str(command)
        what = f"`{_short(text)}`, which could {risk.reason},"
        if self.mode == "full" and risk.breaks_a_rule:
            return Verdict("deny", f"{what} can't be checked against the deny rules. Name each file plainly")
        spelt_out = any(rule.is_exact and rule.matches_text(text) for rule in self._allow.of_kind("shell"))
        return self._change(f"running {what}", None if "*" in text else _short(text), allowed=spelt_out)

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
        return all(self._file("read", path, hidden) == ALLOW for path in paths)

    def _in_bare_repository(self, folder: Path) -> bool:
        """Return whether a folder lies in a bare repository inside the project.

        A clone can carry one as plain files, and git would run the programs that its config names.
        """
        inside = (step for step in (folder, *folder.parents) if step.is_relative_to(self._root))
        return any(os.path.lexists(step / "HEAD") for step in inside)

    def _change(self, what: str, rule: str | None, *, allowed: bool) -> Verdict:
        """Apply the mode to something that may change files. `rule` is the allow rule to suggest."""
        if self.mode == "read-only":
            return Verdict("deny", f"{what} is not allowed in read-only mode")
        return ALLOW if allowed or self.mode == "full" else _ask(what, rule)

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)


def _rule_for(action: Action, rules: Rules) -> Rule | None:
    """Return the rule that names an action's target. A rule for a host covers all of its ports."""
    found = rules.for_text(action.kind, action.target)
    if not found and action.kind == "web":
        return rules.for_text("web", re.sub(r":\d+$", "", action.target))
    return found


def _covering(script: Script, rules: Rules) -> Rule | None:
    """Return the first rule that covers a command of the script, or could with some value of its variables."""
    for command in script.commands + script.nested:
        for rule in rules.of_kind("shell"):
            for words in command.readings():
                known = " ".join(word.text for word in takewhile(lambda word: word.literal, words))
                unsure = not all(word.literal for word in words) and rule.may_match(known)
                if unsure or rule.forbids_words([word.text for word in words]):
                    return rule
        if whole := rules.for_text("shell", str(command)):
            return whole
    return None


def _ask(what: str, rule: str | None) -> Verdict:
    return Verdict("ask", f"{what} needs approval", (f"--allow {shlex.quote(rule)}",) if rule else ())


def _denied(rule: Rule) -> Verdict:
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
