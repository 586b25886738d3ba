"""MCP servers for the tests."""

import json
import sys
from pathlib import Path


def tool(name, description="", **schema):
    return {"name": name, "description": description, "inputSchema": {"type": "object", **schema}}


class Plain:
    """A `plain.py` server's files."""

    def __init__(self, folder, name, tools, **spec):
        self.file = folder / f"{name}.server"
        self.file.write_text(json.dumps({"tools": tools, **spec}))
        self.entry = {"command": sys.executable, "args": [str(Path(__file__).with_name("plain.py")), str(self.file)]}

    def received(self, method):
        log = Path(f"{self.file}.log")
        entries = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
        return [entry for entry in entries if entry.get("method") == method]


def configure(file, **entries):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"mcpServers": entries}))
    return str(file)
