"""Which old parts of a conversation can become pointers, and what those say."""

import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace

from dynctx.context.conversation import Conversation, Exchange, parsed_arguments
from dynctx.context.identifiers import distinctive_identifiers, names_in, paths_in
from dynctx.context.views import excerpted_paths, steps_referred_to, viewed_path
from dynctx.events import Call, Image, Pointer, Text, keyed_parts
from dynctx.ledger.estimate import estimate_tokens

KEPT_STEPS = 3

_RECENT_STEPS = 5
"""What so many of the latest steps name is taken to be in use."""
_SHORTEST_CHARS = 160
_OPENING_CHARS = 50
_TOKENS_A_NAME = 50
_MOST_NAMES = 30
_POINTER_TOKENS = 14
_NAME_TOKENS = 4.5


@dataclass(frozen=True)
class Foldable:
    """A text, a call's arguments or a result that could become a pointer."""

    step: int
    key: str
    text: str
    outdated: bool = False
    """Whether it shows a file that has changed since."""

    @property
    def most_names(self) -> int:
        """How many of its identifiers its pointer may name."""
        return min(_MOST_NAMES, len(self.text) // 4 // _TOKENS_A_NAME)

    @property
    def pointer_tokens(self) -> int:
        """About what its pointer will take. The pointer itself is made only once it is decided to fold."""
        return _POINTER_TOKENS + int(self.most_names * _NAME_TOKENS / 2)


def long_parts(exchange: Exchange) -> Iterator[tuple[str, str]]:
    """Yield the key and the whole text of each part that is worth a pointer. The user's words never are."""
    for key, part in keyed_parts(exchange.parts):
        if isinstance(part, Text) and len(part.text) > _SHORTEST_CHARS:
            yield key, part.text
        elif isinstance(part, Call) and not part.tool_kind:
            values = (parsed_arguments(part.arguments) or {}).items()
            if long := [f"{name}: {_as_text(value)}" for name, value in values if _is_long(value)]:
                yield key, "\n".join(long)
            if (result := exchange.results.get(part.id)) and (len(result.text) > _SHORTEST_CHARS or result.images):
                yield f"result:{part.id}", result.text


class Backlog:
    """The parts that have left the last steps and are not yet folded."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._through = 0
        self._waiting: list[tuple[Foldable, str | None, set[str]]] = []
        """Each part, with the file that it shows, and the files of which it shows targets."""

    def foldable(self, outdated: Container[tuple[int, str]]) -> list[Foldable]:
        """Return all but what the agent still works from.

        That is a skill, the signature of an MCP tool that it still calls, its latest view of a file that it still
        names, and a result to which a recent `read` referred it. `outdated` has the step and the key of each view of a
        file that has changed since.
        """
        self._catch_up()
        recent = self._conversation.exchanges[-_RECENT_STEPS:]
        calls = [call for exchange in recent for call in exchange.calls]
        arguments = unescaped(" ".join(call.arguments for call in calls))
        named = {path for call in calls for path in paths_in(unescaped(call.arguments))}
        results = (result.text for exchange in recent for result in exchange.results.values())
        referred_to = {step for text in results for step in steps_referred_to(text)}
        viewed_later = {viewed_path(call) for call in calls}
        found = []
        for part, path, excerpted in reversed(self._waiting):
            views = set(excerpted)
            if path and path not in viewed_later:
                views.add(path)
            viewed_later.add(path)
            if part.step in referred_to and part.key.startswith("result:"):
                continue
            if (part.step, part.key) in outdated:
                found.append(replace(part, outdated=True))
            elif not any(view in named or _is_guide_in_use(view, arguments) for view in views):
                found.append(part)
        return found[::-1]

    def _catch_up(self) -> None:
        """Add the parts of the steps that have grown old, and drop those that were folded or summarised."""
        conversation = self._conversation
        while self._through < conversation.step - KEPT_STEPS:
            self._through += 1
            if exchange := conversation.at(self._through):
                views = {f"result:{call.id}": viewed_path(call) for call in exchange.calls}
                for key, text in long_parts(exchange):
                    self._waiting.append((Foldable(exchange.step, key, text), views.get(key), excerpted_paths(text)))
        self._waiting = [
            (part, path, excerpted)
            for part, path, excerpted in self._waiting
            if (holder := conversation.at(part.step)) and part.key not in holder.folded
        ]


def _is_guide_in_use(path: str, recent_arguments: str) -> bool:
    """Return whether a file is a skill, or the signature of an MCP tool that a recent call names."""
    if signature := re.fullmatch(r"\$?CTX/mcp/[^/]+/(.+)\.md", path):
        return bool(re.search(rf"\b{re.escape(signature[1])}\b", recent_arguments))
    return path.endswith("SKILL.md")


def pointers_for(conversation: Conversation, parts: Sequence[Foldable], file_of: Callable[[int], str]) -> list[Pointer]:
    """Return a pointer for each part that is longer than one. It names what nothing else in the context does."""
    going = {(part.step, part.key) for part in parts}
    known = {name for text in visible_texts(conversation, going) for name in names_in(text)}
    pointers = []
    for part in reversed(parts):
        names = distinctive_identifiers(part.text, known, part.most_names)
        known.update(names)
        state = "folded, shows a file that has since changed" if part.outdated else "folded"
        hints = f"; {' '.join(names)}" if names else ""
        text = _worded(conversation, part, f"[{state}: {file_of(part.step)}{hints}]")
        has_an_image = len(part.text) <= _SHORTEST_CHARS  # Nothing else that is so short is foldable.
        if has_an_image or estimate_tokens(text) < estimate_tokens(part.text):
            pointers.append(Pointer(step=part.step, key=part.key, text=text))
    return pointers[::-1]


def saved_text(exchange: Exchange, keep_image: Callable[[Image], str] | None = None) -> str:
    """Return the file that a step's pointers lead to. `keep_image` saves an image, and returns its path."""
    names = {call.id: call.name for call in exchange.calls}
    sections = []
    for key, text in long_parts(exchange):
        kind, _, call_id = key.partition(":")
        if kind == "result":
            if keep_image:
                sections += [f"## Image\n{keep_image(image)}" for image in exchange.results[call_id].images]
            sections.append(f"## Result of {names[call_id]}\n{text}")
        elif kind == "call":
            sections.append(f"## Arguments to {names[call_id]}\n{text}")
        else:
            sections.append(f"## You wrote\n{text}")
    return "\n\n".join(sections) + "\n"


def visible_texts(conversation: Conversation, without: Container[tuple[int, str]] = ()) -> Iterator[str]:
    """Yield every text that the next request holds, but for the parts in `without`."""
    for exchange in conversation.exchanges:
        yield from (text for key, text in texts_of(exchange).items() if (exchange.step, key) not in without)
        yield from (text for group in exchange.texts for text in group if isinstance(text, str))


def texts_of(exchange: Exchange) -> dict[str, str]:
    """Return the text that is sent for each of a step's parts and results, by its key."""
    parts = keyed_parts(exchange.parts)
    whole = {key: unescaped(part.arguments) if isinstance(part, Call) else part.text for key, part in parts}
    whole |= {f"result:{result.id}": result.text for result in exchange.results.values()}
    return whole | exchange.folded


def _worded(conversation: Conversation, part: Foldable, label: str) -> str:
    """A call keeps its short arguments, and the start of each long one. A failed command keeps its exit code."""
    exchange = conversation.at(part.step)
    if call := next((c for c in (exchange.calls if exchange else ()) if part.key == f"call:{c.id}"), None):
        arguments = parsed_arguments(call.arguments) or {}
        labels = iter([label])
        for name in [name for name, value in arguments.items() if _is_long(value)]:
            opening = _as_text(arguments[name]).partition("\n")[0][:_OPENING_CHARS]
            arguments[name] = f"{opening}… {next(labels, '[folded]')}"
        return json.dumps(arguments, ensure_ascii=False)
    status = re.match(r"Exit code [1-9]\d*\.", part.text)
    return f"{status[0]} {label}" if status else label


def _is_long(value: object) -> bool:
    return len(_as_text(value)) > _SHORTEST_CHARS


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def unescaped(arguments: str) -> str:
    """Return a call's JSON with its escaped line breaks and tabs as spaces, so that they join no name."""
    return arguments.replace("\\n", " ").replace("\\t", " ")
