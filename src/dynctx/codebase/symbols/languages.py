"""The languages that have a grammar. Each file in `queries/` has definitions, and after the line `; uses` the rest."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from importlib.resources import files
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter


@dataclass(frozen=True)
class Language:
    """A language with a tree-sitter grammar, and its rules for names."""

    name: str
    family: str
    """The group of languages that can use each other's names."""
    suffixes: str
    loader: str
    """The grammar's package without `tree_sitter_`, and after a dot its function if that is not `language`."""
    queries: str
    """The files in `queries/`, without their suffix and separated by spaces."""
    implicit_self: bool = False
    """Whether a bare name can be a member of the enclosing class."""
    global_names: bool = False
    """Whether a top-level name needs no import."""

    @cached_property
    def grammar(self) -> "tree_sitter.Language":
        import tree_sitter

        module, _, function = self.loader.partition(".")
        return tree_sitter.Language(getattr(import_module(f"tree_sitter_{module}"), function or "language")())

    @cached_property
    def definitions(self) -> "tree_sitter.Query":
        return self._query(0)

    @cached_property
    def uses(self) -> "tree_sitter.Query":
        return self._query(1)

    def _query(self, section: int) -> "tree_sitter.Query":
        """Compile one section of the query files: 0 for definitions, and 1 for uses."""
        import tree_sitter

        texts = ((files(__package__) / "queries" / f"{name}.scm").read_text() for name in self.queries.split())
        return tree_sitter.Query(self.grammar, "".join(text.split("; uses\n")[section] for text in texts))


LANGUAGES = (
    Language("Python", "python", "py pyi pyw", "python", "python"),
    Language("JavaScript", "script", "js jsx mjs cjs", "javascript", "javascript javascript-only jsx"),
    Language("TypeScript", "script", "ts mts cts", "typescript.language_typescript", "javascript typescript"),
    Language("TypeScript", "script", "tsx", "typescript.language_tsx", "javascript typescript jsx"),
    Language("Go", "go", "go", "go", "go"),
    Language("Rust", "rust", "rs", "rust", "rust"),
    Language("Java", "java", "java", "java", "java", implicit_self=True, global_names=True),
    Language("C", "c", "c", "c", "c", global_names=True),
    Language("C++", "c", "h cc cpp cxx hh hpp hxx", "cpp", "c cpp", implicit_self=True, global_names=True),
    Language("C#", "csharp", "cs", "c_sharp", "csharp", implicit_self=True, global_names=True),
    Language("Ruby", "ruby", "rb rake", "ruby", "ruby", implicit_self=True, global_names=True),
    Language("PHP", "php", "php", "php.language_php", "php", global_names=True),
    Language("Shell", "shell", "sh bash", "bash", "shell", global_names=True),
)
_BY_SUFFIX = {suffix: language for language in LANGUAGES for suffix in language.suffixes.split()}
_OTHER_CODE = frozenset(
    "kt kts scala swift m mm dart lua pl pm r jl ex exs erl hs ml clj zig nim groovy vue svelte pyx pxd sql fs vb "
    "f90 cu s asm tcl ps1 zsh fish el lisp sol proto".split()
)


def suffix_of(path: str) -> str:
    """Return a file's suffix in lower case, without the dot. A name such as `.env` has none."""
    stem, _, suffix = path.rpartition("/")[2].rpartition(".")
    return suffix.lower() if stem else ""


def language_of(path: str) -> Language | None:
    return _BY_SUFFIX.get(suffix_of(path))


def family_of(path: str) -> str:
    return language.family if (language := language_of(path)) else ""


def is_code(path: str) -> bool:
    """Return whether the file is source code, whether or not we have its grammar."""
    return (suffix := suffix_of(path)) in _BY_SUFFIX or suffix in _OTHER_CODE
