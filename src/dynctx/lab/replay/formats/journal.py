"""Reads one of our own journals."""

from pathlib import Path

from dynctx import events
from dynctx.lab.replay.recording import Recording
from dynctx.store.journal import read_journal

_LARGEST_OUTPUT = 1_000_000


def read_dynctx(path: Path) -> Recording:
    """Read a session without its folds and summaries. A long result is whole if its file is still there."""
    recording = Recording(str(path), "dynctx")
    outputs: dict[str | None, Path] = {}
    checkpoints: dict[int, int] = {}
    last = 0
    """The number of the step that the next one follows."""
    for event in read_journal(path):
        match event:
            case events.PromptSet():
                recording.system = "\n".join(section.text for section in (*event.tools, *event.instructions))
                recording.model = event.model
            case events.UserMessage():
                recording.title = recording.title or event.text
                recording.say(event.text)
            case events.Note():
                recording.say(event.text)
            case events.Checkpoint():
                checkpoints[event.number] = last
            case events.Rewound():
                last = checkpoints.get(event.checkpoint, last)
            case events.Response():
                follows = None if last == len(recording.steps) else last
                recording.new_step(parts=list(event.parts), time=event.time, model=recording.model, follows=follows)
                last = len(recording.steps)
            case events.OutputOpened():
                outputs[event.id] = path.parent / f"ctx/outputs/{event.number}.txt"
            case events.ToolResult():
                file = outputs.pop(event.id, None)
                text = event.text
                if file and file.is_file() and file.stat().st_size < _LARGEST_OUTPUT:
                    text = file.read_text("utf-8")
                recording.steps[-1].results[event.id] = text
    return recording
