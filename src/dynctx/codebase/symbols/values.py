"""What a name or an expression may refer to."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tree_sitter import Node

from dynctx.codebase.symbols.outline import Definition


class Symbol(NamedTuple):
    """A definition, and the file that has it."""

    path: str
    definition: Definition


@dataclass(frozen=True)
class Module:
    """An imported module, or a namespace. It has no files if it lies outside the project."""

    files: tuple[str, ...]
    name: str
    importer: str


@dataclass(frozen=True)
class Collection:
    """A list or a set. With `is_mapping`, it is a dictionary and `item` is the type of its values."""

    item: "Value"
    is_mapping: bool = False
    key: "Value" = None


@dataclass(frozen=True)
class Tuple:
    """A tuple, or the several results of a function."""

    items: tuple["Value", ...]


@dataclass(frozen=True)
class Function:
    """A function that is known only by its result."""

    result: "Value"


@dataclass(frozen=True)
class Record:
    """An object literal."""

    path: str
    node: Node


class Foreign:
    """A value that is known not to be one of the project's definitions: a local variable, or a library's name."""


FOREIGN = Foreign()
Value = list[Symbol] | Module | Collection | Tuple | Function | Record | Foreign | None
"""A class stands for its instances too. None means that the value is unknown."""


def merged(values: Iterable[Value]) -> Value:
    """Combine the values that a name may have. The project's definitions win, and unknown wins over foreign."""
    every = list(values)
    if symbols := [each for value in every if isinstance(value, list) for each in value]:
        return list(dict.fromkeys(symbols))
    if modules := [value for value in every if isinstance(value, Module)]:
        return max(modules, key=lambda each: len(each.files))
    if shaped := [value for value in every if value and value is not FOREIGN]:
        return shaped[0]
    return FOREIGN if every and None not in every else None


def item_of(value: Value, *, iterated: bool = False) -> Value:
    """Return what indexing a value gives, or with `iterated` what a loop over it gives."""
    if isinstance(value, Collection):
        return value.key if iterated and value.is_mapping else value.item
    return merged(value.items) if isinstance(value, Tuple) else None


def method_of(collection: Collection, name: str) -> Value:
    """Return a method of the language's own lists and dictionaries, by what it returns."""
    if name in ("get", "pop", "popleft", "setdefault", "find", "findLast", "at", "shift"):
        return Function(collection.item)
    if name in ("copy", "filter", "slice", "sort", "toSorted", "reverse", "concat", "splice", "iter", "stream"):
        return Function(collection)
    if name == "values":
        return Function(Collection(collection.item))
    if name == "keys":
        return Function(Collection(collection.key))
    if name in ("items", "entries"):
        return Function(Collection(Tuple((collection.key, collection.item))))
    return FOREIGN
