"""The mode and the rules, applied to an action. A deny rule wins over everything, in every mode."""

import glob
import os
import shlex
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from dynctx.config import Settings
from dynctx.policy.actions import ALLOW, Action, Verdict
from dynctx.policy.commands import Script, Simple, Word, parse_script
from dynctx.policy.readonly import files_looked_at
from dynctx.policy.rules import Rule, Rules
from dynctx.store.context import ContextFolder
from dynctx.workspace.hidden import IGNORE_FILES, HiddenFiles

# Writing these changes what the agent may do, or what runs outside it.
_PROTECTED = {".git", ".dynctx", *IGNORE_FILES}
_MOST_EXPANDED = 2000
_MOST_FOLDERS = 16


class Policy:
    def __init__(self, root: Path, context: ContextFolder, settings: Settings) -> None:
        self.mode = settings.mode
        self._root = root
        self._context = context
        self._allow = Rules(settings.allow, root)
        self._deny = Rules(settings.deny, root)

    def judge(self, action: Action, shell_folder: Path) -> Verdict:
        if action.kind in ("read", "edit"):
            return self._file(action.kind, Path(action.target), HiddenFiles(self._root))
        if action.kind == "shell":
            return self._script(parse_script(action.target), shell_folder)
        if rule := self._deny.for_text(action.kind, [action.target]):
            return _denied(rule)
        allowed = self._allow.for_text(action.kind, [action.target])
        return self._change(f"the tool {action.kind}", f"{action.kind}(*)", allowed=bool(allowed))

    def forbids(self, action: Action) -> bool:
        """Whether a deny rule covers a tool that needs no approval."""
        return bool(self._deny.for_text(action.kind, [action.target]))

    def conceals(self, path: Path, hidden: HiddenFiles) -> bool:
        """Whether a listing or a search leaves out `path`, which must hold no link."""
        return bool(hidden.hider(path, path.is_dir()) or self._deny.for_path("read", path))

    def _file(self, kind: str, path: Path, hidden: HiddenFiles) -> Verdict:
        named, real = Path(os.path.normpath(path)), Path(os.path.realpath(path))
        for form in (named, real):
            if rule := self._deny.for_path(kind, form) or self._deny.for_path("read", form):
                return _denied(rule)
        if hider := hidden.hider(named, os.path.isdir(real)) or hidden.hider(real, os.path.isdir(real)):  # noqa: PTH112
            return Verdict("deny", f"{self._name(named)} is hidden by {self._name(hider)}")
        inside = real.is_relative_to(self._root)
        allowed = bool(self._allow.for_path(kind, real))
        name = self._name(real)
        if kind == "read":
            if inside or allowed or real.is_relative_to(self._context.path) or self.mode == "full":
                return ALLOW
            return _ask(f"reading {name}, outside the project,", f"read({name})")
        if not inside:
            return self._change(f"writing {name}, outside the project,", f"edit({name})", allowed=allowed)
        if not _PROTECTED.isdisjoint(part.lower() for part in real.relative_to(self._root).parts):
            return self._change(f"writing {name}, a protected file,", f"edit({name})", allowed=allowed)
        verdict = self._change(f"writing {name}", f"edit({name})", allowed=allowed or self.mode == "auto")
        return Verdict("ask", verdict.reason, "--mode auto") if verdict.decision == "ask" else verdict

    def _script(self, script: Script, folder: Path) -> Verdict:
        for command in script.commands + script.nested:
            if rule := self._deny.for_text("shell", command.forms()):
                return _denied(rule)
        verdicts = list(self._parts(script, folder))
        everything = any(rule.pattern == "*" for rule in self._allow.of_kind("shell"))
        if not script.complete and self._deny.of_kind("shell"):
            reason = "a command that can't be checked against the deny rules"
            if self.mode in ("full", "read-only"):
                return Verdict("deny", f"this is {reason}. Write it without eval or computed program names")
            verdicts.append(Verdict("ask", f"{reason} needs approval"))
        elif not script.understood:
            verdicts.append(self._change("a command that can't be fully parsed", None, allowed=everything))
        return _strictest(verdicts)

    def _parts(self, script: Script, folder: Path) -> Iterator[Verdict]:
        folders = self._folders(script, folder)
        hidden = HiddenFiles(self._root)
        for command in script.commands:
            if self.mode == "full" or not self._only_looks(command, folders, hidden):
                text = str(command)
                allowed = bool(self._allow.for_text("shell", [text]))
                rule = f"{command.words[0].text} *" if command.words and not command.assignments else text
                yield self._change(f"running `{_short(text)}`", _short(rule), allowed=allowed)
        for kind, words in (("read", script.reads), ("edit", script.writes)):
            for word in words:
                paths = self._paths(word, folders)
                if paths is None:
                    yield self._change(f"redirecting to {_short(word.text)}", None, allowed=False)
                yield from (self._file(kind, path, hidden) for path in paths or ())

    def _folders(self, script: Script, start: Path) -> list[Path] | None:
        """Every folder that some part of the script may run in, or None if that can't be told."""
        folders = [start]
        for command in script.commands:
            if command.words and command.words[0].text in ("cd", "pushd", "popd"):
                plain = len(command.words) == 2 and not command.words[1].text.startswith("-")
                targets = self._paths(command.words[1], folders) if plain else None
                if targets is None or len(folders) > _MOST_FOLDERS:
                    return None
                folders = list(dict.fromkeys([*folders, *targets]))
        return folders

    def _paths(self, word: Word, folders: list[Path] | None) -> list[Path] | None:
        """Every file that a word may name, or None if that can't be told."""
        if not word.literal or folders is None:
            return None
        name = self._context.expand(word.text) or os.path.expanduser(word.text)  # noqa: PTH111
        paths = []
        for folder in folders:
            found = list(islice(glob.iglob(str(name), root_dir=folder), _MOST_EXPANDED))  # noqa: PTH207
            if len(found) == _MOST_EXPANDED or any(match.startswith("-") for match in found):
                return None
            paths += [folder / match for match in {str(name), *found}]
        return paths

    def _only_looks(self, command: Simple, folders: list[Path] | None, hidden: HiddenFiles) -> bool:
        names = files_looked_at(command)
        if names is None or folders is None:
            return False
        if command.words[0].text == "git" and any(map(self._in_bare_repository, folders)):
            return False
        paths = list(folders) if command.words[0].text != "cd" else []
        for name in filter(None, names):
            if (found := self._paths(Word(name, True), folders)) is None:
                return False
            paths += filter(os.path.lexists, found)
        return all(self._file("read", path, hidden) == ALLOW for path in paths)

    def _in_bare_repository(self, folder: Path) -> bool:
        """A clone can carry one as plain files, and git would run the programs that its config names."""
        inside = (step for step in (folder, *folder.parents) if step.is_relative_to(self._root))
        return any(os.path.lexists(step / "HEAD") for step in inside)

    def _change(self, what: str, rule: str | None, *, allowed: bool) -> Verdict:
        if self.mode == "read-only":
            return Verdict("deny", f"{what} is not allowed in read-only mode")
        return ALLOW if allowed or self.mode == "full" else _ask(what, rule)

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._root) if path.is_relative_to(self._root) else path)


def _ask(what: str, rule: str | None) -> Verdict:
    flags = f"--allow {shlex.quote(rule)} or --mode full" if rule else "--mode full"
    return Verdict("ask", f"{what} needs approval", flags)


def _denied(rule: Rule) -> Verdict:
    return Verdict("deny", f"the deny rule `{rule.text}` forbids this")


def _strictest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=lambda verdict: ("allow", "ask", "deny").index(verdict.decision), default=ALLOW)


def _short(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:120]}…"
