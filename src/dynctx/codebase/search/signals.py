"""The evidence for each file that may answer a question. No signal has a weight here: those are fitted.

Each is about 0 to 1, and more is better.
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

_FILES, _TERMS, _SEEDS, _MOST_DEFINERS = 150, 48, 10, 40
_MOST_ABOVE_THE_CODE = 2
_RARE_SHARE = 0.05
_ABOVE_ANY_LIKENESS = 4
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
    """`similarities` are each chunk's to the text and, for an issue, to its title. `within` limits the files."""

    def __init__(self, view: View, question: Query, similarities: Vectors | None, within: str) -> None:
        self._view, self._question, self._within = view, question, within
        self._lexical = view.store.lexical
        self._signals: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.chunk_scores = np.zeros(int(view.ends[-1]) if len(view.ends) else 0, np.float32)
        """For choosing among a file's chunks."""
        self.lines: dict[int, int] = {}
        """Where a traceback or a definition points in a file."""
        self.holders: set[int] = set()
        """The files that hold the one rare name that was asked for."""
        self.similarities = similarities
        self._columns: dict[str, NDArray[Any]] = {}
        """The signals that every candidate has."""
        self._depth = _FILES if question.kind == "issue" else _FILES // 3
        self.rarity = {term: self._rarity(term) for term in [*question.title_terms, *list(question.terms)[:400]]}
        self._near: dict[str, defaultdict[str, float]] = {"imported": defaultdict(float), "tested": defaultdict(float)}
        self.rarest = sorted(self.rarity.items(), key=lambda item: -item[1])[:16]
        if view.by_id:
            seeds = self._words()
            self._definitions()
            self._mentions()
            self._graph(seeds)
        found = {file for scores in self._signals.values() for file in scores} | self._nearest() | self.holders
        self.files = sorted(
            file
            for file in found
            if file in view.by_id and lies_within(view.by_id[file].path, within) and view.by_id[file].chunks
        )
        if self.files:
            self._meaning()
            self._priors()

    def matrix(self) -> NDArray[np.float64]:
        """A row for each of `files`, and a column for each of `SIGNALS`."""
        rows = {file: row for row, file in enumerate(self.files)}
        table = np.zeros((len(SIGNALS), len(rows) + 1))
        for column, name in zip(table, SIGNALS, strict=True):
            if name in self._columns:
                column[:-1] = self._columns[name]
            elif scores := self._signals[name]:
                column[[rows.get(file, -1) for file in scores]] = list(scores.values())
        return table[:, :-1].T

    def _rarity(self, term: str) -> float:
        count = self._lexical.files.frequency("body", term)
        return math.log(1 + (self._lexical.files.size + 1) / (count + 0.5)) if count else 0.0

    def _weights(self, counts: Counter[str]) -> dict[str, float]:
        weights = {term: 1 + math.log(count) for term, count in counts.items()}
        return {
            term: weights[term]
            for term in sorted(weights, key=lambda term: -weights[term] * self.rarity.get(term, 0))[:_TERMS]
        }

    def _words(self) -> dict[int, float]:
        question, within, files, chunks = self._question, self._within, self._lexical.files, self._lexical.chunks
        whole, title = self._weights(question.terms), self._weights(question.title_terms)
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
            self._rare_terms()
        elif question.kind == "symbol" and len(question.identifiers) == 1 and "." not in question.as_name:
            (name,) = question.identifiers
            if files.frequency("body", name) <= self._depth:
                self.holders = set(files.best("body", {name: 1}, self._depth, within))
                self._put_holding_chunks(name)
        return seeds

    def _put_holding_chunks(self, name: str) -> None:
        numbers = np.fromiter(self._lexical.chunks.best("body", {name: 1}, 10 * self._depth, self._within), np.int64)
        self.chunk_scores[numbers[self._view.owners(numbers) >= 0]] += _ABOVE_ANY_LIKENESS

    def _rare_terms(self) -> None:
        """An error code or an option's name can single out a file, and in a long issue BM25 would drown it."""
        files, traits, shares = self._lexical.files, self._view.traits, defaultdict[int, float](float)
        for term in sorted(self.rarity, key=lambda term: -self.rarity[term])[:_TERMS]:
            if 0 < files.frequency("body", term) <= min(_MOST_DEFINERS, _RARE_SHARE * files.size):
                holders = files.best("body", {term: 1}, _MOST_DEFINERS, self._within)
                for file in (main := [file for file in holders if file in traits and traits[file].main]):
                    shares[file] += 1 / len(main)
        self._signals["rare_terms"].update({file: math.log1p(share) for file, share in shares.items()})

    def _put(self, name: str, scores: _Scores) -> None:
        """As a share of the best score in the product's own code: tests and prose repeat a question's words more."""
        traits = self._view.traits
        main = [score for file, score in scores.items() if file in traits and traits[file].main]
        best = max(scores.values(), default=0)
        top = max(max(main, default=0), best / _MOST_ABOVE_THE_CODE) or 1
        self._signals[name].update({file: score / top for file, score in scores.items()})

    def _put_chunks(self, name: str, scores: dict[int, float]) -> dict[int, list[float]]:
        """A file gets its best chunk's score. Returns each file's scores, best first."""
        by_file: defaultdict[int, list[float]] = defaultdict(list)
        top = max(scores.values(), default=0) or 1
        numbers, values = np.fromiter(scores, np.int64), np.fromiter(scores.values(), float)
        owners = self._view.owners(numbers)
        self.chunk_scores[numbers[owners >= 0]] += values[owners >= 0] / top
        for file, score in zip(owners.tolist(), scores.values(), strict=True):
            by_file[file].append(score)
        self._put(name, {file: own[0] for file, own in by_file.items() if file >= 0})
        return by_file

    def _definers(self, name: str) -> dict[int, str]:
        """Tests define many names that they only stand in for."""
        rows = self._view.store.catalogue.definers(name, 4 * _MOST_DEFINERS)
        found = {file: kind for file, kind in sorted(rows, reverse=True) if file in self._view.by_id}
        real = {file: kind for file, kind in found.items() if not self._view.traits[file].test} or found
        return real if len(real) <= _MOST_DEFINERS else {}

    def _definitions(self) -> None:
        question = self._question
        whole = question.as_name
        for name, count in question.names.items():
            for file, kind in (definers := self._definers(name)).items():
                share = 1 / len(definers)
                self._signals[_KIND_SIGNALS.get(kind, "defines_member")][file] += share * (1 + math.log(count))
                self._signals["defines_title"][file] += share * (
                    name in question.title_names and question.kind == "issue"
                )
                self._signals["defines_whole"][file] += name == whole
        for name in ("defines_type", "defines_function", "defines_member", "defines_title"):
            self._signals[name].update({file: math.log1p(score) for file, score in self._signals[name].items()})

    def _mentions(self) -> None:
        frames = [(file, line) for path, line in self._question.frames for file in self._files_called(path)]
        for depth, (file, line) in enumerate(frames, 1):
            self._signals["frame"][file], self.lines[file] = depth / len(frames), line
        real = [file for file, _ in frames if not self._view.traits[file].test]
        self._signals["last_frame"].update(dict.fromkeys(real[-1:], 1.0))
        self._signals["mentioned"].update(dict.fromkeys(real, 1 / max(1, len(set(real)))))
        in_frames = {path.strip("./") for path, _ in self._question.frames}
        for path in self._question.paths:
            if not any(frame.endswith(path) for frame in in_frames):
                parts = path.replace("/", ".").split(".")
                modules = ("/".join(parts[:end]) for end in range(len(parts), max(1, len(parts) - 3), -1))
                files = self._files_called(path) or next(filter(None, map(self._files_called, modules)), [])
                self._signals["mentioned"].update(dict.fromkeys(files, 1 / max(1, len(files))))

    def _files_called(self, path: str) -> list[int]:
        """Those whose path ends most like it. Another machine's paths begin otherwise."""
        parts, shared = path.split("/"), {}
        for candidate in self._view.by_name.get(parts[-1], ()):
            own = candidate.split("/")[-2::-1]
            pairs = enumerate(zip(own, parts[-2::-1], strict=False))
            shared[candidate] = next(
                (count for count, (one, other) in pairs if one != other), min(len(own), len(parts) - 1)
            )
        most = max(shared.values(), default=0)
        best = [
            each for each, count in shared.items() if count == most and (most or len(parts) == 1 or "/" not in each)
        ]
        return [self._view.by_path[each].id for each in best] if len(best) <= 5 else []

    def _graph(self, scores: dict[int, float]) -> None:
        """From the chunks that match best, often tests and callers, to what they call, import and test."""
        view, seeds = self._view, list(scores.items())[: _SEEDS if self._question.kind == "issue" else 0]
        called: Counter[str] = Counter()
        for (chunk, _), file in zip(
            seeds, view.owners(np.array([chunk for chunk, _ in seeds], np.int64)).tolist(), strict=True
        ):
            if file >= 0 and (own := view.chunks(file)):
                start, end, _ = own[chunk - file]
                called.update(set(_CALL.findall("\n".join(view.lines(view.by_id[file].path)[start - 1 : end]))))
        reached: defaultdict[int, float] = defaultdict(float)
        for name, count in called.most_common(80):
            for file in (definers := self._definers(name)):
                reached[file] += count / len(definers)
        self._put("called", {file: math.log1p(score) for file, score in reached.items()})
        for file, score in sorted(self._signals["chunks"].items(), key=lambda item: -item[1])[: 2 * _SEEDS]:
            if entry := view.by_id.get(file):
                for name in entry.imported.split():
                    self._near["imported"][name] += score
                if view.traits[file].test:
                    subject = _TEST_AFFIX.sub("", view.traits[file].module) or entry.path.split("/")[-2:][0]
                    self._near["tested"].setdefault(terms(subject).partition(" ")[0], score)

    def _nearest(self) -> set[int]:
        if self.similarities is None:
            return set()
        scores = self.similarities.max(axis=0)
        best = np.flatnonzero(scores > 0)
        best = best[np.argpartition(-scores[best], self._depth)[: self._depth]] if len(best) > self._depth else best
        return set(self._view.owners(best).tolist())

    def _meaning(self) -> None:
        if self.similarities is None:
            return
        starts = np.array(self.files)
        counts = np.array([self._view.by_id[file].chunks for file in self.files])
        bounds = np.stack([starts, starts + counts], axis=1).ravel()
        rows = self.similarities
        best = np.maximum.reduceat(rows, bounds, axis=1)[:, ::2]
        found = {"vector": best[0], "vector_mean": np.add.reduceat(rows[0], bounds)[::2] / counts}
        for name, scores in (found | ({"title_vector": best[1]} if len(best) > 1 else {})).items():
            # Models differ in scale, so each is measured from the median candidate to the best.
            middle = np.median(scores) if len(scores) > 4 else 0.0
            self._columns[name] = np.maximum((scores - middle) / max(scores.max() - middle, 1e-6), 0)

    def _priors(self) -> None:
        question, view = self._question, self._view
        is_issue, traits = question.kind == "issue", [view.traits[file] for file in self.files]
        columns = dict(zip(GROUPS["kind of file"], np.array([each.priors for each in traits]).T, strict=False))
        for name, asked_for in (("not_test", question.wants_tests), ("not_prose", question.wants_prose)):
            if asked_for:
                columns[name] = np.ones(len(traits))
        imported, tested = self._near["imported"], self._near["tested"]
        columns["importers"] = np.log1p([view.importers.get(each.module, 0) for each in traits]) / 5
        columns["imported"] = np.log1p([imported.get(each.module, 0) for each in traits]) / 2
        columns["tested"] = np.array([not each.test and tested.get(each.whole, 0) for each in traits])
        for name, asked in {"stem": question.terms, "title_stem": question.title_terms if is_issue else {}}.items():
            # `config` counts for `configuration`.
            starts = {term[:end] for term in asked for end in range(4, len(term)) if len(asked) < 30} | set(asked)
            columns[name] = np.array([len(each.parts & starts) / len(each.parts) for each in traits])
        most = math.log(2 + self._lexical.files.size)
        rare = {term: rarity / most * (1 + (term in question.title_terms)) / 2 for term, rarity in self.rarity.items()}
        columns["rare_stem"] = np.array([rare.get(each.whole, 0) for each in traits])
        self._columns |= columns


def lies_within(path: str, within: str) -> bool:
    return path.startswith(within) if within[-1:] in ("", "/") else path == within
