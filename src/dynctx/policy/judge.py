"""The mode and the rules, applied to an action. A deny rule wins over everything, in every mode."""

import copy
import os
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from dynctx.config import Settings
from dynctx.places import home, user_folder
from dynctx.policy.actions import ALLOW, Action, Verdict
from dynctx.policy.commands import Script, Simple, Word, parse_script
from dynctx.policy.concealment import concealer
from dynctx.policy.places import Places
from dynctx.policy.readonly import files_looked_at, searches_folders
from dynctx.policy.rules import Rule, Rules
from dynctx.sandbox.box import Sandbox
from dynctx.store.context import ContextFolder
from dynctx.workspace.hidden import IGNORE_FILES, HiddenFiles, repository_top

# Writing these changes what the agent may do, or what runs outside it.
_PROTECTED = {".git", ".dynctx", ".mcp.json", "mcp.json", *IGNORE_FILES}


class Policy:
    def __init__(self, root: Path, context: ContextFolder, settings: Settings) -> None:
        self.mode = settings.mode
        self.edits_allowed = False
        """Whether the user has let the session edit the project, as `auto` mode does."""
        self.sandbox = Sandbox(root, settings)
        self.judged_later: list[tuple[str, ...]] = []
        """How commands start that do nothing but bring an action back to this policy."""
        self.private = _private_places(root)
        """How the paths start that lie in the project and are not the project's."""
        self._root = root
        self._top = repository_top(root)
        self._context = context
        self._allow = Rules(settings.allow, root)
        self._deny = Rules(settings.deny, root)

    @property
    def sandboxing(self) -> bool:
        return self.mode == "auto" and not self.sandbox.problem

    def allow(self, rules: Iterable[str]) -> None:
        self._allow.all += map(Rule.parse, rules)

    def would_allow(self, action: Action, shell_folder: Path, rules: Iterable[str]) -> bool:
        trial = copy.copy(self)
        trial._allow = Rules([*(rule.text for rule in self._allow.all), *rules], self._root)
        return trial.judge(action, shell_folder) == ALLOW

    def flags_for(self, action: Action, shell_folder: Path) -> str:
        """The narrowest flags, and the safest mode, under which `action` would not be asked about."""
        trial = copy.copy(self)
        trial.mode = "auto"
        boxed = replace(action, sandboxed=action.kind == "shell" and trial.sandboxing)
        mode = "--mode auto" if self.mode != "auto" and trial.judge(boxed, shell_folder) == ALLOW else "--mode full"
        narrow = self.judge(action, shell_folder).remedies
        return f"{' '.join(narrow)} or {mode}" if narrow and mode not in narrow else mode

    def judge(self, action: Action, shell_folder: Path) -> Verdict:
        if action.kind in ("read", "edit"):
            return self._file(action.kind, Path(action.target), HiddenFiles(self._top))
        if action.kind == "shell":
            return self._script(parse_script(action.target), shell_folder, sandboxed=action.sandboxed)
        if rule := self._deny.for_text(action.kind, [action.target]):
            return _denied(rule)
        allowed = self._allow.for_text(action.kind, [action.target])
        if action.kind == "mcp":
            what, wanted = f"calling {action.target}", f"mcp({action.target.partition('/')[0]}/*)"
            if action.read_only and self.mode == "read-only":  # The server's word alone is not enough.
                return ALLOW if allowed else _ask(what, wanted)
            return self._change(what, wanted, allowed=bool(allowed) or (action.read_only and self.mode == "auto"))
        return self._change(f"the tool {action.kind}", f"{action.kind}(*)", allowed=bool(allowed))

    def paths_in(self, command: str, folder: Path) -> list[Path]:
        """The existing files that a command names."""
        script = parse_script(command)
        places = Places(script, folder, self._context)
        return [path for simple in script.commands for path in places.named_by(simple)]

    def forbidding(self, text: str) -> Rule | None:
        """The deny rule that `text` would break, were it a command."""
        return self._forbidding_any(parse_script(text))

    def forbids(self, action: Action) -> bool:
        """Whether a deny rule covers a tool that needs no approval."""
        return bool(self._deny.for_text(action.kind, [action.target]))

    def concealer(self) -> Callable[[str | Path], bool]:
        return concealer(self._root, self._deny)

    def unknown_rules(self, tools: Collection[str]) -> list[str]:
        """Rules that can match nothing, as they name no tool of this session."""
        return [rule.text for rule in (*self._allow.all, *self._deny.all) if rule.kind not in {*tools, "mcp"}]

    def _file(self, kind: str, path: Path, hidden: HiddenFiles) -> Verdict:
        named, real = Path(os.path.normpath(path)), Path(os.path.realpath(path))
        forms = dict.fromkeys((named, real))
        for form in forms:
            if rule := self._deny.for_path(kind, form) or self._deny.for_path("read", form):
                return _denied(rule)
        if hider := next(filter(None, (hidden.hider(form, os.path.isdir(real)) for form in forms)), None):  # noqa: PTH112
            return Verdict("deny", f"{self._name(named)} is hidden by {self._name(hider)}")
        inside = real.is_relative_to(self._root)
        allowed = bool(self._allow.for_path(kind, real))
        name = self._name(real)
        if kind == "read":
            if allowed or real.is_relative_to(self._context.path) or self.mode == "full":
                return ALLOW
            if inside:
                return _ask(f"reading {name}, a protected file,", f"read({name})") if self._is_private(real) else ALLOW
            return _ask(f"reading {name}, outside the project,", f"read({name})")
        if not inside:
            return self._change(f"writing {name}, outside the project,", f"edit({name})", allowed=allowed)
        if self._is_protected(real):
            return self._change(f"writing {name}, a protected file,", f"edit({name})", allowed=allowed)
        verdict = self._change(
            f"writing {name}", f"edit({name})", allowed=allowed or self.mode == "auto" or self.edits_allowed
        )
        return Verdict("ask", verdict.reason, ("--mode auto",)) if verdict.decision == "ask" else verdict

    def _is_protected(self, file: Path) -> bool:
        parts = (part.lower() for part in file.relative_to(self._root).parts)
        return self._is_private(file) or not _PROTECTED.isdisjoint(parts)

    def _is_private(self, file: Path) -> bool:
        return f"{file}/".startswith(self.private)

    def _script(self, script: Script, folder: Path, *, sandboxed: bool) -> Verdict:
        if rule := self._forbidding_any(script):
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
        """The sandbox knows nothing of rules and hidden files, so those are judged here all the same."""
        places = Places(script, folder, self._context)
        hidden = HiddenFiles(self._top)
        for command in script.commands + script.nested:
            for path in places.named_by(command):
                if rule := self._deny.for_path("read", path):
                    yield _denied(rule)
                elif hidden.hider(path, path.is_dir()):
                    yield self._change(f"naming the hidden {self._name(path)}", None, allowed=False)
        for command in script.commands:
            if sandboxed:
                free = not (command.words and self._may_find_secrets(command, places.folders or [folder], hidden))
            else:  # A sandboxed command can leave a repository in which even `git status` runs a program.
                free = self.mode != "full" and not self.sandboxing and self._only_looks(command, places, hidden)
            if not free:
                text = str(command)
                allowed = bool(self._allow.for_text("shell", [text]))
                wanted = f"{command.words[0].text} *" if command.words and not command.assignments else text
                where = " outside the sandbox" * (self.sandboxing and not sandboxed)
                yield self._change(f"running `{_short(text)}`{where}", _short(wanted), allowed=allowed)
        for kind, words in (("read", script.reads), ("edit", script.writes)):
            for word in words:
                paths = places.paths(word)
                if paths is None and not sandboxed:
                    yield self._change(f"redirecting to {_short(word.text)}", None, allowed=False)
                verdicts = (self._file(kind, path, hidden) for path in paths or ())
                yield from (verdict for verdict in verdicts if not sandboxed or verdict.decision == "deny")

    def _may_find_secrets(self, command: Simple, folders: Iterable[Path], hidden: HiddenFiles) -> bool:
        return searches_folders(command) and bool(
            self._deny.of_kind("read") or self.private or any(map(hidden.reach, folders))
        )

    def _forbidding_any(self, script: Script) -> Rule | None:
        return next(filter(None, map(self._forbidding, script.commands + script.nested)), None)

    def _forbidding(self, command: Simple) -> Rule | None:
        for rule in self._deny.of_kind("shell"):
            for words in command.readings():
                known = " ".join(word.text for word in takewhile(lambda word: word.literal, words))
                unsure = not all(word.literal for word in words) and rule.may_match(known)
                if unsure or rule.matches_text(" ".join(word.text for word in words)):
                    return rule
        return self._deny.for_text("shell", [str(command)])

    def _only_looks(self, command: Simple, places: Places, hidden: HiddenFiles) -> bool:
        texts = tuple(word.text for word in command.words)
        if not command.assignments and any(texts[: len(start)] == start for start in self.judged_later):
            return True
        names, folders = files_looked_at(command), places.folders
        if names is None or folders is None:
            return False
        if command.words[0].text == "git" and any(map(self._in_bare_repository, folders)):
            return False
        if self._may_find_secrets(command, folders, hidden):
            return False
        paths = list(folders) if command.words[0].text != "cd" else []
        for name in filter(None, names):
            if (found := places.paths(Word(name, True))) is None:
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


def _private_places(root: Path) -> tuple[str, ...]:
    """A project that holds a home folder has its keys, the shell's start-up files and our own files too."""
    starts = [(Path.home().resolve(), "/."), *((folder, "/") for folder in (home(), user_folder()) if folder != root)]
    return tuple(f"{folder}{start}" for folder, start in starts if folder.is_relative_to(root))


def _ask(what: str, rule: str | None) -> Verdict:
    return Verdict("ask", f"{what} needs approval", (f"--allow {shlex.quote(rule)}",) if rule else ())


def _denied(rule: Rule) -> Verdict:
    return Verdict("deny", f"the deny rule `{rule.text}` forbids this")


def _strictest(verdicts: list[Verdict]) -> Verdict:
    asks = [verdict for verdict in verdicts if verdict.decision == "ask"]
    if denial := next((verdict for verdict in verdicts if verdict.decision == "deny"), None):
        return denial
    remedies = dict.fromkeys(flag for ask in asks for flag in ask.remedies) if all(a.remedies for a in asks) else {}
    return Verdict("ask", asks[0].reason, tuple(remedies)) if asks else ALLOW


def _short(text: str) -> str:
    return text if len(text) <= 120 else f"{text[:120]}…"
