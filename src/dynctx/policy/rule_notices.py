"""Finding the rules that can match nothing, and the spelling that would work."""

import difflib
import os
import re
import shutil
from collections.abc import Collection, Iterable
from pathlib import Path

from dynctx.policy.rules import Rule

_SHELL_OPERATOR = re.compile(r"\s*(?:\|\||&&|[|;])\s+|\s+(?:\|\||&&|[|;])\s*")
_LOOKS_LIKE_A_PATH = re.compile(r"\.\w.*|\*\*?[./].*|~/.*|.*/\*{0,2}|.*\.[A-Za-z]{2,10}|.*\*\*.*")
_USUAL_FILE_NAME = re.compile(r"[A-Z][a-z]+file|[A-Z_]{6,}")  # Such as Makefile and LICENSE.
_REGEX_SIGNS = re.compile(r"^\^|\$$|\.[*+]\\\.|\\\..*\.[*+]$|^\.\*[\w/]*\\\.")
_PROJECT_VARIABLE = re.compile(r"\$\{?(?:PWD|CLAUDE_PROJECT_DIR|workspaceFolder)\}?(?=/)")
_OTHER_AGENTS_TOOLS = {
    "Agent": "explore(*)",
    "Task": "explore(*)",
    "Grep": "read(PATH)",
    "Glob": "read(PATH)",
    "LS": "read(PATH)",
    "WebSearch": None,
    "TodoWrite": None,
    "Skill": "skill(NAME)",
}


def rule_notices(
    rules: Iterable[Rule], root: Path, tools: Collection[str] | None, servers: Collection[str] | None = None
) -> list[str]:
    """Return a sentence for each rule that does nothing. `tools` and `servers` are None while they are unknown."""
    notices = []
    for rule in rules:
        if rule.kind == "shell":
            fault = _command_fault(rule, root)
        elif rule.kind in ("read", "edit"):
            fault = _path_fault(rule, root)
        elif rule.kind == "mcp":
            fault = _server_fault(rule, servers)
        elif rule.kind == "skill":
            fault = None
        elif rule.kind == "web":
            host, slash, _ = rule.pattern.partition("/")
            fault = f"matches nothing, as it takes a host and no path. Write web({host})." if slash else None
        else:
            fault = _tool_fault(rule.kind, rule.pattern, tools)
        if fault:
            notices.append(f"The rule {rule.text} {fault}")
    return notices


def _command_fault(rule: Rule, root: Path) -> str | None:
    pattern = rule.pattern
    if pattern in _OTHER_AGENTS_TOOLS:
        return _tool_fault(pattern, "*", ())
    if len(parts := [part for part in _SHELL_OPERATOR.split(pattern) if part]) > 1 and not re.search("['\"]", pattern):
        return f"matches nothing, as each part of a command is judged alone. Write {' and '.join(parts)} as rules."
    if match := re.fullmatch(r"(read|edit|write)[ :=]+([^\s*]\S*|\*\S+)", rule.text, re.IGNORECASE):
        return f"is taken for a command. Write {match[1].lower()}({match[2]})."
    if pattern != rule.text or " " in pattern or shutil.which(pattern) or shutil.which(root / pattern):
        return None
    if _LOOKS_LIKE_A_PATH.fullmatch(pattern) or _USUAL_FILE_NAME.fullmatch(pattern) or os.path.lexists(root / pattern):
        return f"is taken for a command. For a path, write read({pattern}) or edit({pattern})."
    return None


def _path_fault(rule: Rule, root: Path) -> str | None:
    kind = rule.kind
    pattern = rule.pattern
    if os.path.lexists(root / pattern) and not pattern.startswith(("!", "#")):
        return None
    if pattern.startswith("!"):
        remedy = f"Remove it, and narrow the rule that covers {pattern[1:]}."
        return f"matches nothing, as a rule can't be an exception. {remedy}"
    if _REGEX_SIGNS.search(pattern):
        fault = "is taken for a gitignore pattern, not a regular expression."
        if glob := _as_glob(pattern):
            return f"{fault} Write {kind}({glob})."
        return f"{fault} Write it with * and braces, as in {kind}(*.{{pem,key}})."
    if pattern.startswith("#"):
        return f"is taken for a comment. Write {kind}(\\{pattern})."
    if match := _PROJECT_VARIABLE.match(pattern):
        return f"matches nothing, as only $HOME is expanded. Write {kind}(.{pattern[match.end() :]})."
    if match := re.match(r"\$\{?([A-Z_][A-Z_\d]*)\}?(?=/|$)", pattern):
        value = os.environ.get(match[1], "/THE/PATH")
        return f"matches nothing, as only $HOME is expanded. Write {kind}({value}{pattern[match.end() :]})."
    if re.search(r"\\[\w.]", pattern):
        forward = pattern.replace("\\", "/")
        return f"matches nothing, as paths take forward slashes. Write {kind}({forward})."
    if "{" not in pattern and len(parts := re.split(r"\s*[,|]\s*", pattern)) > 1:
        return f"is taken for one name. Write {' and '.join(f'{kind}({part})' for part in parts if part)}."
    if pattern.endswith(":*"):
        return f"matches nothing, as :* is for commands. Write {kind}({pattern[:-2]}*)."
    first = pattern.split("/")[1] if pattern.startswith("/") else ""
    if first and rule.text[0].islower() and not os.path.lexists(f"/{first}") and os.path.lexists(root / first):
        return f"is an absolute path. For the project's {first}, write {kind}(.{pattern})."
    if meant := _respelt(pattern, root):
        return f"may be mistyped. Did you mean {kind}({meant})?"
    return None


def _as_glob(regex: str) -> str | None:
    """Translate a simple regular expression to a rule's pattern, or return None."""
    text = regex.removeprefix("^").removesuffix("$")
    text = re.sub(r"(?<!\\)\.[*+]", "*", text)
    text = re.sub(r"\((?:\?:)?([\w|]+)\)", lambda group: "{" + group[1].replace("|", ",") + "}", text)
    text = re.sub(r"\\([./-])", r"\1", text)
    text = re.sub(r"^\*/", "**/", text)
    return None if re.search(r"[\\()|+?^$]", text) else text


def _respelt(pattern: str, root: Path) -> str | None:
    """Return the pattern with a mistyped folder or wrong letter case put right, if it has either.

    A file's name is compared only by case, since `.env` is no slip for `.venv`, and may be yet to come.
    """
    start = "./" if pattern.startswith("./") else ""
    parts = pattern.removeprefix(start).split("/")
    folder = root
    for position, part in enumerate(parts):
        if not part or re.search(r"[*?\[{~]", part):
            break
        if not os.path.lexists(folder / part):
            if not (meant := _entry_like(part, folder, is_folder=position < len(parts) - 1)):
                break
            return start + "/".join([*parts[:position], meant, *parts[position + 1 :]])
        folder /= part
    return None


def _entry_like(name: str, folder: Path, *, is_folder: bool) -> str | None:
    """Return the entry of `folder` that differs from `name` in letter case, or for a folder by a slip."""
    try:
        entries = sorted(folder.iterdir())
    except OSError:
        return None
    if same := [entry.name for entry in entries if entry.name.lower() == name.lower()]:
        return same[0]
    if not is_folder or name.startswith("."):
        return None
    return _nearest(name, [entry.name for entry in entries if os.path.isdir(entry)], 0.75)  # noqa: PTH112


def _server_fault(rule: Rule, servers: Collection[str] | None) -> str | None:
    server, _, tool = rule.pattern.partition("/")
    if servers is None or "*" in server or server in servers:
        return None
    # A rule for a server of another project is no mistake, so only a near miss is reported.
    if near := _nearest(server, servers):
        return f"names no MCP server here, so it does nothing. Write mcp({near}/{tool})."
    return None


def _tool_fault(name: str, pattern: str, tools: Collection[str] | None) -> str | None:
    if tools is None or name in tools:
        return None
    fault = "names no tool of this session, so it does nothing."
    if nearest := _OTHER_AGENTS_TOOLS.get(name):
        return f"{fault} The nearest is {nearest}."
    if near := _nearest(name, tools):
        return f"{fault} Write {near}({pattern})."
    return fault


def _nearest(name: str, known: Collection[str], least_likeness: float = 0.7) -> str | None:
    by_lower_case = {each.lower(): each for each in known}
    near = difflib.get_close_matches(name.lower(), by_lower_case, 1, least_likeness)
    return by_lower_case[near[0]] if near else None
