"""The evidence for each file that may answer a question. No signal has a weight here: those are fitted.

Each signal runs from about 0 to 1, and more is better. Files are known by their numbers throughout.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynctx.codebase.embedders.base import Embedder, Vectors
from dynctx.codebase.search.lexical import MAIN_CODE
from dynctx.codebase.search.query import Query
from dynctx.codebase.search.tokenize import terms
from dynctx.codebase.search.view import View
from dynctx.codebase.search.widening import boosts, widened

GROUPS = {
    "words": ("chunk", "chunks", "rare_terms", "title_chunk"),
    "widened words": ("wide_chunk", "wide_file", "title_wide_file"),
    "reranker": ("summary", "summary_mean", "title_summary"),
    "vectors": ("vector",),
    "file names": ("path", "rare_stem"),
    "definitions": ("defines_whole",),
    "paths and tracebacks": ("mentioned",),
    "quoted text": ("phrase",),
    "graph": ("called", "imported", "tested"),
    "kind of file": ("not_test", "not_prose", "not_data", "not_aside", "main_code", "not_types"),
}
SIGNALS = tuple(name for names in GROUPS.values() for name in names)

_FILES = 150
"""How many files each search by words returns for an issue. Shorter questions get a third as many."""
_WIDE_CHUNKS = 600
_TERMS = 48
"""The most terms in one search by words."""
_SEEDS = 10
"""How many of the best chunks the graph signals start from."""
_MOST_DEFINERS = 40
"""A name that more files define, or a term that more files hold, singles out none of them."""
_MOST_ABOVE_THE_CODE = 2
"""No file's signal is more than this many times that of the best file in the product's own code."""
_RARE_SHARE = 0.05
_ABOVE_ANY_LIKENESS = 4
"""The bonus for a chunk that holds the exact name. It outweighs any similarity."""
_MOST_RATED_TERMS = 400
_RAREST_TERMS = 16
_MOST_CALLED_NAMES = 80
_MOST_FILES_FOR_A_PATH = 5
_FEWEST_FOR_A_MEDIAN = 5
_CALL = re.compile(r"\b([^\W\d]\w{3,})\(")
_TEST_AFFIX = re.compile(r"(?i)^tests?_?|[._-]?(?:tests?|spec)$")

_Scores = Mapping[int, float]


@dataclass
class Meanings:
    """What the models make of a question."""

    embedder: Embedder | None = None
    chunks: Vectors | None = None
    """One row, with the question's similarity to each chunk number."""
    summaries: dict[int, Vectors] = field(default_factory=dict)
    """For each file that the reranker has read, a row for each summary: its similarity to the text and any title."""


class Evidence:
    """The candidate files for one question, and their signals. `within` limits the files."""

    def __init__(self, view: View, question: Query, meanings: Meanings, within: str) -> None:
        self._meanings = meanings
        self._view = view
        self._question = question
        self._within = within
        self._lexical = view.store.lexical
        self._signals: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.chunk_scores = np.zeros(int(view.ends[-1]) if len(view.ends) else 0, np.float32)
        """A score for each chunk number, for choosing among a file's chunks."""
        self.lines: dict[int, int] = {}
        """The line of each file that a traceback points at."""
        self.holders: set[int] = set()
        """The files that hold the one rare name that was asked for."""
        self.similarities = None if meanings.chunks is None else meanings.chunks[0]
        self._columns: dict[str, NDArray[Any]] = {}
        """The signals that every candidate has."""
        self._depth = _FILES if question.kind == "issue" else _FILES // 3
        rated_terms = [*question.title_terms, *list(question.terms)[:_MOST_RATED_TERMS]]
        self.rarity = {term: self._rarity(term) for term in rated_terms}
        self._imported: defaultdict[str, float] = defaultdict(float)
        """A score for each module that the best files import."""
        self._tested: defaultdict[str, float] = defaultdict(float)
        """A score for each module that the best test files are named after."""
        self.rarest = sorted(self.rarity.items(), key=lambda item: -item[1])[:_RAREST_TERMS]
        if view.by_id:
            seeds = self._add_word_signals()
            self._add_widened_signals()
            self._add_definition_signal()
            self._add_mention_signals()
            self._add_graph_signals(seeds)
        found = {file for scores in self._signals.values() for file in scores} | self._nearest() | self.holders
        found.update(sorted(meanings.summaries, key=lambda file: -meanings.summaries[file].max())[:_SEEDS])
        self.files = sorted(
            file
            for file in found
            if file in view.by_id and lies_within(view.by_id[file].path, within) and view.by_id[file].chunks
        )
        if self.files:
            self._add_vector_signal()
            self._add_summary_signals()
            self._add_priors()

    def matrix(self) -> NDArray[np.float64]:
        """Return a matrix with a row for each of `files`, and a column for each of `SIGNALS`."""
        rows = {file: row for row, file in enumerate(self.files)}
        table = np.zeros((len(SIGNALS), len(rows) + 1))  # The extra place takes the scores of files that were dropped.
        for column, name in zip(table, SIGNALS, strict=True):
            if name in self._columns:
                column[:-1] = self._columns[name]
            elif scores := self._signals[name]:
                column[[rows.get(file, -1) for file in scores]] = list(scores.values())
        return table[:, :-1].T

    def _rarity(self, term: str) -> float:
        """Return the term's inverse document frequency, or 0 if no file has it."""
        count = self._lexical.files.frequency("body", term)
        return math.log(1 + (self._lexical.files.size + 1) / (count + 0.5)) if count else 0.0

    def _weights(self, counts: Counter[str]) -> dict[str, float]:
        """Return the most telling terms, each weighted by how often the question has it."""
        weights = {term: 1 + math.log(count) for term, count in counts.items()}
        best = sorted(weights, key=lambda term: -weights[term] * self.rarity.get(term, 0))[:_TERMS]
        return {term: weights[term] for term in best}

    def _add_word_signals(self) -> dict[int, float]:
        """Add the BM25 signals. Return the best chunks' scores, which seed the graph signals."""
        question = self._question
        within = self._within
        files = self._lexical.files
        chunks = self._lexical.chunks
        whole = self._weights(question.terms)
        title = self._weights(question.title_terms)
        self._put("path", files.best("path", title, self._depth, within))
        seeds = chunks.best("body", whole, 3 * self._depth, within)
        by_file = self._put_chunks("chunk", seeds)
        self._put(
            "chunks", {file: sum(score / rank for rank, score in enumerate(own, 1)) for file, own in by_file.items()}
        )
        self._score_chunks(chunks.best("symbol", title, self._depth, within))
        self._put_chunks("phrase", chunks.with_phrases("body", question.phrases, self._depth, within))
        if question.kind == "issue":
            self._put_chunks("title_chunk", chunks.best("body", title, 3 * self._depth, within))
            self._add_rare_terms()
        elif question.kind == "symbol" and len(question.identifiers) == 1 and "." not in question.as_name:
            (name,) = question.identifiers
            if files.frequency("body", name) <= self._depth:
                self.holders = set(files.best("body", {name: 1}, self._depth, within))
                self._boost_chunks_holding(name)
        return seeds

    def _add_widened_signals(self) -> None:
        """Add the BM25 signals in which a word may be matched by a like one.

        Unless they are asked for, tests and prose are not searched this way, and keep their score by exact words.
        """
        question = self._question
        if question.kind == "symbol":
            return
        files = self._lexical.files
        chunks = self._lexical.chunks
        wants_all = question.wants_tests or question.wants_prose or not self._view.main_files
        within = self._within or ("" if wants_all else MAIN_CODE)
        query = widened(question.text, self._meanings.embedder, files)
        self._put_chunks("wide_chunk", chunks.with_alternatives(boosts(query, chunks), _WIDE_CHUNKS, within))
        self._put("wide_file", files.with_alternatives(boosts(query, files), _FILES, within))
        if question.kind == "issue":
            title = {term: query[term] for term in question.title_terms if term in query}
            self._put("title_wide_file", files.with_alternatives(boosts(title, files), _FILES, within))
        if within == MAIN_CODE:
            traits = self._view.traits
            others = {file: score for file, score in self._signals["chunk"].items() if not traits[file].main}
            for name in ("wide_chunk", "wide_file"):
                self._signals[name].update(others)

    def _boost_chunks_holding(self, name: str) -> None:
        """Favour the chunks that hold the exact name."""
        numbers = np.fromiter(self._lexical.chunks.best("body", {name: 1}, 10 * self._depth, self._within), np.int64)
        self.chunk_scores[numbers[self._view.owners(numbers) >= 0]] += _ABOVE_ANY_LIKENESS

    def _add_rare_terms(self) -> None:
        """Add the `rare_terms` signal.

        An error code or an option's name can single out a file, and in a long issue BM25 would drown it.
        """
        files = self._lexical.files
        traits = self._view.traits
        shares = defaultdict[int, float](float)
        for term in sorted(self.rarity, key=lambda term: -self.rarity[term])[:_TERMS]:
            if 0 < files.frequency("body", term) <= min(_MOST_DEFINERS, _RARE_SHARE * files.size):
                holders = files.best("body", {term: 1}, _MOST_DEFINERS, self._within)
                main = [file for file in holders if file in traits and traits[file].main]
                for file in main:
                    shares[file] += 1 / len(main)
        self._signals["rare_terms"].update({file: math.log1p(share) for file, share in shares.items()})

    def _put(self, name: str, scores: _Scores) -> None:
        """Record a signal, as a share of the best score in the product's own code.

        Tests and prose don't set the scale, because they repeat a question's words more.
        """
        traits = self._view.traits
        main = [score for file, score in scores.items() if file in traits and traits[file].main]
        best = max(scores.values(), default=0)
        top = max(max(main, default=0), best / _MOST_ABOVE_THE_CODE) or 1
        self._signals[name].update({file: score / top for file, score in scores.items()})

    def _put_chunks(self, name: str, scores: dict[int, float]) -> dict[int, list[float]]:
        """Record a signal in which each file gets its best chunk's score. Return each file's scores, best first."""
        by_file: defaultdict[int, list[float]] = defaultdict(list)
        owners = self._score_chunks(scores)
        for file, score in zip(owners.tolist(), scores.values(), strict=True):
            by_file[file].append(score)
        self._put(name, {file: own[0] for file, own in by_file.items() if file >= 0})
        return by_file

    def _score_chunks(self, scores: dict[int, float]) -> NDArray[np.int64]:
        """Add to the chunks' own scores, as shares of the best. Return the number of each chunk's file."""
        numbers = np.fromiter(scores, np.int64)
        values = np.fromiter(scores.values(), float)
        owners = self._view.owners(numbers)
        self.chunk_scores[numbers[owners >= 0]] += values[owners >= 0] / (values.max(initial=0) or 1)
        return owners

    def _definers(self, name: str) -> list[int]:
        """Return the files that define `name`, or none if they are too many.

        Tests count only if nothing else defines it, because they define many names as stand-ins.
        """
        rows = self._view.store.catalogue.definers(name, 4 * _MOST_DEFINERS)
        found = sorted({file for file in rows if file in self._view.by_id})
        real = [file for file in found if not self._view.traits[file].test] or found
        return real if len(real) <= _MOST_DEFINERS else []

    def _add_definition_signal(self) -> None:
        """Mark the files that define the name, if the whole question is one. `module.name` counts as `name`."""
        name = self._question.as_name
        definers = self._definers(name)
        if not definers and self._question.kind == "symbol":
            definers = self._definers(name.rpartition(".")[2])
        self._signals["defines_whole"].update(dict.fromkeys(definers, 1.0))

    def _add_mention_signals(self) -> None:
        """Add the signals for files that the question names, in a traceback or as a path or a module."""
        frames = [(file, line) for path, line in self._question.frames for file in self._files_matching(path)]
        self.lines.update(frames)
        real = [file for file, _ in frames if not self._view.traits[file].test]
        self._signals["mentioned"].update(dict.fromkeys(real, 1 / max(1, len(set(real)))))
        in_frames = {path.strip("./") for path, _ in self._question.frames}
        for path in self._question.paths:
            if not any(frame.endswith(path) for frame in in_frames):
                parts = path.replace("/", ".").split(".")
                # A dotted name may be a module, perhaps followed by a class and a member.
                modules = ("/".join(parts[:end]) for end in range(len(parts), max(1, len(parts) - 3), -1))
                files = self._files_matching(path) or next(filter(None, map(self._files_matching, modules)), [])
                self._signals["mentioned"].update(dict.fromkeys(files, 1 / max(1, len(files))))

    def _files_matching(self, path: str) -> list[int]:
        """Return the files whose paths end most like `path`. Only the end counts, as it may be from another machine."""
        *folders, name = path.split("/")
        shared = {}
        for candidate in self._view.by_name.get(name, ()):
            shared[candidate] = _common_suffix_length(candidate.split("/")[:-1], folders)
        most = max(shared.values(), default=0)
        best = [candidate for candidate, count in shared.items() if count == most]
        if folders and not most:  # No folder agrees, so only a file at the project's root can be meant.
            best = [candidate for candidate in best if "/" not in candidate]
        if len(best) > _MOST_FILES_FOR_A_PATH:
            return []
        return [self._view.by_path[candidate].id for candidate in best]

    def _add_graph_signals(self, scores: dict[int, float]) -> None:
        """Follow the chunks that match best, often tests and callers, to what they call, import and test."""
        view = self._view
        seeds = list(scores)[:_SEEDS] if self._question.kind == "issue" else []
        owners = view.owners(np.array(seeds, np.int64)).tolist()
        called: Counter[str] = Counter()
        for chunk, file in zip(seeds, owners, strict=True):
            if file >= 0 and (own := view.chunks(file)):
                start, end, _ = own[chunk - file]
                called.update(set(_CALL.findall("\n".join(view.lines(view.by_id[file].path)[start - 1 : end]))))
        reached: defaultdict[int, float] = defaultdict(float)
        for name, count in called.most_common(_MOST_CALLED_NAMES):
            definers = self._definers(name)
            for file in definers:
                reached[file] += count / len(definers)
        self._put("called", {file: math.log1p(score) for file, score in reached.items()})
        for file, score in sorted(self._signals["chunks"].items(), key=lambda item: -item[1])[: 2 * _SEEDS]:
            if entry := view.by_id.get(file):
                for name in entry.imported.split():
                    self._imported[name] += score
                if view.traits[file].test:
                    subject = _TEST_AFFIX.sub("", view.traits[file].module) or entry.path.split("/")[-2:][0]
                    self._tested.setdefault(terms(subject).partition(" ")[0], score)

    def _nearest(self) -> set[int]:
        """Return the files of the chunks whose vectors are nearest to the question's."""
        if self.similarities is None:
            return set()
        scores = self.similarities
        best = np.flatnonzero(scores > 0)
        if len(best) > self._depth:
            best = best[np.argpartition(-scores[best], self._depth)[: self._depth]]
        return set(self._view.owners(best).tolist())

    def _add_vector_signal(self) -> None:
        """Add the similarity of each candidate's nearest chunk."""
        if self.similarities is not None:
            entries = map(self._view.by_id.__getitem__, self.files)
            best = [self.similarities[each.id : each.id + each.chunks].max() for each in entries]
            self._columns["vector"] = _above_the_median(np.array(best))

    def _add_summary_signals(self) -> None:
        """Add the reranker's signals. A file that it has not read, such as a test, keeps its static vectors' score."""
        summaries = self._meanings.summaries
        is_read = np.array([file in summaries for file in self.files])
        if not is_read.any():
            return
        read = [summaries[file] for file in self.files if file in summaries]
        found = {"summary": [each[:, 0].max() for each in read], "summary_mean": [each[:, 0].mean() for each in read]}
        if self._question.kind == "issue":
            found["title_summary"] = [each[:, 1].max() for each in read]
        for name, scores in found.items():
            column = self._columns.get("vector", np.zeros(len(self.files))).copy()
            column[is_read] = _above_the_median(np.array(scores))
            self._columns[name] = column

    def _add_priors(self) -> None:
        """Add the signals that come from each candidate's kind, name and place in the import graph."""
        question = self._question
        view = self._view
        traits = [view.traits[file] for file in self.files]
        columns = dict(zip(GROUPS["kind of file"], np.array([each.priors for each in traits]).T, strict=False))
        for name, asked_for in (("not_test", question.wants_tests), ("not_prose", question.wants_prose)):
            if asked_for:
                columns[name] = columns["main_code"] = np.ones(len(traits))
        columns["imported"] = np.log1p([self._imported.get(each.module, 0) for each in traits]) / 2  # To about 1.
        columns["tested"] = np.array([0 if each.test else self._tested.get(each.whole, 0) for each in traits])
        most = math.log(2 + self._lexical.files.size)
        rare = {
            term: rarity / most if term in question.title_terms else rarity / most / 2
            for term, rarity in self.rarity.items()
        }
        columns["rare_stem"] = np.array([rare.get(each.whole, 0) for each in traits])
        self._columns |= columns


def _above_the_median(scores: NDArray[Any]) -> NDArray[Any]:
    """Scale similarities to run from 0 at the median to 1 at the best, since models differ in their range."""
    middle = np.median(scores) if len(scores) >= _FEWEST_FOR_A_MEDIAN else 0.0
    scaled: NDArray[Any] = np.maximum((scores - middle) / max(scores.max() - middle, 1e-6), 0)
    return scaled


def lies_within(path: str, within: str) -> bool:
    """Return whether `path` is the file `within`, or lies in that folder. An empty `within` is the root."""
    return path.startswith(within) if within[-1:] in ("", "/") else path == within


def _common_suffix_length(one: list[str], other: list[str]) -> int:
    count = 0
    for ours, theirs in zip(reversed(one), reversed(other), strict=False):
        if ours != theirs:
            break
        count += 1
    return count
