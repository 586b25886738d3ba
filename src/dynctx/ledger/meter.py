"""Follows a session's events, to know which source each part of the next request comes from."""

from collections.abc import Sequence

from dynctx.events import (
    Call,
    Charge,
    Event,
    Folded,
    KeptOut,
    Note,
    Notice,
    Part,
    PromptSet,
    Response,
    Share,
    Summarised,
    Text,
    ToolResult,
    Usage,
    UserMessage,
    keyed_parts,
)
from dynctx.events.undo import UndoSnapshots
from dynctx.ledger.estimate import IMAGE_TOKENS, estimate_tokens
from dynctx.ledger.prices import PriceList
from dynctx.ledger.shares import Piece, Window

_FRAME_TOKENS = 8  # What a provider wraps round a call or a result.


class Meter:
    """Keeps a `Window` in step with a session's events, and bills each request by source."""

    def __init__(self) -> None:
        self.window = Window()
        self._step = 0
        self._prompt: PromptSet | None = None
        self._sources: dict[str, str] = {}
        self._last_output = 0
        self._snapshots: UndoSnapshots[tuple[list[Piece], int, PromptSet | None]] = UndoSnapshots()

    def charge(self, totals: Share, parts: Sequence[Part], prices: PriceList) -> Usage:
        """Return the bill for the request just made, to which the model answered with `parts`."""
        return self.window.charge(totals, _written(parts, totals.output_tokens, self._step + 1), prices)

    def observe(self, event: Event) -> None:
        """Update the window for an event that adds to the context, or rewrites it."""
        if state := self._snapshots.snapshot_or_restore(event, self._snapshot):
            restored, self._step, self._prompt = state
            self._replace(restored)
        pieces = self.window.pieces
        match event:
            case PromptSet():
                prompt = [_piece(each.source, each.text, -1) for each in (*event.tools, *event.instructions)]
                conversation = [piece for piece in pieces if piece.step >= 0]
                is_another_model = self._prompt is not None and self._prompt.model != event.model
                self._prompt = event
                self._replace(prompt + conversation, drop_thinking=is_another_model)
            case Notice(drops_reasoning=True):
                self._replace(pieces, drop_thinking=True)
            case Folded():
                new = {(p.step, p.key): _piece(event.source, p.text, p.step, p.key) for p in event.pointers}
                self._replace([new.get((piece.step, piece.key), piece) for piece in pieces])
            case Summarised():
                opening = [_piece(section.source, section.text, 0) for section in event.sections]
                prompt = [piece for piece in pieces if piece.step < 0]
                tail = [piece for piece in pieces if piece.step > event.last_step]
                self._replace(prompt + opening + tail)
            case UserMessage():
                pieces.append(_piece("user", event.text, self._step))
                pieces[-1].estimate += IMAGE_TOKENS * len(event.images)
            case Note():
                pieces.append(_piece(event.source, event.text, self._step))
            case Charge(aside=False):
                self.window.measure(event.usage.input_tokens)
                self._last_output = event.usage.output_tokens
            case Response() if event.is_step:
                self._step += 1
                pieces += _written(event.parts, self._last_output, self._step)
                self._sources = {part.id: part.source for part in event.parts if isinstance(part, Call)}
            case KeptOut(id=str(call_id)):
                self._sources[call_id] = event.source
            case ToolResult():
                source = self._sources.get(event.id, event.name)
                pieces.append(_piece(source, event.text, self._step, f"result:{event.id}"))
                pieces[-1].estimate += IMAGE_TOKENS * len(event.images)

    def _snapshot(self) -> tuple[list[Piece], int, PromptSet | None]:
        return list(self.window.pieces), self._step, self._prompt

    def _replace(self, pieces: list[Piece], *, drop_thinking: bool = False) -> None:
        """Replace the window's pieces after the context was rewritten. Thinking stays only if the model needs it."""
        if drop_thinking or not (self._prompt and self._prompt.keeps_reasoning):
            pieces = [piece for piece in pieces if piece.source != "thinking"]
        self.window.replace(pieces)


def _piece(source: str, text: str, step: int, key: str = "") -> Piece:
    tokens = estimate_tokens(text)
    if key.startswith(("call", "result")):
        tokens += _FRAME_TOKENS
    return Piece(source, max(1, tokens), step, key)


def _written(parts: Sequence[Part], output_tokens: int, step: int) -> list[Piece]:
    """Return a piece for each part that the model wrote.

    Providers show only a summary of thinking, so thinking is charged all the output that the rest doesn't explain.
    """
    pieces = []
    for key, part in keyed_parts(parts):
        if isinstance(part, Call):
            pieces.append(_piece(part.source, part.arguments, step, key))
        elif isinstance(part, Text):
            pieces.append(_piece("assistant", part.text, step, key))
        else:
            pieces.append(_piece("thinking", part.text, step, key))
    if thinking := next((piece for piece in pieces if piece.source == "thinking"), None):
        thinking.estimate += max(0, output_tokens - sum(piece.estimate for piece in pieces))
    return pieces
