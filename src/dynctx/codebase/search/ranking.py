"""From a query to hits: a definition scores what its file does, less how far it falls short of the file's best."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np

from dynctx.codebase.search.catalogue import Entry
from dynctx.codebase.search.chunks import Chunk
from dynctx.codebase.search.fit import Case, Weights
from dynctx.codebase.search.hits import Hit
from dynctx.codebase.search.manager import Current
from dynctx.codebase.search.query import Query, analyse
from dynctx.codebase.search.signals import Evidence, Meanings, lies_within
from dynctx.codebase.search.view import View
from dynctx.codebase.symbols.languages import language_of
from dynctx.errors import DynctxError

_SHOWN_LINES = 3
_SHOWN_WIDTH = 160
_SCORED_WIDTH = 1000
_CHUNKS_SCANNED_IN_NO_TIME = 15_000
_MOST_HITS_A_FILE = 3
_COST_OF_A_FURTHER_HIT = 1.0
_COST_OF_FALLING_SHORT = 6.0
"""What a file's further hit loses if it does not match at all. One that matches half as well loses half as much."""
_LEAST_SHARE = 0.4
"""A file's further hit must have this share of its best chunk's score."""
_WEIGHT_OF_LOOSE_CODE = 0.6
"""How much a source file's chunk counts if it lies in no definition."""
_COMMENT_STARTS = ("#", "//", "/*", "*", "package ", "import (", ")", "<?php", "namespace ", "using ")


class _Choice(NamedTuple):
    """A chunk that may become a hit."""

    entry: Entry
    chunk: Chunk
    score: float


def gather(current: Current, question: Query, within: str = "") -> Evidence:
    """Collect the evidence for a question. If the vectors can't be had, add a note and do without."""
    view = current.view
    meanings = Meanings(current.embedder)
    if current.embedder and len(view.ends):
        with _doing_without("vectors", current.notes):
            vectors = current.embedder.embed([question.text], query=True)
            matrix = view.store.matrix(current.embedder)
            meanings.chunks = matrix.similarities(vectors, _scanned(view, question, within), int(view.ends[-1]) + 1)
            if current.remote:
                with _doing_without("the team's vectors", current.notes):
                    current.remote.fill(view, current.embedder, vectors, meanings.chunks)
    if current.reranker and question.kind != "symbol":
        with _doing_without("the reranker", current.notes):
            texts = [question.text, question.title] if question.kind == "issue" else [question.text]
            meanings.summaries = current.reranker.similarities(view, texts)
    return Evidence(view, question, meanings, within)


@contextmanager
def _doing_without(source: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except DynctxError as error:
        notes.append(f"Searched without {source}: {error}")


def _scanned(view: View, question: Query, within: str) -> list[tuple[int, int]]:
    """Return the ranges of chunk numbers whose vectors are compared with the question's.

    In a large tree, tests and prose are found by their words alone, unless they are asked for.
    """
    if within:
        return view.runs(lambda entry: lies_within(entry.path, within))
    everything = view.ends[-1] < _CHUNKS_SCANNED_IN_NO_TIME or question.wants_tests or question.wants_prose
    return [(0, int(view.ends[-1]))] if everything or not view.main_runs else view.main_runs


def case(current: Current, query: str, right: Collection[str]) -> Case:
    """Return a query's candidates and signals, for fitting the weights."""
    question = analyse(query)
    evidence = gather(current, question)
    return Case(question.kind, [current.view.by_id[file].path for file in evidence.files], evidence.matrix(), right)


def search(
    current: Current, query: str, weights: Weights, count: int, within: str, shown: Callable[[str], bool]
) -> list[Hit]:
    """Return the `count` best hits in files that pass `shown`."""
    if not query.strip():
        raise DynctxError("The query is empty.")
    question = analyse(query)
    evidence = gather(current, question, within)
    scores = evidence.matrix() @ weights[question.kind]
    if evidence.holders and evidence.files:  # The name itself beats anything that only resembles it.
        scores[np.isin(evidence.files, list(evidence.holders))] += np.ptp(scores) + 1
    ranked = ((current.view.by_id[evidence.files[row]], scores[row]) for row in np.argsort(-scores, kind="stable"))
    files = list(islice(((entry, score) for entry, score in ranked if shown(entry.path)), count))
    most_per_file = max(_MOST_HITS_A_FILE, count - len(files) + 1)
    choices = []
    for entry, score in files:
        best_chunks = islice(_best_chunks(current, evidence, question, entry), most_per_file)
        for rank, (chunk, share) in enumerate(best_chunks):
            cost = rank * _COST_OF_A_FURTHER_HIT + (1 - share) * _COST_OF_FALLING_SHORT
            choices.append(_Choice(entry, chunk, float(score - cost)))
    chosen = sorted(choices, key=lambda choice: -choice.score)[:count]
    return [
        _hit(evidence, entry, chunk, round(score, 3), current.view.lines(entry.path)) for entry, chunk, score in chosen
    ]


def _best_chunks(current: Current, evidence: Evidence, question: Query, entry: Entry) -> Iterator[tuple[Chunk, float]]:
    """Yield a file's good chunks, best first and one for each definition, with its score as a share of the best."""
    view = current.view
    chunks = view.chunks(entry.id)
    scores = evidence.chunk_scores[entry.id : entry.id + len(chunks)].copy()
    if evidence.similarities is not None:
        scores += evidence.similarities[entry.id : entry.id + len(chunks)].clip(0)
    for place, chunk in enumerate(chunks):
        if not chunk.symbol and language_of(entry.path):
            scores[place] = -1 if _is_imports(view, entry.path, chunk) else scores[place] * _WEIGHT_OF_LOOSE_CODE
    pointed = [evidence.lines[entry.id]] if entry.id in evidence.lines else []
    if question.kind == "symbol" or question.text.isalpha():
        names = (question.as_name, question.as_name.rpartition(".")[2])
        definitions = current.view.outline(entry.path).definitions
        defining_lines = [each.line for name in names for each in definitions if name in (each.name, each.qualified)]
        pointed += defining_lines[:1]
    for line in pointed:  # The chunk that a traceback or a definition points at goes to the top.
        holds_line = [chunk.start <= line <= chunk.end for chunk in chunks]
        scores[holds_line] = 2 * abs(scores).max() + 1
    best, *others = np.argsort(-scores, kind="stable")
    if scores[best] < 0 and not (entry.id in evidence.holders or len(evidence.files) == 1):
        return
    yield chunks[best], 1.0
    seen = {chunks[best].symbol}
    for place in others:
        if scores[place] <= max(0, _LEAST_SHARE * scores[best]):
            return
        if not (chunks[place].symbol in seen and language_of(entry.path)):
            seen.add(chunks[place].symbol)
            yield chunks[place], float(scores[place] / scores[best])


def _is_imports(view: View, path: str, chunk: Chunk) -> bool:
    """Return whether at least half of a chunk's lines of code are imports."""
    imports = view.outline(path).imports
    imported = {line for each in imports if each.module for line in range(each.line, each.end + 1)}
    if imported.isdisjoint(range(chunk.start, chunk.end + 1)):
        return False
    lines = enumerate(view.lines(path)[chunk.start - 1 : chunk.end], chunk.start)
    code = [number for number, line in lines if line.strip() and not line.lstrip().startswith(_COMMENT_STARTS)]
    return sum(number in imported for number in code) >= len(code) / 2


def _hit(evidence: Evidence, entry: Entry, chunk: Chunk, score: float, lines: list[str]) -> Hit:
    """Make a hit that shows the chunk's defining line and the lines with the query's rarest terms."""
    numbers = [number for number in range(chunk.start, min(chunk.end, len(lines)) + 1) if lines[number - 1].strip()]
    stems = [(term.removesuffix("i"), rarity) for term, rarity in evidence.rarest]  # "query" is stemmed to "queri".
    lowered = {number: lines[number - 1][:_SCORED_WIDTH].lower() for number in numbers}
    worth = {number: sum([rarity for stem, rarity in stems if stem in line]) for number, line in lowered.items()}
    if evidence.lines.get(entry.id) in worth:
        worth[evidence.lines[entry.id]] = np.inf
    name = chunk.symbol.rpartition(".")[2]
    opening = []
    for number in numbers:
        line = lines[number - 1]
        if name and name in line and line.lstrip()[0] not in "@/*":  # Not a decorator or a comment.
            opening.append(number)
            break
    best = sorted(numbers, key=lambda number: (number not in opening, -worth[number]))
    shown = tuple((number, _shortened(lines[number - 1].strip())) for number in sorted(best[:_SHOWN_LINES]))
    return Hit(entry.path, chunk.start, chunk.end, score, chunk.symbol, shown)


def _shortened(line: str) -> str:
    return line if len(line) <= _SHOWN_WIDTH else f"{line[:_SHOWN_WIDTH]}…"
