"""A server's folder in `$CTX/mcp`: an index, a status and a file for each tool."""

from pathlib import Path

from dynctx.config.paths import private_folder
from dynctx.mcp.catalogue import Catalogue, Listed
from dynctx.mcp.signatures import index_line, one_line, signature
from dynctx.store.names import safe_names

_RESERVED_NAMES = ("index", "status", "resources", "prompts")


def write_catalogue(folder: Path, catalogue: Catalogue) -> None:
    """Write the index and a file for each tool, and delete the files of tools that are gone."""
    tools = catalogue.callable()
    names = safe_names(tools, _RESERVED_NAMES)
    files = {names[name]: signature(tool) for name, tool in tools.items()}
    lines = []
    for name, tool in tools.items():
        line = index_line(tool)
        if names[name] != name:
            line += f" [{names[name]}.md]"
        lines.append(line)
    files["index"] = "\n".join(lines) or "(no tools)"
    if catalogue.resources:
        files["resources"] = _listing(catalogue.resources)
    if catalogue.prompts:
        files["prompts"] = _listing(catalogue.prompts)
    for old in private_folder(folder).glob("*.md"):
        if old.stem not in (*files, "status"):
            old.unlink()
    for name, text in files.items():
        _write(folder / f"{name}.md", text)


def write_status(folder: Path, status: str, catalogue: Catalogue | None) -> None:
    """Write the server's status, with its faults and its own notes.

    Until there is a catalogue the index repeats the status, so that it never looks like a server with no tools.
    """
    lines = [status]
    if catalogue:
        lines += catalogue.faults
        if catalogue.instructions:
            lines.append(f"The server's own notes:\n{catalogue.instructions}")
    else:
        _write(private_folder(folder) / "index.md", f"No tools are known. {status}")
    _write(private_folder(folder) / "status.md", "\n".join(lines))


def _listing(items: list[Listed]) -> str:
    return "\n".join(one_line(f"{item.name} {item.description}") for item in items)


def _write(path: Path, text: str) -> None:
    """Replace the file by a rename, because a tool may be reading it."""
    fresh = path.with_suffix(".new")
    fresh.write_text(f"{text}\n", "utf-8", "replace")
    fresh.replace(path)
