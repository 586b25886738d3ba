"""The other tools' commands and subagents."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

from dynctx.config.extensions import AgentDefinition, PromptCommand
from dynctx.config.settings import Settings
from dynctx.errors import DynctxError
from dynctx.foreign.documents import Document, read_document
from dynctx.foreign.places import ANYWHERE, Place, markdown_files, places
from dynctx.foreign.settings import our_rules
from dynctx.foreign.tools import our_tools
from dynctx.text import one_line

_Item = TypeVar("_Item", PromptCommand, AgentDefinition)
_Conceals = Callable[[Path], bool]

_COMMAND_FOLDERS = (("codex", "prompts"), ("cursor", "commands"), ("claude", "commands"))
_AGENT_FOLDERS = (("cursor", "agents"), ("claude", "agents"))
_COMMAND_FIELDS = ("name", "description", "argumenthint", "arguments", "allowedtools", "disablemodelinvocation")
_SKILL_FIELDS = ("license", "metadata", "compatibility", "version", "whentouse", "userinvocable")
_AGENT_FIELDS = ("name", "description", "tools", "disallowedtools", "model", "maxturns", "skills", "color", "readonly")
_NEEDS_NO_TOOL = ("TodoWrite", "TodoRead", "Skill")


@dataclass
class Found(Generic[_Item]):
    """What was read, by name, and what is wrong with the files that were not."""

    items: dict[str, _Item] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def find_commands(root: Path, settings: Settings, conceals: _Conceals) -> Found[PromptCommand]:
    """Read the commands. `git/sync.md` is `/git:sync`. A project's command hides the user's of the same name."""
    found = Found[PromptCommand]()
    for file, folder, place, document in _documents(_COMMAND_FOLDERS, root, settings, conceals, found.problems):
        name = "-".join(":".join(file.relative_to(folder).with_suffix("").parts).split())
        found.items[name] = _command(name, file, place, document)
    return found


def skill_as_command(name: str, file: Path, settings: Settings) -> PromptCommand:
    """Read a skill that has been found already, for a user who asks for it by name."""
    command = _command(name, file, Place(file.parent, file.parent), read_document(file, ANYWHERE))
    return command if settings.other_tools else replace(command, allow=(), ignored=())


def command_variables(root: Path, skill_folder: str, session: str, effort: str | None) -> dict[str, str]:
    """Return the values of the `${NAME}` placeholders in commands and skills."""
    return {
        "CLAUDE_PROJECT_DIR": str(root),
        "CLAUDE_SKILL_DIR": skill_folder,
        "CLAUDE_SESSION_ID": session,
        "CLAUDE_EFFORT": effort or "medium",
    }


def find_agents(root: Path, settings: Settings, conceals: _Conceals) -> Found[AgentDefinition]:
    """Read the subagents. A project's hides the user's of the same name."""
    found = Found[AgentDefinition]()
    for file, _, _, document in _documents(_AGENT_FOLDERS, root, settings, conceals, found.problems):
        if document.text("description"):
            agent = _agent(file, document)
            found.items[agent.name] = agent
        elif file.stem.lower() != "readme":
            found.problems.append(f"{file} needs a description between two lines of ---.")
    return found


def _documents(
    folders: tuple[tuple[str, str], ...], root: Path, settings: Settings, conceals: _Conceals, problems: list[str]
) -> Iterator[tuple[Path, Path, Place, Document]]:
    candidates = [(place, place.folder / name) for tool, name in folders for place in places(tool, root, settings)]
    for place, folder in sorted(candidates, key=lambda candidate: not candidate[0].is_users):
        for file in markdown_files(folder):
            try:
                if conceals(file) or conceals(file.resolve()):
                    raise DynctxError(f"{file} is hidden by an ignore file or a deny rule.")
                yield file, folder, place, read_document(file, place.within)
            except DynctxError as error:
                problems.append(str(error))


def _command(name: str, file: Path, place: Place, document: Document) -> PromptCommand:
    description = document.text("description") or one_line(document.body.partition("\n")[0].lstrip("# "), 100)
    if hint := document.fields.get("argumenthint"):
        description += f" {hint if isinstance(hint, str) else ' '.join(f'[{each}]' for each in hint)}"
    allow = [rule for text in document.words("allowedtools") for rule in our_rules(text, place, allows=True)]
    ignored = document.others(*_COMMAND_FIELDS, *_SKILL_FIELDS)
    return PromptCommand(
        name, description, document.body, file, tuple(document.words("arguments")), tuple(allow), ignored
    )


def _agent(file: Path, document: Document) -> AgentDefinition:
    written = document.words("tools")
    has_all = not document.fields.get("tools") or written == ["*"] or document.text("tools").lower() == "all tools"
    tools, mcp_tools, unknown = our_tools([] if has_all else written)
    denied, denied_mcp_tools, _ = our_tools(document.words("disallowedtools"))
    is_read_only = document.flag("readonly") or document.text("permissionmode") == "plan"
    ignored = [
        *document.others(*_AGENT_FIELDS),
        *(f"the tool {name}" for name in unknown if name not in _NEEDS_NO_TOOL),
    ]
    shell_rules = tuple(name for name in written if name.startswith("Bash("))
    is_shell_limited = is_read_only or (shell_rules and "Bash" not in written)
    ignored = [name for name in ignored if not (is_read_only and name.lower() == "permissionmode")]
    ignored += [f"the limit in {name}" for name in written if "(" in name and name not in (*unknown, *shell_rules)]
    steps = document.text("maxturns")
    model = document.text("model")
    return AgentDefinition(
        name=document.text("name") or file.stem,
        description=document.text("description"),
        prompt=document.body,
        file=file,
        tools=None if has_all else tools | ({"mcp"} if mcp_tools else set()),
        denied_tools=denied | ({"write", "edit"} if is_read_only else set()),
        mcp_tools=("*",) if has_all else mcp_tools,
        denied_mcp_tools=denied_mcp_tools,
        shell_rules=(() if is_read_only else shell_rules) if is_shell_limited else None,
        has_own_hooks=bool(document.fields.get("hooks")),
        model=None if model.lower() in ("", "inherit") else model,
        steps=int(steps) if steps.isdecimal() and len(steps) < 6 else None,
        skills=tuple(document.words("skills")),
        ignored=tuple(ignored),
    )
