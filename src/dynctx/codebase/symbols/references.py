"""Choosing which uses of a definition to show, so that an answer is neither falsely empty nor a flood of guesses."""

import re
from collections import Counter
from dataclasses import replace
from itertools import islice

from dynctx.codebase.symbols.imports import DEFAULT
from dynctx.codebase.symbols.languages import is_code
from dynctx.codebase.symbols.links import Certainty, Link, Links, is_constructor
from dynctx.codebase.symbols.modules import module_name
from dynctx.codebase.symbols.notes import Notes
from dynctx.codebase.symbols.places import LONGEST_LINE, MOST_MENTIONS, Place, Sources, label, use_place
from dynctx.codebase.symbols.values import Symbol
from dynctx.text import counted
from dynctx.workspace.file_kinds import is_test

_MOST_GUESSES = 10
"""The most calls that are shown by their name alone, when others are resolved."""

_Line = tuple[str, int]
"""A path and a line number."""


class References:
    """The uses and the calls of definitions, for one question."""

    def __init__(self, sources: Sources, links: Links, notes: Notes) -> None:
        self._sources = sources
        self._links = links
        self._notes = notes

    def uses(self, target: Symbol) -> list[Place]:
        """Return all the uses of `target`, the likeliest first. Then come the mentions that may be uses."""
        links = self._ranked(target)
        places = self._places(links, target)
        if all(each.certainty is Certainty.BY_NAME for each in links):
            return places + self._mentions(target, places, "use")
        # A string that ends in the name may reach it too, as in `patch("app.save")`.
        in_a_string = re.compile(rf"[\"'](?:[\w.:]*[.:])?{re.escape(target.definition.name)}[\"']")
        lines = self._other_lines(target, places)
        strings = {place: text for place, text in lines.items() if is_code(place[0]) and in_a_string.search(text)}
        return places + self._first_of(strings, target)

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
        count = sum(not self._sources.outline(path).is_import(line) for path, line in passed)
        if count and target.definition.is_callable:
            self._notes.add(
                f"{label(target)} is also used without a call, on {counted(count, 'line')}: refs shows where."
            )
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
                guess = certainty is not Certainty.SURE
                places[path, use.line] = use_place(self._sources, path, use.line, use.kind, target, guess=guess)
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
        """Return the other lines that may mean `target`, such as strings, and note that no use was resolved."""
        lines = self._other_lines(target, shown)
        of_others = self._belonging_to_others(target)
        # A method may be reached through a type that only resembles its own, so others' calls beat an empty answer.
        if shown or target.definition.kind != "method":
            lines = {place: text for place, text in lines.items() if place not in of_others}

        def rank(place: _Line) -> tuple[bool, ...]:
            looks_like_a_call = f"{target.definition.name}(" in lines[place]
            return place in of_others, not looks_like_a_call, not is_code(place[0]), is_test(place[0])

        note = f"No {sought} of {label(target)} was resolved."
        if not shown and not lines:
            note += " No other line names it. The language, a framework or outside code may still call it."
        self._notes.add(note)
        return self._first_of({place: lines[place] for place in sorted(lines, key=rank)}, target)

    def _other_lines(self, target: Symbol, shown: list[Place]) -> dict[_Line, str]:
        """Return the lines that spell `target` in some way or load its file, but are neither shown nor definitions."""
        path, definition = target
        # Ruby's `name=` is called as `a.name = 1`, and C#'s `AuditAttribute` is written `[Audit]`.
        spellings = [definition.name, definition.name.removesuffix("=")]
        if path.endswith(".cs"):
            spellings.append(definition.name.removesuffix("Attribute") or definition.name)
        if definition.owner and (is_constructor(definition) or definition.name.endswith("__")):
            spellings = [definition.owner]  # The language calls such a method for the class's objects.
        lines = {place: text for word in spellings for place, text in self._holding(word).items()}
        if any(each.local == DEFAULT and each.name == definition.name for each in self._sources.outline(path).imports):
            stem = module_name(path).partition(".")[0] or "index"
            loads = re.compile(rf"/{re.escape(stem)}(?:/index)?(?:\.\w+)*[\"'`]")
            lines |= {place: text for place, text in self._holding(stem).items() if loads.search(text)}
        known = {(each.path, each.line) for each in shown}
        known |= {(each.path, each.definition.line) for word in spellings for each in self._sources.named(word)}
        return {place: text for place, text in lines.items() if place not in known}

    def _holding(self, word: str) -> dict[_Line, str]:
        mentions = self._links.mentions(word)
        return {(path, line): text for path, lines in mentions.items() for line, text in lines.items()}

    def _first_of(self, lines: dict[_Line, str], target: Symbol) -> list[Place]:
        """Return places for the first few of some mentions, and note how many more there are."""
        if len(lines) > MOST_MENTIONS:
            more = counted(len(lines) - MOST_MENTIONS, "line")
            self._notes.add(f"grep finds {more} more that may mean {label(target)}.")
        return [
            replace(use_place(self._sources, *place, "mention", target, guess=True), text=text.strip()[:LONGEST_LINE])
            for place, text in islice(lines.items(), MOST_MENTIONS)
        ]

    def _belonging_to_others(self, target: Symbol) -> set[_Line]:
        """Return the lines on which the name was resolved to another of the project's definitions."""
        return {
            (path, use.line)
            for path, name in self._links.local_names(target)
            for use, symbols, guess in self._links.resolved(path, name)
            if symbols and not guess
        }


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
