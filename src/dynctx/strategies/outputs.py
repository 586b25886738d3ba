"""`outputs`: a long result goes whole to a file, and the model gets a preview and the path."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import WrapToolExecuteHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.events import KeptOut
from dynctx.ledger.estimate import estimate_file_tokens, estimate_tokens
from dynctx.previews.json import reformat_json
from dynctx.previews.text import error_lines, preview_lines
from dynctx.shell.plaintext import plain_text
from dynctx.store.capped import CappedFile
from dynctx.strategies.base import Strategy
from dynctx.text import counted
from dynctx.tools.base import is_paged
from dynctx.tools.results import LongOutput, failure_text, text_and_images

INSTRUCTIONS = (
    "A long result is saved whole in $CTX/outputs/ and you get a preview, so don't pipe commands into head or "
    "tail. For more, grep or read that file instead of running the command again. $CTX works in paths and commands."
)

_PREVIEW_TOKENS = 420


class _LongResults(Strategy):
    """Finds the results and errors that are too long to send, whichever tool they come from."""

    name = "outputs"

    async def shorten(self, output: str | LongOutput, call_id: str) -> str:
        raise NotImplementedError

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        limit = self.session.reader.inline_chars
        try:
            result = await handler(args)
        except Exception as error:
            if len(text := failure_text(error)) <= limit:
                raise
            raise ToolFailed(await self.shorten(text, call.tool_call_id)) from error
        if isinstance(result, LongOutput):
            return await self.shorten(result, call.tool_call_id)
        if is_paged(tool_def):
            return result
        text, images = text_and_images(result)
        if len(text) <= limit:
            return result
        short = await self.shorten(text, call.tool_call_id)
        return [short, *images] if images else short


class Outputs(_LongResults):
    def control(self) -> Strategy:
        return Clipped()

    def get_instructions(self) -> str:
        return INSTRUCTIONS

    async def shorten(self, output: str | LongOutput, call_id: str) -> str:
        if isinstance(output, str):
            file = CappedFile(self.session.new_output(call_id), self.session.settings.output_quota)
            output = await asyncio.to_thread(self._save, output, file)
        whole = estimate_file_tokens(output.path, output.size)
        preview = await asyncio.to_thread(self._preview, output)
        self.session.emit(KeptOut(source=self.name, tokens=max(0, whole - estimate_tokens(preview)), id=call_id))
        self.session.enforce_quota()
        return preview

    def _save(self, text: str, file: CappedFile) -> LongOutput:
        file.write(self.session.secrets.redact(plain_text(text)).encode())
        file.close()
        return LongOutput(file.path, file.lines, file.received, loss=file.loss)

    def _preview(self, output: LongOutput) -> str:
        target, texts = output.path.with_suffix(".json"), output.path.with_suffix(".strings.txt")
        if not output.loss and (found := reformat_json(output.path, target, texts)):
            output.path.unlink()
            shape, lines = found
            heading = self._heading(replace(output, path=target, lines=lines), "Indented JSON")
            rows = [f"{heading} Its shape, with sample values:", shape.describe(_PREVIEW_TOKENS // 2)]
            if texts.exists():
                rows += [f"Its long strings are in {self.session.name(texts)} as plain lines:"]
                return "\n".join([*rows, preview_lines(texts, _PREVIEW_TOKENS // 2)])
            errors = error_lines(target, _PREVIEW_TOKENS // 2)
            return "\n".join(rows + ["Error-like lines:"] * bool(errors) + errors)
        heading = self._heading(output, "Output")
        return f"{heading} Start, error-like lines and end:\n{preview_lines(output.path, _PREVIEW_TOKENS)}"

    def _heading(self, output: LongOutput, what: str) -> str:
        size = f"{counted(output.lines, 'line')}, {output.size:,} bytes"
        pointer = self.session.name(output.path)
        kept = f"is in {pointer} but {output.loss}" if output.loss else f"is in {pointer} in full"
        return f"{output.status} {what} ({size}) {kept}.".lstrip()


class Clipped(_LongResults):
    """The control: the first and last 5,000 characters."""

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return False

    async def shorten(self, output: str | LongOutput, call_id: str) -> str:
        half = self.session.reader.inline_chars // 2
        if isinstance(output, str):
            return _clip(output[:half], output[-half:], len(output.encode(errors="replace")))
        text = clip_file(output.path, half, size=output.size)
        output.path.unlink()
        return f"{output.status}\n{text}"


def clip_file(path: Path, half: int, start: int = 0, *, size: int | None = None) -> str:
    """The first and last `half` characters from byte `start`. `size` is how long it was before any quota."""
    length = path.stat().st_size
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(4 * half).decode(errors="ignore")[:half]
        file.seek(max(start + len(head.encode()), length - 4 * half))
        return _clip(head, file.read().decode(errors="ignore")[-half:], size or length - start)


def _clip(head: str, tail: str, size: int) -> str:
    cut = size - len((head + tail).encode(errors="replace"))
    return f"{head}\n[{cut:,} bytes cut]\n{tail}" if cut > 0 else head + tail
