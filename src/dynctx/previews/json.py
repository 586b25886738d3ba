"""Long JSON, rewritten with one value a line and described by its shape. Both stream, in flat memory."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import ijson

from dynctx.ledger.estimate import most_tokens

_LARGEST = 50_000_000
_DEEPEST = 60
_MOST_KEYS = 40
_MOST_NODES = 5000
_SHORT_SCALAR = 200
_SAMPLE_CHARS = 40
"""How much is shown of a scalar that is not short."""
_LONG_TEXT = 2000


@dataclass
class Shape:
    """What the values at one place in a document look like. An array's items are merged into one."""

    sample: str = ""
    keys: dict[str, "Shape"] | None = None
    more_keys: bool = False
    item: "Shape | None" = None
    lengths: set[int] = field(default_factory=set)

    def describe(self, budget: int) -> str:
        """Return the shape as text, as deep and as wide as fits `budget` tokens."""
        sizes = [(depth, _MOST_KEYS) for depth in (8, 6, 5, 4, 3)] + [(4, 12), (3, 8), (2, 12), (2, 5), (1, 5)]
        texts = (self._text(depth, width) for depth, width in sizes)
        return next((text for text in texts if most_tokens(text) <= budget), self._text(0, 0))

    def _text(self, depth: int, width: int) -> str:
        if self.lengths:
            low = min(self.lengths)
            high = max(self.lengths)
            count = f"{high:,}" if low == high else f"{low:,} to {high:,}"
            item = f", like {self.item._text(depth - 1, width)}" if self.item and high and depth else ""
            return f"[{count} items{item}]"
        if self.keys is None:
            return self.sample
        shown = list(self.keys.items())[: width if depth else 0]
        fields = [f"{_sample(key)}: {shape._text(depth - 1, width)}" for key, shape in shown]
        if self.more_keys or len(shown) < len(self.keys):
            fields.append("…")
        return "{" + ", ".join(fields) + "}"


@dataclass
class _Open:
    shape: Shape
    is_array: bool
    count: int = 0


def reformat_json(source: Path, target: Path, texts: Path) -> tuple[Shape, int] | None:
    """Write `source` to `target`, indented. Returns its shape and lines; None unless it is one JSON document.

    JSON can't hold a string on several lines, so any long text inside it is also written to `texts`.
    """
    with source.open("rb") as file:
        if source.stat().st_size > _LARGEST or file.read(4096).lstrip()[:1] not in (b"{", b"["):
            return None
        file.seek(0)
        try:
            with target.open("w", encoding="utf-8") as out:
                return _rewrite(ijson.basic_parse(file), out, texts)
        except (ijson.JSONError, ValueError, ArithmeticError, OSError):
            target.unlink(missing_ok=True)
            texts.unlink(missing_ok=True)
            return None


def _rewrite(events: Any, out: TextIO, texts: Path) -> tuple[Shape, int]:
    root = place = Shape()
    stack: list[_Open] = []
    lines = nodes = 1
    for event, value in events:
        if event in ("end_map", "end_array"):
            done = stack.pop()
            if done.is_array:
                lengths = done.shape.lengths | {done.count}
                done.shape.lengths = {min(lengths), max(lengths)}
            if done.count:
                out.write(f"\n{' ' * len(stack)}")
                lines += 1
            out.write("]" if done.is_array else "}")
            continue
        if stack and (event == "map_key" or stack[-1].is_array):
            comma = "," if stack[-1].count else ""
            out.write(f"{comma}\n{' ' * len(stack)}")
            stack[-1].count += 1
            lines += 1
            place, added = _child(stack[-1], value, room=nodes < _MOST_NODES)
            nodes += added
        if event == "map_key":
            out.write(f"{_json(value)}: ")
        elif event in ("start_map", "start_array"):
            if len(stack) == _DEEPEST:
                raise ValueError("too deep to indent")
            stack.append(_Open(place, event == "start_array"))
            if event == "start_map":
                place.keys = place.keys or {}
            out.write("{" if event == "start_map" else "[")
        else:
            out.write(str(value) if event == "number" else _json(value))
            if event == "string" and len(value) > _LONG_TEXT and value.count("\n") > 3:
                with texts.open("a", encoding="utf-8") as unpacked:
                    unpacked.write(f"[the string on line {lines}]\n{value}\n")
            if place.sample in ("", "null"):
                place.sample = _shortened(str(value)) if event == "number" else _sample(value)
    out.write("\n")
    return root, lines


def _child(parent: _Open, key: str, *, room: bool) -> tuple[Shape, bool]:
    """Return the shape that the next value merges into, and whether it is new."""
    shape = parent.shape
    if parent.is_array:
        added = shape.item is None
        shape.item = shape.item or Shape()
        return shape.item, added
    assert shape.keys is not None
    if key in shape.keys:
        return shape.keys[key], False
    if not room or len(shape.keys) == _MOST_KEYS:
        shape.more_keys = True
        return Shape(), False
    return shape.keys.setdefault(key, Shape()), True


_json = json.JSONEncoder(ensure_ascii=False).encode


def _sample(value: object) -> str:
    return _json(_shortened(value) if isinstance(value, str) else value)


def _shortened(text: str) -> str:
    return text if len(text) <= _SHORT_SCALAR else f"{text[:_SAMPLE_CHARS]}…"
