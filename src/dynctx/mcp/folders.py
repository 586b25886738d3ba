"""A server's folder in `$CTX/mcp`: an index, a status and a file for each tool."""

from pathlib import Path

from dynctx.config.paths import private_folder
from dynctx.mcp.catalogue import Catalogue, Listed
from dynctx.mcp.signatures import index_line, one_line, signature
from dynctx.store.names import safe_names

_OURS = ("index", "status", "resources", "prompts")


def write_catalogue(folder: Path, catalogue: Catalogue) -> None:
    tools = catalogue.callable()
    names = safe_names(tools, _OURS)
    files = {names[name]: signature(tool) for name, tool in tools.items()}
    lines = (index_line(tool) + f" [{names[name]}.md]" * (names[name] != name) for name, tool in tools.items())
    files["index"] = "\n".join(lines) or "(no tools)"
    for name, items in (("resources", catalogue.resources), ("prompts", catalogue.prompts)):
        files |= {name: _listing(items)} if items else {}
    for old in private_folder(folder).glob("*.md"):
        if old.stem not in (*files, "status"):
            old.unlink()
    for name, text in files.items():
        _write(folder / f"{name}.md", text)


def write_status(folder: Path, status: str, catalogue: Catalogue | None) -> None:
    """Until there is a catalogue the index repeats the status, so that it never looks like a server with no tools."""
    lines = [status]
    if catalogue:
        lines += catalogue.faults + [f"The server's own notes:\n{catalogue.instructions}"] * bool(
            catalogue.instructions
        )
    else:
        _write(private_folder(folder) / "index.md", f"No tools are known. {status}")
    _write(private_folder(folder) / "status.md", "\n".join(lines))


def _listing(items: list[Listed]) -> str:
    return "\n".join(one_line(f"{item.name} {item.description}") for item in items)


def _write(path: Path, text: str) -> None:
    """By a rename, as a tool may be reading it."""
    fresh = path.with_suffix(".new")
    fresh.write_text(f"{text}\n", "utf-8", "replace")
    fresh.replace(path)
