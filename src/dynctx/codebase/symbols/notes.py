"""What an answer about symbols may lack."""

from dynctx.codebase.symbols.languages import is_code, language_of, suffix_of
from dynctx.codebase.symbols.places import Sources


class Notes:
    """Collects the notes on one answer."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._notes: list[str] = []
        self._gaps: dict[str, set[str]] = {}

    def add(self, note: str) -> None:
        self._notes.append(note)

    def check(self, path: str) -> None:
        """Record a gap in the answer if this code file could not be parsed in full."""
        if is_code(path) and (found := problem(self._sources, path)):
            self._gaps.setdefault(found, set()).add(path)

    def all(self) -> list[str]:
        gaps = [f"May be incomplete: {files_holding(paths)} the name but {why}." for why, paths in self._gaps.items()]
        return list(dict.fromkeys(self._notes + gaps))


def problem(sources: Sources, path: str) -> str:
    """Return why a file's symbols may be missing, or an empty string."""
    if found := sources.problem(path):
        return found
    return "" if language_of(path) else f"is in a language with no grammar (.{suffix_of(path)})"


def files_holding(paths: set[str]) -> str:
    """Return the start of a sentence, such as "a.py (one of 3 such files) holds"."""
    others = f" (one of {len(paths):,} such files)" if len(paths) > 1 else ""
    return f"{min(paths)}{others} holds"
