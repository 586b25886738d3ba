"""`outputs`: a long result goes whole to a file, and the model gets a preview and the path."""

import asyncio
from pathlib import Path
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import WrapToolExecuteHandler
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import ToolDefinition

from dynctx.codebase.symbols.languages import is_code
from dynctx.context.decisions import decide_spill
from dynctx.context.identifiers import paths_in
from dynctx.context.views import asks_to_see
from dynctx.events import KeptOut
from dynctx.ledger.estimate import estimate_file_tokens, estimate_tokens
from dynctx.previews.preview import LongOutput, preview, save_output
from dynctx.previews.progress import without_progress
from dynctx.shell.plaintext import plain_text
from dynctx.strategies.base import BuiltIn, Strategy
from dynctx.tools.base import traits_of
from dynctx.tools.results import failure_text, text_and_images

EXPLANATION = "For more of a saved output, grep its file rather than run it again. $CTX works in paths and commands."
"""It comes with the first preview, so that a session with none pays nothing."""


class _LongResults(BuiltIn):
    """Finds the results and errors that are too long to send, whichever tool they come from."""

    name = "outputs"

    async def shorten(self, output: str | LongOutput, call_id: str, command: str = "") -> str:
        """Return what the model is sent in the place of `output`, which may be that of a shell `command`."""
        raise NotImplementedError

    def without_noise(self, text: str, call_id: str) -> str:
        """Return what the model is sent of a command's output that is not too long."""
        return text

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        limits = self.session.limits
        try:
            result = await handler(args)
        except Exception as error:
            text = failure_text(error)
            if not decide_spill(text, limits):
                raise
            raise ToolFailed(await self.shorten(text, call.tool_call_id)) from error
        command = str(args.get("command") or "") if traits_of(tool_def).kind == "execute" else ""
        if isinstance(result, LongOutput):
            return await self.shorten(result, call.tool_call_id, command)
        text, images = text_and_images(result)
        if not decide_spill(text, limits, paged=traits_of(tool_def).paged):
            is_a_log = command and not asks_to_see(command)
            return self.without_noise(text, call.tool_call_id) if is_a_log else result
        short = await self.shorten(text, call.tool_call_id)
        return [short, *images] if images else short


class Outputs(_LongResults):
    """Saves a long result in `$CTX/outputs`."""

    def control(self) -> Strategy:
        return Clipped()

    async def shorten(self, output: str | LongOutput, call_id: str, command: str = "") -> str:
        session = self.session
        if isinstance(output, str):
            output = await asyncio.to_thread(self._save, output, session.outputs.new(call_id))
        elif not output.loss and output.size <= 4 * session.limits.asked_chars:  # No character takes more bytes.
            text = f"{output.status}\n{output.path.read_bytes().decode().rstrip()}"
            if not decide_spill(text, session.limits, command=command):
                output.path.unlink()
                return text
        whole = estimate_file_tokens(output.path, output.size)
        is_source = asks_to_see(command) and any(map(is_code, paths_in(command))) and "|" not in command
        short = await asyncio.to_thread(preview, output, session.files.display_path, is_log=not is_source)
        session.emit(KeptOut(source=self.name, tokens=max(0, whole - estimate_tokens(short)), id=call_id))
        session.note(self.name, EXPLANATION, topic=self.name)
        session.outputs.enforce_quota()
        return short

    def without_noise(self, text: str, call_id: str) -> str:
        if not (found := without_progress(text)):
            return text
        shorter, rows = found
        saved = self._save(text.partition("\n")[2], self.session.outputs.new(call_id))
        shorter += f"\n[With its {rows} rows of progress: {self.session.files.display_path(saved.path)}]"
        self.session.emit(KeptOut(source=self.name, tokens=max(0, estimate_tokens(text) - estimate_tokens(shorter))))
        self.session.outputs.enforce_quota()
        return shorter

    def _save(self, text: str, path: Path) -> LongOutput:
        clean = self.session.project.secrets.redact(plain_text(text))
        return save_output(clean, path, self.session.settings.output_quota)


class Clipped(_LongResults):
    """Keeps only the first and last 5,000 characters of a long result, as the control for `Outputs`."""

    def claims(self, tool: str, arguments: dict[str, Any]) -> bool:
        return False

    async def shorten(self, output: str | LongOutput, call_id: str, command: str = "") -> str:
        half = self.session.limits.inline_chars // 2
        if isinstance(output, str):
            return _clip(output[:half], output[-half:], len(output.encode(errors="replace")))
        text = clip_file(output.path, half, size=output.size)
        output.path.unlink()
        return f"{output.status}\n{text}"


def clip_file(path: Path, half: int, start: int = 0, *, size: int | None = None) -> str:
    """Return the first and last `half` characters from byte `start`. `size` is its length before any quota."""
    length = path.stat().st_size
    with path.open("rb") as file:
        file.seek(start)
        head = file.read(4 * half).decode(errors="ignore")[:half]
        file.seek(max(start + len(head.encode()), length - 4 * half))
        tail = file.read().decode(errors="ignore")[-half:]
    return _clip(head, tail, size or length - start)


def _clip(head: str, tail: str, size: int) -> str:
    """Join the head and the tail of a text of `size` bytes, saying how many bytes are cut between them."""
    cut = size - len((head + tail).encode(errors="replace"))
    return f"{head}\n[{cut:,} bytes cut]\n{tail}" if cut > 0 else head + tail
