"""Reading a type as it is written in any of our languages, as far as is needed to follow members and items."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Form = Literal["name", "union", "sequence", "mapping", "tuple", "function", "returned"]

_WRAPPERS = frozenset(
    "Optional Awaitable Annotated ClassVar Final ContextManager AbstractContextManager Option Box Arc Rc Result "
    "Promise PromiseLike Task type Type unique_ptr shared_ptr weak_ptr Readonly Required Partial NonNullable Awaited "
    "Pick Omit InstanceType".split()
)
"""Generic types that have the members of their first argument."""
_SEQUENCES = frozenset(
    "list List set Set frozenset FrozenSet Sequence MutableSequence Iterable Iterator Generator AsyncIterable "
    "AsyncIterator AsyncGenerator Collection deque Deque Array ReadonlyArray ReadonlySet IterableIterator Vec VecDeque "
    "HashSet ArrayList IEnumerable IList vector".split()
)
_MAPPINGS = frozenset(
    "dict Dict defaultdict DefaultDict OrderedDict Mapping MutableMapping Map ReadonlyMap WeakMap Record HashMap "
    "BTreeMap Dictionary map".split()
)
_QUALIFIERS = re.compile(r"^(?:[\s:*&?|]|->|'\w+\s|(?:mut|dyn|impl|const|struct|readonly|typeof)\s)+|[\s*&?]+$")
_GO_SEQUENCE = re.compile(r"\[\w*\](?=[\w*\[])|\.\.\.(?=.)|(?:<-\s*)?chan\b(?:\s*<-)?")
_NAME = re.compile(r"\\?[^\W\d][\w$]*(?:(?:\.|::|\\)[\w$]+)*")
_PIECE = re.compile(r"=>|->|<-|.", re.DOTALL)
_DEEPEST = 6


class Annotation(NamedTuple):
    """A type. A `name` has its dotted parts, and the other forms have `arguments`.

    Those are a union's or a tuple's members, a sequence's item, a mapping's key and value, or a function's result.
    `returned` is the result of calling its one argument.
    """

    form: Form
    parts: tuple[str, ...] = ()
    arguments: tuple["Annotation", ...] = ()


_UNREADABLE = Annotation("name")


@lru_cache(20_000)
def read_annotation(text: str, depth: int = 0) -> Annotation:
    """Parse a type such as `list["A | None"]`, `Promise<A[]>` or `(*A, error)`."""

    def made_of(form: Form, *texts: str) -> Annotation:
        return Annotation(form, arguments=tuple(read_annotation(each, depth + 1) for each in texts))

    text = text.strip()
    if text[:1] in "'\"" and text[-1:] == text[:1]:
        text = text[1:-1]
    text = _QUALIFIERS.sub("", text)
    if depth > _DEEPEST:
        return _UNREADABLE
    for separator in ("=>", "|", "&"):
        if len(sides := _split(text, separator)) > 1:
            return made_of("function", sides[-1]) if separator == "=>" else made_of("union", *sides)
    if prefix := _GO_SEQUENCE.match(text):
        return made_of("sequence", text[prefix.end() :])
    if text.endswith("[]"):
        return made_of("sequence", text[:-2])
    if text.startswith(("(", "[")):
        # Go's results and TypeScript's tuples may name their members.
        members = [re.sub(r"^\w+:?\s+(?=[\w*\[])", "", each) for each in _bracketed(text)[0]]
        return read_annotation(members[0], depth + 1) if len(members) == 1 else made_of("tuple", *members)
    if not (name := _NAME.match(text)):
        return _UNREADABLE
    parts = tuple(re.split(r"\.|::|\\", name[0]))
    arguments, rest = _bracketed(text[name.end() :].lstrip())
    last = parts[-1]
    if not arguments:
        return Annotation("name", parts)
    if last == "func":
        return made_of("function", rest)
    if last == "Callable":
        return made_of("function", arguments[-1])
    if last in _MAPPINGS:
        return made_of("mapping", arguments[0], rest or arguments[-1])
    if last in _SEQUENCES or (last in ("tuple", "Tuple") and arguments[-1] == "..."):
        return made_of("sequence", arguments[0])
    if last in _WRAPPERS:
        return read_annotation(arguments[0], depth + 1)
    forms: dict[str, Form] = {"Union": "union", "tuple": "tuple", "Tuple": "tuple", "ReturnType": "returned"}
    return made_of(forms[last], *arguments) if last in forms else Annotation("name", parts)


def _depths(text: str) -> list[tuple[re.Match[str], int]]:
    """Return each character or arrow of `text`, with the number of brackets that are open after it."""
    depth = 0
    found = []
    for piece in _PIECE.finditer(text):
        if piece[0] in ("(", "[", "{", "<"):
            depth += 1
        elif piece[0] in (")", "]", "}", ">"):
            depth -= 1
        found.append((piece, depth))
    return found


def _split(text: str, separator: str) -> list[str]:
    """Split `text` where `separator` lies outside all brackets."""
    if separator not in text:
        return [text.strip()]
    cuts = [piece for piece, depth in _depths(text) if piece[0] == separator and not depth]
    starts = [0, *(cut.end() for cut in cuts)]
    ends = [*(cut.start() for cut in cuts), len(text)]
    return [part for start, end in zip(starts, ends, strict=True) if (part := text[start:end].strip())]


def _bracketed(text: str) -> tuple[list[str], str]:
    """Return the items in the brackets that `text` starts with, and the text after those brackets."""
    if not text.startswith(("(", "[", "<")):
        return [], text
    end = next((piece.start() for piece, depth in _depths(text) if not depth), len(text))
    return _split(text[1:end], ",") or [""], text[end + 1 :].strip()
