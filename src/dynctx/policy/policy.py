"""The mode and the rules, applied to an action. A deny rule wins over everything, in every mode."""

import copy
import os
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path

from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.policy.actions import ALLOW, Action, Verdict
from dynctx.policy.command_paths import Places
from dynctx.policy.commands import Script, parse_script
from dynctx.policy.guards import Guards
from dynctx.policy.judge import Judge, asking, covering_rule, denied_by
from dynctx.policy.reach import Reach, shows_only_names
from dynctx.policy.rule_notices import rule_notices
from dynctx.policy.rules import Rule, Rules, rule_error
from dynctx.policy.survey import Survey
from dynctx.sandbox.box import Sandbox
from dynctx.store.context import ContextFolder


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
        return self._judge().sandboxing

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
        return covering_rule(script, rules) or next(filter(None, for_files), None)

    def _by_mode_and_rules(self, action: Action, shell_folder: Path) -> Verdict:
        if action.kind in ("read", "edit"):
            return self._judge().file(action.kind, Path(action.target), self.guards.hidden_files())
        if action.kind == "shell":
            return self._judge().script(parse_script(action.target), shell_folder, sandboxed=action.sandboxed)
        if rule := _rule_for(action, self._deny):
            return denied_by(rule)
        allowed = _rule_for(action, self._allow)
        if action.kind == "web" and action.detail:  # A URL can carry anything out, so even `auto` asks.
            return (
                ALLOW
                if allowed or self.mode == "full"
                else asking(f"fetching {action.detail}", f"web({action.target})")
            )
        if action.kind == "mcp":
            what = f"calling {action.target}"
            wanted = f"mcp({action.target.partition('/')[0]}/*)"
            if action.read_only and self.mode == "read-only":  # The server's word alone is not enough.
                return ALLOW if allowed else asking(what, wanted)
            return self._judge().change(
                what, wanted, allowed=bool(allowed) or (action.read_only and self.mode == "auto")
            )
        if action.read_only:
            return ALLOW
        return self._judge().change(f"the tool {action.kind}", f"{action.kind}(*)", allowed=bool(allowed))

    def paths_in(self, command: str, folder: Path) -> list[Path]:
        """Return the existing files that a command names."""
        script = parse_script(command)
        places = Places(script, folder, self._context)
        return [path for simple in script.commands for path in places.named_by(simple)]

    def forbidding(self, text: str) -> Rule | None:
        """Return the deny rule that `text` would break, were it a command."""
        return covering_rule(parse_script(text), self._deny)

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

    def _judge(self) -> Judge:
        return Judge(
            self._root,
            self._context,
            self.mode,
            self.edits_allowed,
            self._allow,
            self.guards,
            self._survey,
            self.sandbox,
            self.judged_later,
        )


def _rule_for(action: Action, rules: Rules) -> Rule | None:
    """Return the rule that names an action's target. A rule for a host covers all of its ports."""
    found = rules.for_text(action.kind, action.target)
    if not found and action.kind == "web":
        return rules.for_text("web", re.sub(r":\d+$", "", action.target))
    return found
