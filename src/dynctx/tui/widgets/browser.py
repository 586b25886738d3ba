"""The browser shows the files in `$CTX`."""

import asyncio
import os
from pathlib import Path

from rich.text import Text
from textual.strip import Strip
from textual.widgets import Input

from dynctx.errors import DynctxError
from dynctx.store.context import ContextFolder
from dynctx.text import counted, one_line
from dynctx.tui.fuzzy import fuzzy
from dynctx.tui.render.base import Block, RichBlock
from dynctx.tui.render.rows import plain, rows
from dynctx.tui.widgets.menu import Menu
from dynctx.tui.widgets.viewer import Viewer
from dynctx.workspace.text import require_text

_BLOCK_BYTES = 4000
_MOST_LISTED = 500


class Browser(Viewer):
    """A viewer with a list of files beside the chosen one's text."""

    hint = "↑↓ choose · PgUp PgDn Home End scroll · esc closes"
    placeholder = "Type to narrow the list, or /words and enter to find them in the file"

    def __init__(self, context: ContextFolder, names: list[str], wanted: str) -> None:
        """`wanted` is a file to open, or a folder to list first."""
        super().__init__("$CTX", [])
        self._folder = context.path
        self._names = sorted(names, key=lambda name: (name != wanted, not name.startswith(wanted)))
        self._listed: list[str] = []
        self._list = Menu()
        self.sidebars.append(self._list)

    def on_mount(self) -> None:
        self._show(self._names)

    def on_input_changed(self, event: Input.Changed) -> None:
        """Narrow the list to the names that match, unless the input is a search."""
        if event.value and not event.value.startswith("/"):
            self._show(fuzzy(event.value.removeprefix("$CTX").lstrip("/"), self._names, _MOST_LISTED))
        elif not event.value and self._listed != self._names[:_MOST_LISTED]:
            self._show(self._names)

    def on_menu_clicked(self) -> None:
        self.action_step(0)

    def search_words(self, typed: str) -> str:
        return typed[1:] if typed.startswith("/") else ""

    def action_step(self, direction: int) -> None:
        self._list.step(direction)
        if self._listed:
            self.run_worker(self._open(self._listed[self._list.chosen]), exclusive=True)

    def _show(self, names: list[str]) -> None:
        self._listed = names[:_MOST_LISTED]
        self._list.offer([(name, "") for name in self._listed])
        self.action_step(0)

    async def _open(self, name: str) -> None:
        try:
            blocks, about = await asyncio.to_thread(_file_blocks, self._folder / name)
        except (DynctxError, OSError) as error:
            blocks = [RichBlock(plain(str(error), "dim"))]
            about = ""
        self.heading.update(Text.assemble((f"$CTX/{one_line(name, 200)}", "bold"), (f"  {about}", "dim")))
        self.pages.show(blocks)


def context_files(context: ContextFolder) -> list[str]:
    """Return the names of the files in `$CTX`, with the latest changed first."""
    files = [Path(folder, name) for folder, _, names in os.walk(context.path) for name in names]
    changed = {file: file.lstat().st_mtime for file in files if file.is_file()}
    return [str(file.relative_to(context.path)) for file in sorted(changed, key=lambda file: -changed[file])]


def _file_blocks(file: Path) -> tuple[list[Block], str]:
    """Return a text file as blocks, and a few words on its size."""
    require_text(file, str(file))
    blocks: list[Block] = []
    line = 1
    with file.open("rb") as stream:
        while data := stream.read(_BLOCK_BYTES) + stream.readline(_BLOCK_BYTES):
            blocks.append(_FileChunk(data, line))
            line += data.count(b"\n")
        return blocks, f"{counted(line - 1, 'line')}, {counted(stream.tell(), 'byte')}"


class _FileChunk(Block):
    """Shows some of a file's lines, numbered from `line`."""

    spaced = False

    def __init__(self, data: bytes, line: int) -> None:
        super().__init__()
        self._data = data
        self._line = line

    def may_hold(self, words: str) -> bool:
        return words in self._data.decode(errors="replace").lower()

    def draw(self, width: int, unfolded: bool) -> list[Strip]:
        lines = enumerate(self._data.decode(errors="replace").removesuffix("\n").split("\n"), self._line)
        return [row for number, line in lines for row in rows(plain(line), width, Text(f"{number:>5} ", "dim"))]
