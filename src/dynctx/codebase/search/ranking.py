"""From a query to hits: files are ranked by their weighted signals, and each is shown by its best chunk."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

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

_LINES, _WIDTH = 3, 160
_CHUNKS_SCANNED_IN_NO_TIME = 15_000
_WORTH_A_SECOND_HIT = 0.4


def gather(current: Current, question: Query, within: str = "") -> Evidence:
    view, similarities = current.view, None
    if current.embedder and len(view.ends):
        try:
            vectors = current.embedder.embed(
                [question.text, question.title][: 1 + (question.kind == "issue")], query=True
            )
            matrix = view.store.matrix(current.embedder)
            similarities = matrix.similarities(vectors, _scanned(view, question, within), int(view.ends[-1]) + 1)
            if current.remote:
                current.remote.fill(view, current.embedder, vectors, similarities)
        except DynctxError as error:
            current.notes.append(f"Searched without {'vectors' if similarities is None else 'those'}: {error}")
    return Evidence(view, question, similarities, within)


def _scanned(view: View, question: Query, within: str) -> list[tuple[int, int]]:
    """In a large tree, tests and prose are found by their words alone, unless they are asked for."""
    if within:
        return view.runs(lambda entry: lies_within(entry.path, within))
    everything = view.ends[-1] < _CHUNKS_SCANNED_IN_NO_TIME or question.wants_tests or question.wants_prose
    return [(0, int(view.ends[-1]))] if everything or not view.main_runs else view.main_runs


def case(current: Current, query: str, right: Collection[str]) -> Case:
    evidence = gather(current, question := analyse(query))
    return Case(question.kind, [current.view.by_id[file].path for file in evidence.files], evidence.matrix(), right)


def search(
    current: Current, query: str, weights: Weights, count: int, within: str, shown: Callable[[str], bool]
) -> list[Hit]:
    """A file gets a second hit only if there are too few files."""
    if not query.strip():
        raise DynctxError("The query is empty.")
    evidence = gather(current, question := analyse(query), within)
    scores = evidence.matrix() @ weights[question.kind]
    if evidence.holders and evidence.files:  # The name itself beats anything that only resembles it.
        scores += np.isin(evidence.files, list(evidence.holders)) * (np.ptp(scores) + 1)
    ranked = ((current.view.by_id[evidence.files[row]], scores[row]) for row in np.argsort(-scores, kind="stable"))
    files = list(islice(((entry, score) for entry, score in ranked if shown(entry.path)), count))
    choices = [
        (entry, chunk, share, score, place)
        for entry, score in files
        for place, (chunk, share) in enumerate(
            islice(_best_chunks(current, evidence, question, entry), count - len(files) + 1)
        )
    ]
    chosen = sorted(choices, key=lambda each: (each[4] > 0, -each[2] * each[3]))[:count]
    hits = [
        _hit(evidence, entry, chunk, round(float(score * share), 3), current.view.lines(entry.path))
        for entry, chunk, share, score, _ in chosen
    ]
    return sorted(hits, key=lambda hit: -hit.score)


def _best_chunks(current: Current, evidence: Evidence, question: Query, entry: Entry) -> Iterator[tuple[Chunk, float]]:
    """Each with its score as a share of the best one's."""
    chunks = current.view.chunks(entry.id)
    scores = evidence.chunk_scores[entry.id : entry.id + len(chunks)].copy()
    if evidence.similarities is not None:
        scores += evidence.similarities[0, entry.id : entry.id + len(chunks)].clip(0)
    pointed = [evidence.lines[entry.id]] if entry.id in evidence.lines else []
    if question.kind == "symbol" or question.text.isalpha():
        name = question.as_name
        pointed += [
            each.line for each in current.view.outline(entry.path).definitions if name in (each.name, each.qualified)
        ][:1]
    for line in pointed:
        scores += [(scores.max() + 1) * (chunk.start <= line <= chunk.end) for chunk in chunks]
    for rank, place in enumerate(np.argsort(-scores, kind="stable")):
        share = scores[place] / scores.max() if rank and scores.max() else float(not rank)
        if share < _WORTH_A_SECOND_HIT:
            return
        yield chunks[place], share if not rank else share * 0.999


def _hit(evidence: Evidence, entry: Entry, chunk: Chunk, score: float, lines: list[str]) -> Hit:
    numbers = [number for number in range(chunk.start, min(chunk.end, len(lines)) + 1) if lines[number - 1].strip()]
    stems = [(term.removesuffix("i"), rarity) for term, rarity in evidence.rarest]
    lowered = {number: lines[number - 1][:1000].lower() for number in numbers}
    worth = {number: sum([rarity for stem, rarity in stems if stem in line]) for number, line in lowered.items()}
    if evidence.lines.get(entry.id) in worth:
        worth[evidence.lines[entry.id]] = np.inf
    name = chunk.symbol.rpartition(".")[2]
    opening = [
        number
        for number in numbers
        if name and name in lines[number - 1] and lines[number - 1].lstrip()[0] not in "@/*"
    ][:1]
    best = sorted(numbers, key=lambda number: (number not in opening, -worth[number]))
    shown = tuple((number, _shortened(lines[number - 1].strip())) for number in sorted(best[:_LINES]))
    return Hit(entry.path, chunk.start, chunk.end, score, chunk.symbol, shown)


def _shortened(line: str) -> str:
    return line if len(line) <= _WIDTH else f"{line[:_WIDTH]}…"
