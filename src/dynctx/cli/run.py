"""`dynctx run` runs the agent with no UI."""

import gc
import os
import select
import stat
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from dynctx.cli.options import FILE, agent_options, as_settings, session_options, session_to_resume

if TYPE_CHECKING:
    from dynctx.harness.harness import Harness

_EXIT_CODES = {"done": 0, "error": 1, "max_steps": 3, "max_cost": 3, "timeout": 3, "interrupted": 130}
_PATIENCE_SECONDS = 2.0


@click.command()
@click.argument("prompt", nargs=-1)
@agent_options
@session_options
@click.option("--output-schema", type=FILE, help="The answer is JSON that fits this JSON schema.")
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop once the run has taken this long.")
@click.option("--json", "as_json", is_flag=True, help="Print the events as JSON lines. The last is the result.")
def run(
    prompt: tuple[str, ...], latest: bool, resume: str | None, as_json: bool, output_schema: Path | None, **options: Any
) -> None:
    """Give the agent a task. It asks nothing: what needs approval is denied.

    The answer goes to stdout and progress to stderr. Piped input becomes a file for the model, or with
    no PROMPT is the prompt. Exits with 1 on an error, 3 at a limit and 130 when interrupted.

    \b
    dynctx run --mode auto --allow 'pytest *' "Fix the failing test"
    make 2>&1 | dynctx run "Why does this fail?"
    """
    import asyncio

    earlier = session_to_resume(latest, resume)
    text = " ".join(prompt)
    piped = _has_input()
    if not text and piped:
        text = sys.stdin.buffer.read().decode("utf-8-sig", "backslashreplace")
        piped = False
    if not text.strip() and not (latest or resume):
        raise click.UsageError("Give a PROMPT.")

    schema = _read_schema(output_schema) if output_schema else None
    gc.disable()  # Until the imports are done, which collections would only slow.
    from dynctx.config.network import load_in_background

    load_in_background()
    from dynctx.harness.harness import UndoableHarness

    harness = UndoableHarness(resume=earlier, **as_settings(options))
    try:
        sys.exit(_EXIT_CODES[asyncio.run(_run(harness, text.strip() or "Continue.", piped, as_json, schema))])
    finally:
        gc.enable()


async def _run(harness: "Harness", prompt: str, piped: bool, as_json: bool, schema: dict[str, Any] | None) -> str:
    """Run one turn, print its events, and return its status."""
    import asyncio
    import signal

    from dynctx.cli.progress import Progress
    from dynctx.events import Result

    progress = Progress(live=sys.stdout.isatty() and schema is None, wants_json=schema is not None)
    async with harness:
        gc.freeze()  # What the imports made lives as long as we do: collections need not walk it.
        gc.set_threshold(20_000)
        gc.enable()
        if piped:
            signal.signal(signal.SIGINT, signal.default_int_handler)  # asyncio's own would wait for the pipe.
            harness.attach(sys.stdin.buffer)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, harness.cancel)
        async for event in harness.stream(prompt, schema):
            if as_json:
                click.echo(event.model_dump_json(ensure_ascii=True))
            else:
                progress.show(event)
    assert isinstance(event, Result)
    if as_json:
        progress.say_effects(event)
    if as_json and event.status == "error":
        progress.say(f"Error: {event.reason}")
    return event.status


def _read_schema(file: Path) -> dict[str, Any]:
    from dynctx.config.files import read_json

    schema = read_json(file)
    if not isinstance(schema, dict) or not schema:
        raise click.UsageError(f'{file} must hold a JSON schema, which is an object such as {{"type": "array"}}.')
    return schema


def _has_input() -> bool:
    """Return whether stdin has input. A pipe may be slow, so it counts; a silent socket was just left open."""
    try:
        kind = os.fstat(sys.stdin.fileno()).st_mode
    except (OSError, ValueError, AttributeError):
        return False
    if not (stat.S_ISFIFO(kind) or stat.S_ISREG(kind) or stat.S_ISSOCK(kind)):
        return False
    if select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
        return True
    if stat.S_ISFIFO(kind):
        click.echo("Waiting for piped input. If there is none, add `< /dev/null`.", err=True)
    return stat.S_ISFIFO(kind)
