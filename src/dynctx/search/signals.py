"""The evidence for each file that may answer a question. No signal has a weight here: those are fitted.

Each is about 0 to 1, and more is better.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from dynctx.embedders.base import Vectors
from dynctx.search.question import Question
from dynctx.search.view import View
from dynctx.search.words import terms
from dynctx.symbols.languages import is_code
from dynctx.symbols.modules import module_name
from dynctx.workspace.roles import is_aside, is_prose, is_test

GROUPS = {
    "words": ("file", "chunk", "chunks", "identifiers", "title_file", "title_chunk"),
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

_FILES, _CHUNKS, _TERMS, _SEEDS, _MOST_DEFINERS = 150, 500, 48, 10, 40
_MOST_ABOVE_THE_CODE = 2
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

    def __init__(self, view: View, question: Question, similarities: Vectors | None, within: str) -> None:
        self._view, self._question, self._within = view, question, within
        self._lexical = view.store.lexical
        self._signals: defaultdict[str, defaultdict[int, float]] = defaultdict(lambda: defaultdict(float))
        self.chunk_scores: defaultdict[int, float] = defaultdict(float)
        """For choosing among a file's chunks."""
        self.lines: dict[int, int] = {}
        """Where a traceback or a definition points in a file."""
        self.similarities = similarities
        self.rarity = {term: self._rarity(term) for term in [*question.title_terms, *list(question.terms)[:400]]}
        self._near: dict[str, defaultdict[str, float]] = {"imported": defaultdict(float), "tested": defaultdict(float)}
        if view.by_id:
            seeds = self._words()
            self._definitions()
            self._mentions()
            self._graph(seeds)
        found = {file for scores in self._signals.values() for file in scores} | self._nearest()
        self.files = sorted(
            file
            for file in found
            if file in view.by_id and self._is_within(view.by_id[file].path) and view.by_id[file].chunks
        )
        self._meaning()
        self._priors()

    def matrix(self) -> NDArray[np.float64]:
        """A row for each of `files`, and a column for each of `SIGNALS`."""
        rows = {file: row for row, file in enumerate(self.files)}
        table = np.zeros((len(SIGNALS), len(rows) + 1))
        for column, name in zip(table, SIGNALS, strict=True):
            scores = self._signals[name]
            column[[rows.get(file, -1) for file in scores]] = list(scores.values())
        return table[:, :-1].T

    def _is_within(self, path: str) -> bool:
        return path.startswith(self._within) if self._within[-1:] in ("", "/") else path == self._within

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
        self._put("file", files.best("body", whole, _FILES, within))
        self._put("names", files.best("names", whole, _FILES, within))
        self._put("path", files.best("path", title, _FILES, within))
        seeds = chunks.best("body", whole, _CHUNKS, within)
        by_file = self._put_chunks("chunk", seeds)
        self._put(
            "chunks", {file: sum(score / rank for rank, score in enumerate(own, 1)) for file, own in by_file.items()}
        )
        self._put_chunks("symbol", chunks.best("symbol", title, _FILES, within))
        self._put_chunks("phrase", chunks.with_phrases("body", question.phrases, _FILES, within))
        if question.kind == "issue":
            self._put("identifiers", files.best("body", self._weights(question.identifiers), _FILES, within))
            self._put("title_file", files.best("body", title, _FILES, within))
            self._put("title_names", files.best("names", title, _FILES, within))
            self._put_chunks("title_chunk", chunks.best("body", title, _CHUNKS, within))
        return seeds

    def _put(self, name: str, scores: _Scores) -> None:
        """As a share of the best score in the product's own code: tests and prose repeat a question's words more."""
        entries = ((self._view.by_id.get(file), score) for file, score in scores.items())
        main = (score for entry, score in entries if entry and not any(_traits(entry.path)[:4]))
        best = max(scores.values(), default=0)
        top = max(max(main, default=0), best / _MOST_ABOVE_THE_CODE) or 1
        self._signals[name].update((file, score / top) for file, score in scores.items())

    def _put_chunks(self, name: str, scores: dict[int, float]) -> dict[int, list[float]]:
        """A file gets its best chunk's score. Returns each file's scores, best first."""
        by_file: defaultdict[int, list[float]] = defaultdict(list)
        top = max(scores.values(), default=0) or 1
        for file, (chunk, score) in zip(
            self._view.owners(np.fromiter(scores, np.int64)).tolist(), scores.items(), strict=True
        ):
            by_file[file].append(score)
            self.chunk_scores[chunk] += score / top
        self._put(name, {file: own[0] for file, own in by_file.items() if file >= 0})
        return by_file

    def _definers(self, name: str) -> dict[int, str]:
        """Tests define many names that they only stand in for."""
        rows = self._view.store.catalogue.definers(name, 4 * _MOST_DEFINERS)
        found = {file: kind for file, kind in sorted(rows, reverse=True) if file in self._view.by_id}
        real = {file: kind for file, kind in found.items() if not _traits(self._view.by_id[file].path)[0]} or found
        return real if len(real) <= _MOST_DEFINERS else {}

    def _definitions(self) -> None:
        question = self._question
        whole = re.sub(r"::|#|->", ".", question.text).removesuffix("()")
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
        real = [file for file, _ in frames if not _traits(self._view.by_id[file].path)[0]]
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
            if file >= 0 and (own := view.store.catalogue.chunks(file)):
                start, end, _ = own[chunk - file]
                called.update(
                    set(_CALL.findall("\n".join(view.text(view.by_id[file].path).split("\n")[start - 1 : end])))
                )
        reached: defaultdict[int, float] = defaultdict(float)
        for name, count in called.most_common(80):
            for file in (definers := self._definers(name)):
                reached[file] += count / len(definers)
        self._put("called", {file: math.log1p(score) for file, score in reached.items()})
        for file, score in sorted(self._signals["chunks"].items(), key=lambda item: -item[1])[: 2 * _SEEDS]:
            if entry := view.by_id.get(file):
                for name in entry.imported.split():
                    self._near["imported"][name] += score
                if _traits(entry.path)[0]:
                    subject = _TEST_AFFIX.sub("", module_name(entry.path)) or entry.path.split("/")[-2:][0]
                    self._near["tested"][terms(subject)] = max(self._near["tested"][terms(subject)], score)

    def _nearest(self) -> set[int]:
        if self.similarities is None:
            return set()
        scores = self.similarities.max(axis=0)
        if self._within:
            inside = np.zeros(len(scores), bool)
            for entry in self._view.by_id.values():
                inside[entry.id : entry.id + entry.chunks] = self._is_within(entry.path)
            scores = scores * inside
        best = np.argpartition(-scores, _FILES)[:_FILES] if len(scores) > _FILES else np.arange(len(scores))
        return set(self._view.owners(best[scores[best] > 0]).tolist())

    def _meaning(self) -> None:
        if self.similarities is None or not self.files:
            return
        starts = np.array(self.files)
        counts = np.array([self._view.by_id[file].chunks for file in self.files])
        bounds = np.stack([starts, starts + counts], axis=1).ravel()
        rows = np.pad(self.similarities, ((0, 0), (0, 1)))
        best = np.maximum.reduceat(rows, bounds, axis=1)[:, ::2]
        found = {"vector": best[0], "vector_mean": np.add.reduceat(rows[0], bounds)[::2] / counts}
        for name, scores in (found | ({"title_vector": best[1]} if len(best) > 1 else {})).items():
            # Models differ in scale, so each is measured from the median candidate to the best.
            middle = np.median(scores) if len(scores) > 4 else 0.0
            scaled = np.maximum((scores - middle) / max(scores.max() - middle, 1e-6), 0)
            self._signals[name].update(zip(self.files, scaled.tolist(), strict=True))

    def _priors(self) -> None:
        question, signals = self._question, self._signals
        short = question.terms if question.kind != "issue" else Counter()
        wants_tests, wants_prose = "test" in short, not short.keys().isdisjoint(("doc", "document", "readm", "guid"))
        most = math.log(2 + self._lexical.files.size)
        for file in self.files:
            entry = self._view.by_id[file]
            test, prose, data, aside, name, stem = _traits(entry.path)
            signals["not_test"][file] = not test or wants_tests
            signals["not_prose"][file] = not prose or wants_prose
            signals["not_data"][file], signals["not_aside"][file] = not data, not aside
            signals["size"][file] = math.log1p(entry.size / 1000) / 5
            signals["importers"][file] = math.log1p(max(0, self._view.importers[name])) / 5
            signals["stem"][file] = _share(stem, question.terms)
            signals["title_stem"][file] = _share(stem, question.title_terms) * (question.kind == "issue")
            if stem and stem[0] in question.terms:
                signals["rare_stem"][file] = (
                    self.rarity.get(stem[0], 0) / most * (1 + (stem[0] in question.title_terms)) / 2
                )
            signals["imported"][file] = math.log1p(self._near["imported"][name]) / 2
            signals["tested"][file] = self._near["tested"][" ".join(stem)] * (not test)


@lru_cache(50_000)
def _traits(path: str) -> tuple[bool, bool, bool, bool, str, tuple[str, ...]]:
    prose, name = is_prose(path), module_name(path)
    return is_test(path), prose, not prose and not is_code(path), is_aside(path), name, tuple(terms(name).split())


def _share(stem: Iterable[str], asked: Mapping[str, int]) -> float:
    """Of the parts of a file's name. `config` counts for `configuration`."""
    found = [
        term in asked or (len(term) > 3 and any(each.startswith(term) for each in asked if len(asked) < 30))
        for term in stem
    ]
    return sum(found[len(found) > 1 :]) / max(1, len(found) - 1)
