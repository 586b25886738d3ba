"""The app's longer wording."""

from collections.abc import Mapping

from rich.table import Table
from rich.text import Text

from dynctx.lab.scripted import PRICED_AS
from dynctx.tui.render.rows import plain
from dynctx.tui.widgets.pager import Block, Shown

COMMANDS = {
    "help": "Commands and keys",
    "context": "Show or hide the context panel; with a pointer, open it",
    "files": "Browse the files in $CTX",
    "usage": "Tokens and cost by source",
    "plan": "Work read-only until you approve a checklist; /plan off leaves",
    "mode": "Choose what needs your approval",
    "model": "Go on with another model",
    "diff": "What has changed since this session began",
    "undo": "Take back the last turn: its files and its conversation",
    "redo": "Take back the last undo",
    "compact": "Summarise the conversation now",
    "new": "Start a new session",
    "resume": "Go back to an earlier session",
    "export": "Write the conversation to a .md or .jsonl file",
    "mcp": "The MCP servers and their state",
    "skills": "The skills; /NAME uses one",
    "trust": "Review the settings and servers that this project brings",
    "demo": "Watch a scripted model fix a bug; needs no key",
    "quit": "Leave",
}
_KEYS = {
    "enter": "Send. While it works, steer: the message goes with its next step",
    "tab": "Complete. While it works, queue the message for afterwards",
    "ctrl+j": "A new line. So do shift+enter, and a backslash before enter",
    "esc": "Interrupt. Waiting messages come back to the prompt",
    "up, down": "History, or take back the waiting messages",
    "@": "Mention a file or an image",
    "!": "Run a command of your own, which the model can then read",
    "shift+tab": "The next mode",
    "ctrl+o": "Unfold or fold all thinking and calls; a click does one",
    "ctrl+t": "The context panel",
    "ctrl+f": "The files in $CTX; a click on a pointer opens it",
    "ctrl+g": "Write the message in $EDITOR",
    "PgUp, PgDn": "Scroll. Dragging with the mouse copies",
    "ctrl+c": "Clear, interrupt, or twice to leave. ctrl+d leaves at once",
}

NO_MODEL = """\
To work on your own code, set a key and start again:

```sh
export ANTHROPIC_API_KEY=...   # or OPENAI_API_KEY
```

Or name a local model here, such as `/model ollama:qwen3-coder`."""
DEMO_BEGINS = (
    "A demo on a scratch project. The loop and the tools are real. The model is a script: its tokens are estimated, "
    f"and priced as {PRICED_AS}."
)
DEMO_ENDS = (
    "Now try ctrl+t for the context panel, ctrl+f for the files behind it, /diff or /undo. /new leaves the demo."
)


def help_blocks() -> list[Block]:
    return [listing({f"/{name}": text for name, text in COMMANDS.items()}), listing(_KEYS)]


def listing(items: Mapping[str, str], if_empty: str = "") -> Block:
    table = Table.grid(padding=(0, 2))
    table.add_column(min_width=10, max_width=30, overflow="fold")
    table.add_column(overflow="fold")
    for name, text in items.items():
        table.add_row(plain(name, "cyan"), plain(text))
    return Shown(table if items else Text(if_empty, "dim"), "  ")
