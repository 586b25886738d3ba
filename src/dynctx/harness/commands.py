"""The user's own `/commands`, and skills asked for by name: finding one, and filling in its arguments."""

import difflib
import re
import shlex
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dynctx.config.extensions import PromptCommand
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.foreign.extensions import find_commands, skill_as_command
from dynctx.foreign.places import shown
from dynctx.policy.guards import Guards
from dynctx.skills.library import find_skills
from dynctx.store.trust import EVERY_PROJECT, Trustable
from dynctx.workspace.hidden import repository_top

COMMAND_LINE = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)

_PLACEHOLDER = re.compile(r"(\\?)\$(?:ARGUMENTS\[(\d{1,3})\]|(\d)(?![\d]|[.,]\d)|\{(\w+)\}|([A-Za-z_]\w*))")
_SHELL = re.compile(r"(?<!\S)!`([^`\n]+)`|^```!\n(.*?)^```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Expansion:
    """A command's text with its arguments filled in."""

    texts: list[str]
    scripts: list[str]
    """The shell commands whose output goes between each text and the next."""

    def joined(self, outputs: list[str]) -> str:
        return "".join(text + output for text, output in zip(self.texts, [*outputs, ""], strict=True))


def expand(command: PromptCommand, given: str, variables: Mapping[str, str]) -> Expansion:
    """Fill in a command's placeholders. In a shell command an argument is quoted, so that it stays text."""
    words = _words(given)
    first = 0 if re.search(r"\$0(?![\d.,])", command.template) else 1  # Claude Code has counted from each.
    named = dict.fromkeys(command.argument_names, "") | dict(zip(command.argument_names, words, strict=False))
    named |= {name: value for name, _, value in (word.partition("=") for word in words) if value and name.isupper()}
    placed: list[str] = []

    def values_of(match: re.Match[str]) -> list[str] | None:
        _, index, digit, braced, name = match.groups()
        if index or digit:
            position = int(index) if index else int(digit) - first
            return words[position : position + 1]
        if (name or braced) == "ARGUMENTS":
            return words
        return [named[name or braced]] if (name or braced) in named else None

    def filled(text: str, *, is_script: bool) -> str:
        def value(match: re.Match[str]) -> str:
            if match[4] in variables:
                return variables[match[4]]
            values = values_of(match)
            quote = _open_quote(text[: match.start()]) if is_script else ""
            if values is None or (match[3] and quote == "'" and "awk" in text):
                return match[0]
            if match[1]:
                return match[0][1:]
            placed.extend(values)
            whole = given if values is words else " ".join(values)
            if not is_script:
                return whole
            return f"{quote}{shlex.quote(whole)}{quote}" if quote else shlex.join(values)

        return _PLACEHOLDER.sub(value, text)

    pieces = _SHELL.split(command.template)
    texts = [filled(text, is_script=False) for text in pieces[::3]]
    scripts = [filled(line or block, is_script=True) for line, block in zip(pieces[1::3], pieces[2::3], strict=True)]
    if any(word not in placed and word.partition("=")[2] not in placed for word in words):
        texts[-1] += f"\n\nARGUMENTS: {given}"
    return Expansion(texts, scripts)


def _words(given: str) -> list[str]:
    try:
        return shlex.split(given) if re.search(r"""(?<![^\s=])["']""", given) else given.split()
    except ValueError:
        return given.split()


def _open_quote(script: str) -> str:
    """Return the quotation mark that is still open at the end of some shell text, if any."""
    rest = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(['"].*)""", lambda match: match[1] or "", script, flags=re.DOTALL)
    return next((character for character in rest if character in "'\""), "")


def refuse_unknown(name: str, known: Collection[str]) -> None:
    """Raise an error for `/name`, which is no command, unless it is the path of something that exists."""
    if Path("/", name[:200]).exists() and name.strip("."):
        return
    if near := difflib.get_close_matches(name.lower(), known, 1, 0.7):
        raise DynctxError(f"There is no command /{name}. Did you mean /{near[0]}?")
    raise DynctxError(f"There is no command /{name}. To send this as it is, put a word before it.")


def all_commands(root: Path, settings: Settings) -> list[PromptCommand]:
    """Return every command, and every skill as one, for a caller that has no session."""
    conceals = Guards(root, settings.model_copy(update={"deny": []})).concealer()
    commands = list(find_commands(root, settings, conceals).items.values())
    for skill in find_skills(root, isolated=settings.isolated).skills:
        with suppress(DynctxError):
            commands.append(skill_as_command(skill.name, skill.file, settings))
    return commands


def trust_in(command: PromptCommand, root: Path) -> Trustable:
    """Return what the user has to agree to before a command's own allow rules hold."""
    top = repository_top(root)
    folder = top if command.file.is_relative_to(top) else EVERY_PROJECT
    title = f"/{command.name}, in {shown(command.file, root)}"
    scripts = [f"runs {(line or block).strip()}" for line, block in _SHELL.findall(command.template)]
    lines = [f"allow = {list(command.allow)!r}, for its own turn", *scripts]
    return Trustable(folder, f"command:{command.file.relative_to(folder)}", lines, title, "\n".join(lines))
