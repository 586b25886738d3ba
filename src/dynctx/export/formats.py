"""A session's events in the forms that leave dynctx."""

import json
from collections.abc import Iterable

from dynctx.events import Event
from dynctx.export.atif import trajectory
from dynctx.store.transcript import Transcript
from dynctx.text import printable


def form_of(name: str) -> str:
    """Return the format that a file's name asks for."""
    return "jsonl" if name.lower().endswith(".jsonl") else "markdown"


def export(events: Iterable[Event], form: str = "markdown") -> str:
    """Return the events as `markdown`, which is safe to print, as `jsonl`, an event a line, or as `atif`."""
    if form == "atif":
        return json.dumps(trajectory(events), indent=1)
    if form == "jsonl":
        return "".join(f"{event.model_dump_json(ensure_ascii=True)}\n" for event in events)
    return printable("".join(map(Transcript().render, events)))
