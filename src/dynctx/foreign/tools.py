"""Claude Code's names for tools and their arguments, as its hooks and subagents use them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

_OURS = {
    "read": ("read",),
    "notebookread": ("read",),
    "ls": ("read",),
    "webfetch": ("read",),
    "write": ("write",),
    "edit": ("edit",),
    "multiedit": ("edit",),
    "notebookedit": ("edit",),
    "bash": ("shell",),
    "bashoutput": ("shell",),
    "killshell": ("shell",),
    "killbash": ("shell",),
    "shell": ("shell",),
    "grep": ("grep", "search", "symbols"),
    "glob": ("grep",),
    "search": ("search",),
    "symbols": ("symbols",),
}
_RENAMED = {
    "read": ("Read", {"path": "file_path"}),
    "write": ("Write", {"path": "file_path"}),
    "edit": ("Edit", {"path": "file_path", "old": "old_string", "new": "new_string"}),
    "shell": ("Bash", {"background": "run_in_background", "no_sandbox": "dangerouslyDisableSandbox"}),
    "grep": ("Grep", {}),
    "explore": ("Agent", {"task": "prompt"}),
    "agent": ("Agent", {"task": "prompt", "name": "subagent_type"}),
}
_EARLIER_NAMES = {"Agent": "Task", "Edit": "MultiEdit"}
TOOL_NAMES = (
    *_RENAMED,
    *(name for name, _ in _RENAMED.values()),
    *_EARLIER_NAMES.values(),
    "WebFetch",
    "search",
    "symbols",
)
"""Every name by which a hook may know one of our own tools."""


class TheirCall(NamedTuple):
    """A tool call as a hook of Claude Code's expects it."""

    name: str
    input: dict[str, Any]
    our_name: str

    @property
    def names(self) -> list[str]:
        """Every name by which a matcher may know it."""
        return [self.name, self.our_name, _EARLIER_NAMES.get(self.name, self.name)]

    @property
    def subject(self) -> tuple[str, str]:
        """The kind of rule that can cover it, and what such a rule is compared with."""
        if "file_path" in self.input:
            return "read" if self.name == "Read" else "edit", str(self.input["file_path"])
        if self.name.startswith("mcp__"):
            return "mcp", self.name.removeprefix("mcp__").replace("__", "/", 1)
        if self.name == "WebFetch":
            return "web", str(self.input["url"]).split("/")[2].lower()
        if self.name == "Bash":
            return "shell", str(self.input["command"])
        return self.name, str(self.input.get("subagent_type", ""))


def our_tools(names: Iterable[str]) -> tuple[frozenset[str], tuple[str, ...], list[str]]:
    """Translate a list of tools. Return our tools, patterns of MCP tools, and the names that mean nothing here."""
    tools: set[str] = set()
    patterns = []
    unknown = []
    for name in names:
        if name.startswith("mcp__"):
            server, _, tool = name.removeprefix("mcp__").partition("__")
            patterns.append(f"{server}/{tool or '*'}")
        elif ours := _OURS.get(name.partition("(")[0].lower()):
            tools.update(ours)
        else:
            unknown.append(name)
    return frozenset(tools), tuple(patterns), unknown


def their_calls(tool: str, arguments: Mapping[str, Any], absolute: Callable[[str], str]) -> list[TheirCall]:
    """Translate a call. An edit with several changes becomes one call for each, so that a hook sees them all."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if tool == "mcp":
        inner = given.get("arguments")
        name = f"mcp__{given.get('server')}__{given.get('tool')}"
        return [TheirCall(name, inner if isinstance(inner, dict) else {}, tool)]
    if tool == "read" and str(given.get("path", "")).lower().startswith(("http://", "https://")):
        return [TheirCall("WebFetch", {"url": given["path"], "prompt": ""}, tool)]
    if tool not in _RENAMED:
        return [TheirCall(tool, given, tool)]
    if isinstance(given.get("path"), str):
        given["path"] = absolute(given["path"])
    name, fields = _RENAMED[tool]
    inputs = _changes(given) if tool == "edit" else [given]
    if tool == "explore":
        given["subagent_type"] = "Explore"
    elif tool == "shell":
        if isinstance(given.get("timeout"), int | float):
            given["timeout"] = round(given["timeout"] * 1000)
        if "input" in given:  # What is typed into a job may be a command too.
            given.setdefault("command", given["input"])
        if "command" not in given:
            name = "KillShell" if given.get("stop") else "BashOutput"
    return [TheirCall(name, {fields.get(key, key): value for key, value in each.items()}, tool) for each in inputs]


def our_arguments(call: TheirCall, updated: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's `arguments` with what a hook has changed in its input. Fields that we lack are dropped."""
    if call.our_name == "mcp":
        return {**arguments, "arguments": dict(updated)}
    if call.our_name not in _RENAMED:
        return dict(updated)
    ours = {theirs: our for our, theirs in _RENAMED[call.our_name][1].items()} | {"url": "path"}
    changed = {ours.get(key, key): value for key, value in updated.items() if value != call.input.get(key)}
    changed.pop("description", None)
    if isinstance(changed.get("timeout"), int | float):
        changed["timeout"] /= 1000
    return {**arguments, **changed}


def their_response(call: TheirCall, text: str, exit_code: int | None) -> Any:
    """Return a result in the shape that hooks read."""
    if call.name == "Bash":
        output = text if exit_code is None else text.partition("\n")[2]
        return {"stdout": output, "stderr": "", "interrupted": False, "isImage": False, "exit_code": exit_code}
    if call.name == "Read":
        return {"type": "text", "file": {"filePath": call.input.get("file_path"), "content": text}}
    if call.name in ("Edit", "Write"):
        return {"filePath": call.input.get("file_path"), "success": True}
    return [{"type": "text", "text": text}]


def response_text(response: Any) -> str:
    """Return the text of a result that a hook has put in the place of the real one."""
    if isinstance(response, list):
        return "\n".join(map(response_text, response))
    if isinstance(response, dict):
        parts = (response.get(key) for key in ("stdout", "stderr", "file", "content", "text"))
        return "\n".join(response_text(part) for part in parts if part)
    return str(response)


def _changes(edit: dict[str, Any]) -> list[dict[str, Any]]:
    several = [each for each in edit.pop("edits", ()) if isinstance(each, dict)]
    changes = [edit, *several] if not several or edit.keys() & {"old", "new", "append"} else several
    return [
        {
            "path": edit.get("path"),
            "old": each.get("old") or "",
            "new": (each.get("new") or "") + (each.get("append") or ""),
            "replace_all": bool(each.get("replace_all")),
        }
        for each in changes
    ]
