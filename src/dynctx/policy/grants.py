"""What "always" means for an action: the narrowest rules that a user would still find useful."""

import re
from pathlib import Path

from dynctx.policy.actions import Action
from dynctx.policy.commands import WRAPPERS, Simple, parse_script
from dynctx.policy.readonly import files_looked_at

# With any arguments, these could do anything.
_ONLY_AS_WRITTEN = re.compile(
    r"(ba|da|z|fi)?sh|python[\d.]*|node|deno|ruby|perl|php|awk|sed|find|eval|source|\.|rm|mv|cp|dd|ln|tee|ch(mod|own)"
    r"|p?kill(all)?|curl|wget|ssh|scp|rsync|git|docker"
)
_SUBCOMMAND = re.compile(r"[a-z][a-z\d:-]*")
_TAKES_SUBCOMMANDS = frozenset(
    "apt apt-get brew bun bundle cargo conda dotnet gh git go gradle gradlew helm just kubectl make mvn npm pip pip3 "
    "pnpm poetry systemctl terraform uv yarn".split()
)


def exact_rules_for(action: Action) -> list[str]:
    """Return rules for a command just as it is written, which also cover it where it could reach a guarded file."""
    commands = parse_script(action.target).commands if action.kind == "shell" else []
    if any("*" in str(command) or not all(word.literal for word in command.words) for command in commands):
        return []
    return list(dict.fromkeys(f"shell({command.quoted()})" for command in commands))


def rules_for(action: Action) -> list[str]:
    """Return the allow rules that answering "always" adds for an action. The list is empty if none can be written."""
    if action.kind == "shell":
        commands = (each for each in parse_script(action.target).commands if files_looked_at(each) is None)
        rules = [_command_rule(command) for command in commands]
        return list(dict.fromkeys(f"shell({rule})" for rule in rules)) if all(rules) else []
    if action.kind == "mcp" or (action.kind == "web" and action.detail):
        return [] if "*" in action.target else [f"{action.kind}({action.target})"]
    if action.kind == "read":
        has_pattern_characters = re.search(r"[*?\[\\\n]", action.target)
        return [] if has_pattern_characters else [f"read({action.target})"]
    return [] if action.kind == "edit" else [f"{action.kind}(*)"]


def _command_rule(command: Simple) -> str | None:
    """Return a pattern for a command: its prefix and `*` where that is safe, or else its exact text, or None."""
    words = [word.text for word in command.words]
    start = _prefix_length(words) if words and not command.assignments else None
    if start and all(word.literal for word in command.words[:start]) and "*" not in "".join(words[:start]):
        return f"{' '.join(words[:start])} *"
    text = command.quoted()
    return text if "*" not in text and all(word.literal for word in command.words) else None


def _prefix_length(words: list[str]) -> int | None:
    """Return how many of the first words say what the command is, or None if no prefix is safe to allow."""
    program = Path(words[0]).name
    second = words[1] if len(words) > 1 else ""
    if (program.startswith("python") and second == "-m") or (second == "run" and program in _TAKES_SUBCOMMANDS):
        inner = _prefix_length(words[2:]) if words[2:] and not words[2].startswith("-") else None
        return 2 + inner if inner else None
    if program in _TAKES_SUBCOMMANDS:
        return 2 if _SUBCOMMAND.fullmatch(second) and second not in ("exec", "config") else None
    return None if _ONLY_AS_WRITTEN.fullmatch(program) or program in WRAPPERS else 1
