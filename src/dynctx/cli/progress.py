"""This module prints a run as lines of text: the answer on stdout, and everything else on stderr."""

import json

import click

from dynctx.events import (
    Call,
    Delta,
    Event,
    Folded,
    Nested,
    Notice,
    Response,
    Result,
    Retry,
    Summarised,
    Text,
    ToolResult,
    ToolStarted,
)
from dynctx.text import counted, describe_call, dollars, first_few, one_line, printable

_WIDTH = 150
_MOST_NAMED = 20


class Progress:
    """Prints the events of a headless run as they come."""

    def __init__(self, *, live: bool, wants_json: bool = False) -> None:
        """`live` streams the model's text to stdout as it comes. Otherwise stdout gets only the answer."""
        self._live = live
        self._wants_json = wants_json
        self._mid_line = False
        self._commands: set[str] = set()
        """The ids of the running calls that execute commands."""
        self._explained: set[str] = set()
        """The ids of the running calls whose denial a notice has explained."""

    def show(self, event: Event) -> None:
        """Print what the user should see of one event."""
        match event:
            case Delta(kind="text") if self._live:
                click.echo(printable(event.text), nl=False)
                self._mid_line = not event.text.endswith("\n")
            case Response() if not self._live and any(isinstance(part, Call) for part in event.parts):
                for part in event.parts:
                    if isinstance(part, Text):
                        self.say(part.text.strip())
            case ToolStarted():
                self.say(f"> {describe_call(event.name, event.subject)}", colour="cyan")
                if event.kind == "execute":
                    self._commands.add(event.id)
            case ToolResult():
                self._show_result(event)
            case Nested(event=ToolStarted() as call):
                self.say(f"    > {describe_call(call.name, call.subject)}", dim=True)
            case Retry():
                self.say(f"{event.reason} Retry {event.attempt} in {event.seconds:.1f} s.", colour="yellow")
            case Notice():
                self.say(event.text, colour="yellow")
                if event.id:
                    self._explained.add(event.id)
            case Folded():
                self.say(f"Folded {len(event.pointers)} old results and messages.", dim=True)
            case Summarised(is_collapse=True):
                self.say(f"Collapsed steps 1-{event.last_step} into pointers.", dim=True)
            case Summarised():
                self.say(f"Summarised steps 1-{event.last_step}.", dim=True)
            case Result():
                self._finish(event)

    def say(self, text: str, *, colour: str | None = None, dim: bool = False) -> None:
        """Print a line on stderr, first ending any streamed line on stdout."""
        if self._mid_line:
            click.echo()
            self._mid_line = False
        click.secho(printable(text), fg=colour, dim=dim or None, err=True)

    def say_effects(self, result: Result) -> None:
        """Print which files a run changed, and what it was denied."""
        if result.changed:
            self.say(f"Changed {counted(len(result.changed), 'file')}: {first_few(result.changed, _MOST_NAMED)}")
        if result.denied:
            calls = list(dict.fromkeys(describe_call(each.tool, each.subject) for each in result.denied))
            ending = "" if result.changed else " No file was changed."
            heading = f"Denied {counted(len(result.denied), 'call')}, so the task may not be done"
            self.say(f"{heading}: {first_few(calls, _MOST_NAMED)}.{ending}", colour="yellow")

    def _show_result(self, result: ToolResult) -> None:
        """Print the first line of a command's result or of a failure, unless a notice has said the same."""
        wanted = result.outcome != "success" or result.id in self._commands
        explained = result.outcome == "denied" and result.id in self._explained
        self._commands.discard(result.id)
        self._explained.discard(result.id)
        if wanted and not explained:
            self.say(f"  {one_line(result.text.splitlines()[0], _WIDTH)}", dim=True)

    def _finish(self, result: Result) -> None:
        """Print the answer, the reason if the run stopped early, and the bill."""
        if self._wants_json:
            if result.status == "done":
                click.echo(json.dumps(result.output))
        elif result.text and not self._live:
            click.echo(printable(result.text))
        self.say_effects(result)
        if result.status == "error":
            self.say(f"Error: {result.reason}", colour="red")
        elif result.reason:
            self.say(f"{result.reason} `dynctx run --continue` goes on.", colour="yellow")
        usage = result.usage
        self.say(
            f"{counted(result.steps, 'step')}, {usage.input_tokens:,} tokens in "
            f"({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out, {dollars(usage.cost)}. "
            f"Session {result.session}",
            dim=True,
        )
