"""Follows a session's events, so as to know whose each stretch of the next request is."""

from collections.abc import Sequence

from dynctx.events import (
    Call,
    Charge,
    Event,
    KeptOut,
    Note,
    Part,
    PromptSet,
    Response,
    Share,
    Text,
    ToolResult,
    Usage,
    UserMessage,
)
from dynctx.ledger.estimate import IMAGE_TOKENS, estimate_tokens
from dynctx.ledger.prices import PriceList
from dynctx.ledger.shares import Piece, Window

_FRAME_TOKENS = 8  # What a provider wraps round a call or a result.


class Meter:
    def __init__(self) -> None:
        self.window = Window()
        self._prompt_pieces = 0
        self._sources: dict[str, str] = {}
        self._last_output = 0

    def charge(self, totals: Share, parts: Sequence[Part], prices: PriceList) -> Usage:
        return self.window.charge(totals, _written(parts, totals.output_tokens), prices)

    def observe(self, event: Event) -> None:
        match event:
            case PromptSet():
                prompt = [_piece(section.source, section.text) for section in (*event.tools, *event.instructions)]
                kept = [piece for piece in self.window.pieces[self._prompt_pieces :] if piece.source != "thinking"]
                self.window.replace(prompt + kept)
                self._prompt_pieces = len(prompt)
            case UserMessage():
                self.window.pieces.append(_piece("user", event.text))
            case Note():
                self.window.pieces.append(_piece(event.source, event.text))
            case Charge():
                self.window.measure(event.usage.input_tokens)
                self._last_output = event.usage.output_tokens
            case Response():
                self.window.pieces += _written(event.parts, self._last_output)
                self._sources = {part.id: part.source for part in event.parts if isinstance(part, Call)}
            case KeptOut(id=str(call_id)):
                self._sources[call_id] = event.source
            case ToolResult():
                extra = _FRAME_TOKENS + IMAGE_TOKENS * len(event.images)
                self.window.pieces.append(_piece(self._sources.get(event.id, event.name), event.text, extra))


def _piece(source: str, text: str, extra: int = 0) -> Piece:
    return Piece(source, max(1, estimate_tokens(text) + extra))


def _written(parts: Sequence[Part], output_tokens: int) -> list[Piece]:
    """Providers show only a summary of thinking, so it is taken to be all that the rest doesn't explain."""
    pieces = [
        _piece(part.source, part.arguments, _FRAME_TOKENS)
        if isinstance(part, Call)
        else _piece("assistant" if isinstance(part, Text) else "thinking", part.text)
        for part in parts
    ]
    if thinking := next((piece for piece in pieces if piece.source == "thinking"), None):
        thinking.estimate += max(0, output_tokens - sum(piece.estimate for piece in pieces))
    return pieces
