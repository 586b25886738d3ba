"""The demo on one screen: each step of one task, what a strategy did there, and the bill beside the control's."""

import asyncio

from rich.console import Console
from rich.text import Text

from dynctx.errors import DynctxError
from dynctx.events import Event, Folded, KeptOut, Result, ToolStarted
from dynctx.lab.demo import play
from dynctx.lab.scripted import PRICED_AS
from dynctx.text import counted, dollars, one_line

_COMPARED = ("outputs", "mcp", "fold")
_CALL_WIDTH = 44
_NEXT = {
    "dynctx replay": "what it would save on your own agent's past sessions",
    "dynctx wrap -- claude": "fold for the agent that you use now",
    "dynctx": "the terminal UI, in a project of yours",
}


class _Steps:
    """Prints a line for each call, once it is known what the strategies did there."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._call = ""
        self._remark = ""

    def show(self, event: Event) -> None:
        match event:
            case ToolStarted():
                self._flush()
                self._call = one_line(f"{event.name} {event.subject or ''}", _CALL_WIDTH)
                if "$CTX/mcp" in str(event.arguments):
                    self._remark = "looks up an MCP tool"
                elif "$CTX/outputs" in str(event.arguments):
                    self._remark = "gets just the failure back"
            case KeptOut(source="outputs"):
                self._remark = f"{event.tokens:,} tokens stay in a file"
            case Folded():
                self._flush()
                self._call = "(fold)"
                self._remark = f"{counted(len(event.pointers), 'old result')} left as pointers"
            case Result():
                self._flush()

    def _flush(self) -> None:
        if self._call:
            row = Text.assemble(f"  {self._call:{_CALL_WIDTH}}  ", (self._remark, "cyan"))
            row.rstrip()
            self._console.print(row)
        self._call = ""
        self._remark = ""


def tell() -> None:
    """Play the task with and without the strategies, and print both bills."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print("Ticket SHIP-12: a 10 kg parcel gets no quote. The fix, step by step:", style="bold")
    console.print(f"The model is a script, priced as {PRICED_AS}. Tools and files are real.", style="dim")

    async def both() -> tuple[Result, Result]:
        return await asyncio.gather(play((), _Steps(console).show), play(_COMPARED, lambda _: None))

    ours, control = asyncio.run(both())
    for result in (ours, control):
        if not result.changed:
            raise DynctxError(f"The demo could not make its fix. {result.reason or result.text} Try `dynctx doctor`.")
    console.print()
    for name, result in (("dynctx", ours), ("control", control)):
        usage = result.usage
        row = f"  {name:8}{usage.input_tokens:>8,} input tokens  {dollars(usage.cost)}"
        if result is control:
            row += "  cuts logs, sends every MCP schema"
        console.print(row, style="bold" if result is ours else None)
    console.print()
    for command, purpose in _NEXT.items():
        console.print(Text.assemble((f"  {command:23}", "bold"), purpose))
