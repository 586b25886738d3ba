"""Taking a shell command apart into the programs that it runs and the files that it redirects."""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from pathlib import PurePath

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from dynctx.errors import DynctxError

_STRUCTURE = frozenset(
    "program list pipeline subshell compound_statement negated_command redirected_statement if_statement "
    "elif_clause else_clause while_statement do_group case_statement case_item for_statement comment command "
    "command_name word number string string_content raw_string ansi_c_string concatenation command_substitution "
    "process_substitution simple_expansion expansion variable_name special_variable_name variable_assignment "
    "variable_assignments file_redirect file_descriptor herestring_redirect heredoc_redirect heredoc_start "
    "heredoc_body heredoc_content heredoc_end".split()
)
WRAPPERS = frozenset(
    "builtin command doas env exec ionice nice nohup npx setsid stdbuf sudo time timeout uvx watch xargs".split()
)
_RUNS_NEXT_WORDS = frozenset("run exec -exec -execdir -ok -okdir".split())  # As in `uv run` and `find -exec`.
_SHELLS = frozenset("bash dash sh zsh".split())
# Where tree-sitter and bash disagree on what a word is.
_MISREAD = re.compile(r"\S\\\n\S|[\r\v\f]")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_CTX = re.compile(r"""^("?)\$(?:CTX\b|\{CTX\})""")
_BRACES = re.compile(r"[^{]*+\{(?>.*?(?:,|\.\.)).*\}", re.DOTALL)
_DEEPEST = 5
_LONGEST = 1_000_000
_MOST_NODES = 20_000
_DEEPEST_NODE = 500
_MOST_WORDS_READ = 2_000_000
_MOST_PIPE_SIGNS = 4000  # After an error in a pipeline, tree-sitter's memory grows with the square of its length.
_LONGEST_LITERAL = 131_072  # Linux passes no longer argument to a program.


@dataclass(frozen=True)
class Word:
    """One word of a command: a program's name, an argument or a redirect's target."""

    text: str
    """Without its quotes if `literal`, otherwise as written."""
    literal: bool
    """Whether its value is known, but for a leading `~` or `$CTX` and for wildcards."""


@dataclass(frozen=True)
class Simple:
    """One program with its arguments, or one assignment."""

    words: list[Word]
    assignments: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return " ".join([*self.assignments, *(word.text for word in self.words)])

    def quoted(self) -> str:
        """Return the command with quotes round each word that is empty or has a space, so that its words stay apart."""
        words = (
            shlex.quote(word.text) if word.literal and word.text.split() != [word.text] else word.text
            for word in self.words
        )
        return " ".join([*self.assignments, *words])

    def starts(self) -> list[int]:
        """Return the positions where a program's name may stand: first, or behind `sudo`, `uv run` and the like."""
        texts = [word.text for word in self.words]
        if not texts:
            return []
        if texts[:2] in (["command", "-v"], ["command", "-V"]):
            return [0]
        if PurePath(texts[0]).name in WRAPPERS:
            return list(range(len(texts)))
        for position, text in enumerate(texts):
            if text in _RUNS_NEXT_WORDS:
                return [0, *range(position + 1, len(texts))]
        return [0]

    def readings(self) -> Iterator[list[Word]]:
        """Yield each form that a deny rule should see: by base name, and past options such as `git -C x`."""
        more = []
        if any(word.text == "xargs" for word in self.words):
            more.append(Word("…", False))  # It stands for the arguments that xargs adds.
        for start in self.starts():
            program = Word(PurePath(self.words[start].text.strip('"')).name, True)
            rest = self.words[start + 1 :]
            yield [program, *rest, *more]
            for skipped, word in enumerate(rest, 1):
                follows_option = skipped > 1 and rest[skipped - 2].text.startswith("-")
                if not (word.text.startswith("-") or follows_option):
                    break
                yield [program, *rest[skipped:], *more]


@dataclass
class Script:
    """Everything that a command line may run, read and write, as far as its syntax shows."""

    commands: list[Simple] = field(default_factory=list)
    nested: list[Simple] = field(default_factory=list)
    """What the commands hand to `eval` or `bash -c`."""
    embedded: list[str] = field(default_factory=list)
    """Code that is held as text, and still to be parsed into `nested`."""
    loop_values: list[Word] = field(default_factory=list)
    """What its `for` loops go through."""
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    understood: bool = True
    """False if it has syntax whose effects we don't follow, so that no allow rule may cover it."""
    complete: bool = True
    """False if it may run a command that is not listed, so that a deny rule can't be checked."""


@dataclass
class _WorkDone:
    """Counts the work used so far on one command and on all the code that it holds as text."""

    characters: int = 0
    nodes: int = 0
    words: int = 0


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse_script(text: str) -> Script:
    """Parse a shell command. Raise if it is too large to judge quickly."""
    return _parse(text, 0, _WorkDone())


def _parse(text: str, depth: int, work: _WorkDone) -> Script:
    """Parse `text`, which is `depth` levels deep in `eval` or `bash -c`, and then the code that it holds."""
    work.characters += len(text)
    _refuse_if(work.characters > _LONGEST, f"is over {_LONGEST:,} characters")
    _refuse_if(text.count("|") > _MOST_PIPE_SIGNS, f"has over {_MOST_PIPE_SIGNS:,} | signs")
    root = _parser().parse(text.encode(errors="replace")).root_node
    work.nodes += root.descendant_count
    _refuse_if(work.nodes > _MOST_NODES, f"has over {_MOST_NODES:,} pieces of syntax")
    script = Script(complete=not (root.has_error or _MISREAD.search(text) or depth > _DEEPEST))
    stack = [(root, 0)]
    while stack:
        node, level = stack.pop()
        _refuse_if(level > _DEEPEST_NODE, f"is nested or chained more than {_DEEPEST_NODE} deep")
        stack += ((child, level + 1) for child in reversed(node.named_children))
        _visit(node, script)
    for command in script.commands:
        for reading in command.readings():
            work.words += len(reading)
            _refuse_if(work.words > _MOST_WORDS_READ, "has too many options or arguments to check")
        _add_embedded(command, script)
    for code in script.embedded if depth <= _DEEPEST else ():
        inner = _parse(code, depth + 1, work)
        script.nested += inner.commands + inner.nested
        script.reads += inner.reads
        script.writes += inner.writes
        script.complete &= inner.complete
    script.understood &= script.complete
    return script


def _refuse_if(past_a_limit: bool, fault: str) -> None:
    if past_a_limit:
        raise DynctxError(f"Not run: the command {fault}. Split it, or write it to a file and run that.")


def _visit(node: Node, script: Script) -> None:
    """Add to `script` what one syntax node runs, reads or writes, or note that we can't tell."""
    text = _text(node) if node.type not in ("program", "list", "pipeline") else ""
    match node.type:
        case "command":
            script.commands.append(_simple(node))
            script.complete &= all(map(_names_a_program, script.commands[-1].words[:1]))
        case "declaration_command" | "unset_command":
            script.commands.append(Simple([Word(_text(child), False) for child in node.children]))
        case "variable_assignment" if node.parent and node.parent.type not in ("command", "declaration_command"):
            if not text.partition("=")[0].islower():  # Capitals, as in PATH, change what later commands do.
                script.commands.append(Simple([], [text]))
        case "for_statement":
            script.understood &= _text(node.child_by_field_name("variable")).islower()
            script.loop_values += map(_word, node.children_by_field_name("value"))
        case "file_redirect":
            _add_redirect(node, script)
        case "heredoc_redirect":
            _add_heredoc(node, script)
        case "expansion":
            script.understood &= bool(re.fullmatch(r"\$\{\w+\}", text))
            script.complete &= "`" not in text
        case "command_substitution":
            script.complete &= not (text.startswith("`") and "\\" in text)
        case kind:
            script.understood &= kind in _STRUCTURE


def _simple(node: Node) -> Simple:
    """Return the words and assignments of a command node."""
    parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    # In `a | b > out arg`, tree-sitter hangs the redirect on the whole pipeline and takes `arg` for a file.
    outer = node
    while outer.parent and outer.parent.type in ("list", "pipeline") and not outer.next_named_sibling:
        outer = outer.parent
    if outer.parent and outer.parent.type == "redirected_statement":
        for redirect in outer.parent.children_by_field_name("redirect"):
            parts += redirect.children_by_field_name("destination")[1:]
    assignments = [_text(child) for child in node.children if child.type == "variable_assignment"]
    return Simple([_word(part) for part in parts], assignments)


def _add_heredoc(node: Node, script: Script) -> None:
    """Record the body of an unquoted here-document as code if it has substitutions, since tree-sitter misses some."""
    is_quoted = re.search(r"""['"\\]""", _child_text(node, "heredoc_start"))
    body = _child_text(node, "heredoc_body")
    if not is_quoted and re.search(r"`|\$[(\[]", body):
        script.understood = False
        # The body is parsed as a double-quoted string without its own quotes, which may change a substitution.
        if '"' in body and re.search(r'`[^`]*"[^`]*`|\$\([^)]*"', body):
            script.complete = False
        without_quotes = body.replace('"', "")
        script.embedded.append(f'true "{without_quotes}"')
    if node.children_by_field_name("argument"):
        script.understood = False


def _add_redirect(node: Node, script: Script) -> None:
    """Record the file that a redirect reads or writes, unless it is a descriptor or a standard device."""
    operator = next((child.type for child in node.children if not child.is_named), "")
    for target in map(_word, node.children_by_field_name("destination")[:1]):
        duplicates = operator in (">&", "<&") and target.text.isdigit()
        if not duplicates and target.text not in ("/dev/null", "/dev/stdout", "/dev/stderr"):
            files = script.reads if operator == "<" else script.writes
            files.append(target)


def _add_embedded(command: Simple, script: Script) -> None:
    """Record the code that a command hands to `eval`, `trap` or a shell's `-c`."""
    for start in command.starts():
        name = PurePath(command.words[start].text).name
        code = command.words[start + 1 :]
        operands = [word for word in code if not word.text.startswith("-")]
        if name == "trap":
            code = operands[:1]
        elif name in _SHELLS:
            flag = next((i for i, word in enumerate(code) if re.fullmatch(r"-[a-z]*c[a-z]*", word.text)), None)
            if flag is None:  # A script file is a program like any other; with none, the code comes by stdin.
                script.complete &= bool(operands) or any(word.text in ("--version", "--help") for word in code)
                continue
            code = [word for word in code[flag:] if not word.text.startswith("-")][:1]
        elif name != "eval":
            continue
        script.embedded.append(" ".join(word.text for word in code))
        script.complete &= all(word.literal for word in code)


def _word(node: Node) -> Word:
    """Return a node as a `Word`, which is literal only if we can tell what bash would make of it."""
    text = _text(node)
    rest = _CTX.sub(r"\1", text)
    expanding = _QUOTED.sub(_expanding_characters, rest)
    # Python's glob and expanduser don't read `[...]`, `~+` and `~user` as bash does.
    if re.search(r"[$`(\[]|^~[^/]", expanding) or _BRACES.match(expanding) or len(text) > _LONGEST_LITERAL:
        return Word(text, False)
    try:
        (value,) = shlex.split(text)
    except ValueError:  # It has an open quote, or is not one word.
        return Word(text, False)
    # A quoted '$CTX' or '~' is an ordinary name, which we would resolve to the wrong place.
    quoted_tilde = value.startswith("~") != text.startswith("~")
    quoted_ctx = rest == text and _CTX.match(value)
    return Word(value, not (quoted_tilde or quoted_ctx))


def _expanding_characters(quoted: re.Match[str]) -> str:
    """Return what bash still expands in a quoted piece: the unescaped `$` and backticks between double quotes."""
    if quoted[0].startswith('"'):
        return re.sub(r"\\.|[^$`]", "", quoted[0])
    return ""


def _names_a_program(word: Word) -> bool:
    """Return whether a word shows which program runs. Its folder may be computed, as in `$VENV/bin/pytest`."""
    if word.literal:
        return not re.search(r"[*?]", word.text)
    return bool(re.fullmatch(r'\[|.*/[\w.-]+"?', word.text))


def _child_text(node: Node, kind: str) -> str:
    return _text(next((child for child in node.children if child.type == kind), None))


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""
