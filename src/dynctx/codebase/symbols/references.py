"""Choosing which uses of a definition to show, so that an answer is neither falsely empty nor a flood of guesses."""

from collections import Counter
from dataclasses import replace

from dynctx.codebase.symbols.languages import is_code
from dynctx.codebase.symbols.links import Certainty, Link, Links
from dynctx.codebase.symbols.notes import Notes
from dynctx.codebase.symbols.places import LONGEST_LINE, Place, Sources, label, use_place
from dynctx.codebase.symbols.values import Symbol
from dynctx.workspace.file_kinds import is_test

_MOST_GUESSES = 10
"""The most calls that are shown by their name alone, when others are resolved."""
_MOST_MENTIONS = 20


class References:
    """The uses and the calls of definitions, for one question."""

    def __init__(self, sources: Sources, links: Links, notes: Notes) -> None:
        self._sources = sources
        self._links = links
        self._notes = notes

    def uses(self, target: Symbol) -> list[Place]:
        """Return all the uses of `target`, the likeliest first. If none is resolved, add what grep finds."""
        links = self._ranked(target)
        places = self._places(links, target)
        if all(each.certainty is Certainty.BY_NAME for each in links):
            places += self._mentions(target, places, "use")
        return places

    def calls(self, target: Symbol) -> list[Place]:
        """Return the calls of `target`, the likeliest first. If none is resolved, add its other uses and mentions."""
        links = self._ranked(target)
        calls = [each for each in links if each.use.is_call]
        others = [each for each in links if not each.use.is_call]
        if not any(each.certainty is Certainty.SURE for each in calls):
            places = self._places(calls + others, target)
            return places + self._mentions(target, places, "call")
        guesses = [each for each in calls if each.certainty is Certainty.BY_NAME]
        kept = [each for each in calls if each.certainty is not Certainty.BY_NAME]
        if len(guesses) > _MOST_GUESSES:
            likely = [each for each in guesses[:_MOST_GUESSES] if _resembles(each, target)]
            self._count(guesses[len(likely) :], target)
            guesses = likely
        passed = {(each.path, each.use.line) for each in others if each.certainty is Certainty.SURE}
        if target.definition.is_callable and (count := sum(not self._is_import(*each) for each in passed)):
            self._notes.add(f"{label(target)} is also used without a call, on {_lines(count)}: refs shows where.")
        return self._places(kept + guesses, target)

    def _ranked(self, target: Symbol) -> list[Link]:
        """Return the uses of `target`: the resolved ones, and then the guesses with the most in their favour."""
        owner = target.definition.owner
        knows_the_class = self._links.mentions(owner) if owner else {}

        def rank(link: Link) -> tuple[object, ...]:
            is_guess = link.certainty is Certainty.BY_NAME
            doubts = (not _resembles(link, target), link.path not in knows_the_class) if is_guess else ()
            return link.certainty, doubts, is_test(link.path), link.path, link.use.line

        return sorted(self._links.to(target), key=rank)

    def _places(self, links: list[Link], target: Symbol) -> list[Place]:
        """Return a place for each line. Of several uses on one line, the first in `links` stands for all."""
        places: dict[tuple[str, int], Place] = {}
        for path, use, certainty in links:
            if (path, use.line) not in places:
                kind = "call" if use.is_call else "use"
                guess = certainty is not Certainty.SURE
                places[path, use.line] = use_place(self._sources, path, use.line, kind, target, guess=guess)
        return list(places.values())

    def _count(self, guesses: list[Link], target: Symbol) -> None:
        """Note how many guesses are not shown, and what they are calls on."""
        name = target.definition.name
        forms = Counter(f"{str(each.use.receiver or '') or '…'}.{name}" for each in guesses)
        commonest = ", ".join(f"{form} {count:,}" for form, count in forms.most_common(3))
        self._notes.add(
            f"{len(guesses):,} more calls of some {name} could not be resolved ({commonest}). refs lists them."
        )

    def _mentions(self, target: Symbol, shown: list[Place], sought: str) -> list[Place]:
        """Return the other lines that hold the name, such as strings and templates, and note that none was resolved."""
        name = target.definition.name
        known = {(each.path, each.line) for each in shown}
        known |= {(path, definition.line) for path, definition in self._sources.named(name)}
        of_others = self._belonging_to_others(target) - known
        mentions = self._links.mentions(name)
        lines = [(path, line) for path in mentions for line in mentions[path] if (path, line) not in known]

        def rank(place: tuple[str, int]) -> tuple[bool, ...]:
            path, line = place
            return place in of_others, f"{name}(" not in mentions[path][line], not is_code(path), is_test(path)

        lines.sort(key=rank)
        # A method may be reached through a type that only resembles its own, so others' calls beat an empty answer.
        if shown or target.definition.kind != "method":
            lines = [each for each in lines if each not in of_others]
        note = f"No {sought} of {label(target)} was resolved."
        if not shown and not lines:
            note += " No other line that could mean it holds its name. Code outside the project may still use it."
        if len(lines) > _MOST_MENTIONS:
            note += f" grep finds the name on {_lines(len(lines) - _MOST_MENTIONS)} more."
        self._notes.add(note)
        places = (use_place(self._sources, *each, "mention", target, guess=True) for each in lines[:_MOST_MENTIONS])
        return [replace(each, text=mentions[each.path][each.line].strip()[:LONGEST_LINE]) for each in places]

    def _belonging_to_others(self, target: Symbol) -> set[tuple[str, int]]:
        """Return the lines on which the name was resolved to another of the project's definitions."""
        return {
            (path, use.line)
            for path, name in self._links.local_names(target)
            for use, symbols, guess in self._links.resolved(path, name)
            if symbols and not guess
        }

    def _is_import(self, path: str, line: int) -> bool:
        return any(each.line <= line <= each.end for each in self._sources.outline(path).imports)


def _resembles(link: Link, target: Symbol) -> bool:
    """Return whether a use's receiver is named like the target's class, as `ctx` is like `Context`."""
    owner = target.definition.owner.lower()
    receiver = str(link.use.receiver or "").rpartition(".")[2].strip("_$").lower()
    if not owner or not receiver:
        return not owner
    if owner in receiver.replace("_", "") or (len(receiver) > 2 and receiver in owner):
        return True
    # An abbreviation has the first letter, and only letters that the class's name has.
    return receiver[0] == owner[0] and len(receiver) <= 4 and set(receiver) <= set(owner)


def _lines(count: int) -> str:
    return "1 line" if count == 1 else f"{count:,} lines"
