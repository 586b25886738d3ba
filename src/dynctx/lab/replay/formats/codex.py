"""Reads codex's rollout files. A request's items come first, and then an event with its usage."""

from datetime import datetime
from pathlib import Path
from typing import Any

from dynctx.events import Share, Text, Thinking
from dynctx.lab.replay.formats.values import text_of, time_of
from dynctx.lab.replay.recording import Recording, Step

_CALLS = ("function_call", "custom_tool_call", "local_shell_call")


class _Reader:
    """Groups a rollout's items into steps."""

    def __init__(self, path: Path) -> None:
        self.recordings = [Recording(str(path), "codex")]
        self._model: str | None = None
        self._open: Step | None = None
        """The step whose usage has not come yet."""
        self._asked_at: datetime | None = None
        self._steps_by_call: dict[str, Step] = {}
        self._total: Any = None

    def add(self, kind: str | None, payload: dict[str, Any], time: datetime | None) -> None:
        recording = self.recordings[-1]
        if kind == "session_meta":
            instructions = payload.get("base_instructions") or payload.get("instructions") or ""
            recording.system = instructions.get("text", "") if isinstance(instructions, dict) else instructions
        elif kind == "turn_context":
            self._model = payload.get("model")
        elif kind == "compacted":
            self.recordings.append(Recording(recording.name, recording.agent, system=recording.system))
            self.recordings[-1].say(payload.get("message", ""))
            self._open = None
        elif kind == "response_item":
            self._add_item(payload, time)
        elif kind == "event_msg" and payload.get("type") == "token_count" and payload.get("info"):
            self._add_usage(payload["info"])

    def _add_item(self, item: dict[str, Any], time: datetime | None) -> None:
        if item["type"].endswith("_output"):
            self._asked_at = time
            if step := self._steps_by_call.get(item.get("call_id", "")):
                step.results[item["call_id"]] = text_of(item.get("output"))
        elif item["type"] == "message" and item["role"] != "assistant":
            self._asked_at = time
            self._open = None
            self.recordings[-1].say(text_of(item["content"]))
        elif item["type"] in _CALLS:
            arguments = item.get("arguments") or {"input": item.get("input") or item.get("action")}
            self._step().add_call(item["call_id"], item.get("name", "shell"), arguments)
            self._steps_by_call[item["call_id"]] = self._step()
        elif item["type"] == "reasoning":
            self._step().parts.append(Thinking(text=text_of(item.get("summary"))))
        elif item["type"] == "message" and (text := text_of(item["content"])).strip():
            self._step().parts.append(Text(text=text))

    def _add_usage(self, info: dict[str, Any]) -> None:
        """Take a request's usage. codex repeats it with news of the rate limits, and the running total tells when."""
        usage = info["last_token_usage"]
        if info["total_token_usage"] == self._total or not usage["input_tokens"]:
            return
        self._total = info["total_token_usage"]
        step = self._step()
        step.billed = Share(
            input_tokens=usage["input_tokens"],
            output_tokens=usage.get("output_tokens", 0),
            cache_read_tokens=usage.get("cached_input_tokens", 0),
            cache_write_tokens=usage.get("cache_write_input_tokens", 0),
        )
        step.id = f"codex at {self._total} {next((part.id for part in step.parts if part.kind == 'call'), step.time)}"
        self._open = None

    def _step(self) -> Step:
        self._open = self._open or self.recordings[-1].new_step(time=self._asked_at, model=self._model)
        return self._open


def read_codex(path: Path, lines: list[Any]) -> list[Recording]:
    """Read a rollout."""
    reader = _Reader(path)
    for line in lines:
        reader.add(line.get("type"), line.get("payload") or {}, time_of(line.get("timestamp")))
    return reader.recordings
