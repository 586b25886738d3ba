"""From a query to hits: files are ranked by their weighted signals, and each is shown by its best chunk."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from dynctx.codebase.search.catalogue import Entry
from dynctx.codebase.search.chunks import Chunk
from dynctx.codebase.search.fit import Case, Weights
from dynctx.codebase.search.hits import Hit
from dynctx.codebase.search.manager import Current
from dynctx.codebase.search.query import Query, analyse
from dynctx.codebase.search.signals import Evidence, lies_within
from dynctx.codebase.search.view import View
from dynctx.errors import DynctxError

_SHOWN_LINES = 3
_SHOWN_WIDTH = 160
_SCORED_WIDTH = 1000
_CHUNKS_SCANNED_IN_NO_TIME = 15_000
_WORTH_A_SECOND_HIT = 0.4
"""A file's further chunks are shown only if they have this share of its best chunk's score."""
_JUST_BELOW_THE_BEST = 0.999


class _Choice(NamedTuple):
    """A chunk that may become a hit."""

    entry: Entry
    chunk: Chunk
    score: float
    is_extra: bool
    """Whether its file has a better chunk."""


def gather(current: Current, question: Query, within: str = "") -> Evidence:
    """Collect the evidence for a question. If the vectors can't be had, add a note and do without."""
    view = current.view
    similarities = None
    if current.embedder and len(view.ends):
        try:
            texts = [question.text, question.title] if question.kind == "issue" else [question.text]
            vectors = current.embedder.embed(texts, query=True)
            matrix = view.store.matrix(current.embedder)
            similarities = matrix.similarities(vectors, _scanned(view, question, within), int(view.ends[-1]) + 1)
            if current.remote:
                current.remote.fill(view, current.embedder, vectors, similarities)
        except DynctxError as error:
            current.notes.append(f"Searched without {'vectors' if similarities is None else 'those'}: {error}")
    return Evidence(view, question, similarities, within)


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
    """Return the `count` best hits in files that pass `shown`. A file gets a second hit only if files are too few."""
    if not query.strip():
        raise DynctxError("The query is empty.")
    question = analyse(query)
    evidence = gather(current, question, within)
    scores = evidence.matrix() @ weights[question.kind]
    if evidence.holders and evidence.files:  # The name itself beats anything that only resembles it.
        scores[np.isin(evidence.files, list(evidence.holders))] += np.ptp(scores) + 1
    ranked = ((current.view.by_id[evidence.files[row]], scores[row]) for row in np.argsort(-scores, kind="stable"))
    files = list(islice(((entry, score) for entry, score in ranked if shown(entry.path)), count))
    most_per_file = count - len(files) + 1
    choices = []
    for entry, score in files:
        best_chunks = islice(_best_chunks(current, evidence, question, entry), most_per_file)
        for rank, (chunk, share) in enumerate(best_chunks):
            choices.append(_Choice(entry, chunk, float(score * share), is_extra=rank > 0))
    chosen = sorted(choices, key=lambda choice: (choice.is_extra, -choice.score))[:count]
    hits = [
        _hit(evidence, entry, chunk, round(score, 3), current.view.lines(entry.path))
        for entry, chunk, score, _ in chosen
    ]
    return sorted(hits, key=lambda hit: -hit.score)


def _best_chunks(current: Current, evidence: Evidence, question: Query, entry: Entry) -> Iterator[tuple[Chunk, float]]:
    """Yield a file's good chunks, best first, each with its score as a share of the best one's."""
    chunks = current.view.chunks(entry.id)
    scores = evidence.chunk_scores[entry.id : entry.id + len(chunks)].copy()
    if evidence.similarities is not None:
        scores += evidence.similarities[0, entry.id : entry.id + len(chunks)].clip(0)
    pointed = [evidence.lines[entry.id]] if entry.id in evidence.lines else []
    if question.kind == "symbol" or question.text.isalpha():
        name = question.as_name
        definitions = current.view.outline(entry.path).definitions
        defining_lines = [each.line for each in definitions if name in (each.name, each.qualified)]
        pointed += defining_lines[:1]
    for line in pointed:  # The chunk that a traceback or a definition points at goes to the top.
        holds_line = [chunk.start <= line <= chunk.end for chunk in chunks]
        scores[holds_line] += scores.max() + 1
    for rank, place in enumerate(np.argsort(-scores, kind="stable")):
        if rank == 0:
            yield chunks[place], 1.0
            continue
        share = scores[place] / scores.max() if scores.max() else 0.0
        if share < _WORTH_A_SECOND_HIT:
            return
        yield chunks[place], share * _JUST_BELOW_THE_BEST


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
