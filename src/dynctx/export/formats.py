"""A session's events in the forms that leave dynctx."""

import json
from collections.abc import Iterable

from dynctx.events import Event
from dynctx.export.atif import trajectory
from dynctx.store.transcript import Transcript
from dynctx.text import printable


def form_of(name: str) -> str:
    return "jsonl" if name.lower().endswith(".jsonl") else "markdown"


def export(events: Iterable[Event], form: str = "markdown") -> str:
    """`markdown` is safe to print. `jsonl` has the events."""
    if form == "atif":
        return json.dumps(trajectory(events), indent=1)
    if form == "jsonl":
        return "".join(f"{event.model_dump_json(ensure_ascii=True)}\n" for event in events)
    return printable("".join(map(Transcript().render, events)))
