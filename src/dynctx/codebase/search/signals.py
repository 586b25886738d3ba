"""The evidence for each file that may answer a question. No signal has a weight here: those are fitted.

Each signal runs from about 0 to 1, and more is better. Files are known by their numbers throughout.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dynctx.codebase.embedders.base import Vectors
from dynctx.codebase.search.query import Query
from dynctx.codebase.search.tokenize import terms
from dynctx.codebase.search.view import View

GROUPS = {
    "words": ("file", "chunk", "chunks", "identifiers", "rare_terms", "title_file", "title_chunk"),
    "vectors": ("vector", "vector_mean", "title_vector"),
    "file names": ("path", "stem", "title_stem", "rare_stem"),
    "definitions": (
        "names",
        "symbol",
        "title_names",
        "defines_type",
        "defines_function",
        "defines_member",
        "defines_title",
        "defines_whole",
    ),
    "paths and tracebacks": ("mentioned", "frame", "last_frame"),
    "quoted text": ("phrase",),
    "graph": ("called", "imported", "tested", "importers"),
    "kind of file": ("not_test", "not_prose", "not_data", "not_aside", "size"),
}
SIGNALS = tuple(name for names in GROUPS.values() for name in names)

_FILES = 150
"""How many files each search by words returns for an issue. Shorter questions get a third as many."""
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
_SHORTEST_PREFIX = 4
_TOO_MANY_TERMS_FOR_PREFIXES = 30
_FEWEST_FOR_A_MEDIAN = 5
_KIND_SIGNALS = {
    "class": "defines_type",
    "type": "defines_type",
    "function": "defines_function",
    "macro": "defines_function",
}
_CALL = re.compile(r"\b([^\W\d]\w{3,})\(")
_TEST_AFFIX = re.compile(r"(?i)^tests?_?|[._-]?(?:tests?|spec)$")

_Scores = Mapping[int, float]


class Evidence:
    """The candidate files for one question, and their signals.

    `similarities` has each chunk's similarity to the text and, for an issue, to its title. `within` limits the files.
    """

    def __init__(self, view: View, question: Query, similarities: Vectors | None, within: str) -> None:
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
        self.similarities = similarities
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
            self._add_definition_signals()
            self._add_mention_signals()
            self._add_graph_signals(seeds)
        found = {file for scores in self._signals.values() for file in scores} | self._nearest() | self.holders
        self.files = sorted(
            file
            for file in found
            if file in view.by_id and lies_within(view.by_id[file].path, within) and view.by_id[file].chunks
        )
        if self.files:
            self._add_vector_signals()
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
        self._put("file", files.best("body", whole, self._depth, within))
        self._put("names", files.best("names", whole, self._depth, within))
        self._put("path", files.best("path", title, self._depth, within))
        seeds = chunks.best("body", whole, 3 * self._depth, within)
        by_file = self._put_chunks("chunk", seeds)
        self._put(
            "chunks", {file: sum(score / rank for rank, score in enumerate(own, 1)) for file, own in by_file.items()}
        )
        self._put_chunks("symbol", chunks.best("symbol", title, self._depth, within))
        self._put_chunks("phrase", chunks.with_phrases("body", question.phrases, self._depth, within))
        if question.kind == "issue":
            self._put("identifiers", files.best("body", self._weights(question.identifiers), self._depth, within))
            self._put("title_file", files.best("body", title, self._depth, within))
            self._put("title_names", files.best("names", title, self._depth, within))
            self._put_chunks("title_chunk", chunks.best("body", title, 3 * self._depth, within))
            self._add_rare_terms()
        elif question.kind == "symbol" and len(question.identifiers) == 1 and "." not in question.as_name:
            (name,) = question.identifiers
            if files.frequency("body", name) <= self._depth:
                self.holders = set(files.best("body", {name: 1}, self._depth, within))
                self._boost_chunks_holding(name)
        return seeds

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
        top = max(scores.values(), default=0) or 1
        numbers = np.fromiter(scores, np.int64)
        values = np.fromiter(scores.values(), float)
        owners = self._view.owners(numbers)
        self.chunk_scores[numbers[owners >= 0]] += values[owners >= 0] / top
        for file, score in zip(owners.tolist(), scores.values(), strict=True):
            by_file[file].append(score)
        self._put(name, {file: own[0] for file, own in by_file.items() if file >= 0})
        return by_file

    def _definers(self, name: str) -> dict[int, str]:
        """Return the files that define `name`, with the kind of each definition, or none if they are too many.

        Tests count only if nothing else defines it, because they define many names as stand-ins.
        """
        rows = self._view.store.catalogue.definers(name, 4 * _MOST_DEFINERS)
        found = {file: kind for file, kind in sorted(rows, reverse=True) if file in self._view.by_id}
        real = {file: kind for file, kind in found.items() if not self._view.traits[file].test} or found
        return real if len(real) <= _MOST_DEFINERS else {}

    def _add_definition_signals(self) -> None:
        """Add the signals for files that define the question's names."""
        question = self._question
        whole = question.as_name
        for name, count in question.names.items():
            definers = self._definers(name)
            in_issue_title = question.kind == "issue" and name in question.title_names
            for file, kind in definers.items():
                share = 1 / len(definers)
                self._signals[_KIND_SIGNALS.get(kind, "defines_member")][file] += share * (1 + math.log(count))
                if in_issue_title:
                    self._signals["defines_title"][file] += share
                if name == whole:
                    self._signals["defines_whole"][file] += 1
        for name in ("defines_type", "defines_function", "defines_member", "defines_title"):
            self._signals[name].update({file: math.log1p(score) for file, score in self._signals[name].items()})

    def _add_mention_signals(self) -> None:
        """Add the signals for files that the question names, in a traceback or as a path or a module."""
        frames = [(file, line) for path, line in self._question.frames for file in self._files_matching(path)]
        for depth, (file, line) in enumerate(frames, 1):
            self._signals["frame"][file] = depth / len(frames)
            self.lines[file] = line
        real = [file for file, _ in frames if not self._view.traits[file].test]
        self._signals["last_frame"].update(dict.fromkeys(real[-1:], 1.0))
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
        scores = self.similarities.max(axis=0)
        best = np.flatnonzero(scores > 0)
        if len(best) > self._depth:
            best = best[np.argpartition(-scores[best], self._depth)[: self._depth]]
        return set(self._view.owners(best).tolist())

    def _add_vector_signals(self) -> None:
        """Add the vector signals for every candidate."""
        if self.similarities is None:
            return
        starts = np.array(self.files)
        counts = np.array([self._view.by_id[file].chunks for file in self.files])
        bounds = np.stack([starts, starts + counts], axis=1).ravel()
        rows = self.similarities
        # `bounds` alternates starts and ends, so every second result of `reduceat` is a file's.
        best = np.maximum.reduceat(rows, bounds, axis=1)[:, ::2]
        found = {"vector": best[0], "vector_mean": np.add.reduceat(rows[0], bounds)[::2] / counts}
        if len(best) > 1:
            found["title_vector"] = best[1]
        for name, scores in found.items():
            # Models differ in scale, so each is measured from the median candidate to the best.
            middle = np.median(scores) if len(scores) >= _FEWEST_FOR_A_MEDIAN else 0.0
            self._columns[name] = np.maximum((scores - middle) / max(scores.max() - middle, 1e-6), 0)

    def _add_priors(self) -> None:
        """Add the signals that come from each candidate's kind, name and place in the import graph."""
        question = self._question
        view = self._view
        is_issue = question.kind == "issue"
        traits = [view.traits[file] for file in self.files]
        columns = dict(zip(GROUPS["kind of file"], np.array([each.priors for each in traits]).T, strict=False))
        for name, asked_for in (("not_test", question.wants_tests), ("not_prose", question.wants_prose)):
            if asked_for:
                columns[name] = np.ones(len(traits))
        # The divisors bring the logarithms to about 0 to 1.
        columns["importers"] = np.log1p([view.importers.get(each.module, 0) for each in traits]) / 5
        columns["imported"] = np.log1p([self._imported.get(each.module, 0) for each in traits]) / 2
        columns["tested"] = np.array([0 if each.test else self._tested.get(each.whole, 0) for each in traits])
        for name, asked in {"stem": question.terms, "title_stem": question.title_terms if is_issue else {}}.items():
            starts = set(asked)
            if len(asked) < _TOO_MANY_TERMS_FOR_PREFIXES:  # `config` counts for `configuration`.
                starts |= {term[:end] for term in asked for end in range(_SHORTEST_PREFIX, len(term))}
            columns[name] = np.array([len(each.parts & starts) / len(each.parts) for each in traits])
        most = math.log(2 + self._lexical.files.size)
        rare = {
            term: rarity / most if term in question.title_terms else rarity / most / 2
            for term, rarity in self.rarity.items()
        }
        columns["rare_stem"] = np.array([rare.get(each.whole, 0) for each in traits])
        self._columns |= columns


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
