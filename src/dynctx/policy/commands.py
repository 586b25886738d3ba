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
_HANDOVERS = frozenset("run exec -exec -execdir -ok -okdir".split())  # As in `uv run` and `find -exec`.
_SHELLS = frozenset("bash dash sh zsh".split())
# Where tree-sitter and bash disagree on what a word is.
_MISREAD = re.compile(r"\S\\\n\S|[\r\v\f]")
_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.""", re.DOTALL)
_CTX = re.compile(r"""^("?)\$(?:CTX\b|\{CTX\})""")
_BRACES = re.compile(r"[^{]*+\{(?>.*?(?:,|\.\.)).*\}", re.DOTALL)
_DEEPEST = 5
_LONGEST, _MOST_NODES, _DEEPEST_NODE = 1_000_000, 20_000, 500
_MOST_WORDS_READ = 2_000_000
_MOST_BARS = 4000  # After an error in a pipeline, tree-sitter's memory grows with the square of its length.
_LONGEST_LITERAL = 131_072  # Linux passes no longer argument to a program.


@dataclass(frozen=True)
class Word:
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

    def starts(self) -> list[int]:
        """Where a program's name may stand: first, or behind `sudo`, `uv run` and the like."""
        texts = [word.text for word in self.words]
        if texts[:2] in (["command", "-v"], ["command", "-V"]):
            return [0]
        wrapped = (PurePath(text).name in WRAPPERS for text in texts[:1])
        first = 0 if any(wrapped) else next((i for i, text in enumerate(texts) if text in _HANDOVERS), len(texts))
        return [*range(len(texts[:1])), *range(first + 1, len(texts))]

    def readings(self) -> Iterator[list[Word]]:
        """Every way to read it that a deny rule should see: by base name, and past options such as `git -C x`."""
        more = [Word("…", False)] * any(word.text == "xargs" for word in self.words)
        for start in self.starts():
            program, rest = Word(PurePath(self.words[start].text.strip('"')).name, True), self.words[start + 1 :]
            yield [program, *rest, *more]
            for skipped, word in enumerate(rest, 1):
                if not (word.text.startswith("-") or (skipped > 1 and rest[skipped - 2].text.startswith("-"))):
                    break
                yield [program, *rest[skipped:], *more]


@dataclass
class Script:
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
class _Spent:
    """By a command and all the code that it holds as text."""

    characters: int = 0
    nodes: int = 0
    words: int = 0


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse_script(text: str) -> Script:
    """Refuses a command that is too large to judge quickly."""
    return _parse(text, 0, _Spent())


def _parse(text: str, depth: int, spent: _Spent) -> Script:
    spent.characters += len(text)
    _refuse_if(spent.characters > _LONGEST, f"is over {_LONGEST:,} characters")
    _refuse_if(text.count("|") > _MOST_BARS, f"has over {_MOST_BARS:,} | signs")
    root = _parser().parse(text.encode(errors="replace")).root_node
    spent.nodes += root.descendant_count
    _refuse_if(spent.nodes > _MOST_NODES, f"has over {_MOST_NODES:,} pieces of syntax")
    script = Script(complete=not (root.has_error or _MISREAD.search(text) or depth > _DEEPEST))
    stack = [(root, 0)]
    while stack:
        node, level = stack.pop()
        _refuse_if(level > _DEEPEST_NODE, f"is nested or chained more than {_DEEPEST_NODE} deep")
        stack += ((child, level + 1) for child in reversed(node.named_children))
        _visit(node, script)
    for command in script.commands:
        for reading in command.readings():
            spent.words += len(reading)
            _refuse_if(spent.words > _MOST_WORDS_READ, "has too many options or arguments to check")
        _add_embedded(command, script)
    for code in script.embedded if depth <= _DEEPEST else ():
        inner = _parse(code, depth + 1, spent)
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
            start, body = (_child_text(node, kind) for kind in ("heredoc_start", "heredoc_body"))
            if not re.search(r"""['"\\]""", start) and re.search(r"`|\$[(\[]", body):  # tree-sitter misses some.
                script.understood = False
                script.complete &= '"' not in body or not re.search(r'`[^`]*"[^`]*`|\$\([^)]*"', body)
                script.embedded.append(f"""true "{body.replace('"', "")}\"""")
            script.understood &= not node.children_by_field_name("argument")
        case "expansion":
            script.understood &= bool(re.fullmatch(r"\$\{\w+\}", text))
            script.complete &= "`" not in text
        case "command_substitution":
            script.complete &= not (text.startswith("`") and "\\" in text)
        case kind:
            script.understood &= kind in _STRUCTURE


def _simple(node: Node) -> Simple:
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


def _add_redirect(node: Node, script: Script) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    for target in map(_word, node.children_by_field_name("destination")[:1]):
        duplicates = operator in (">&", "<&") and target.text.isdigit()
        if not duplicates and target.text not in ("/dev/null", "/dev/stdout", "/dev/stderr"):
            (script.reads if operator == "<" else script.writes).append(target)


def _add_embedded(command: Simple, script: Script) -> None:
    for start in command.starts():
        name, code = PurePath(command.words[start].text).name, command.words[start + 1 :]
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
    text = _text(node)
    rest = _CTX.sub(r"\1", text)
    expanding = _QUOTED.sub(lambda quoted: re.sub(r"\\.|[^$`]", "", quoted[0]) * (quoted[0][0] == '"'), rest)
    # Python's glob and expanduser don't read `[...]`, `~+` and `~user` as bash does.
    if not (re.search(r"[$`(\[]|^~[^/]", expanding) or _BRACES.match(expanding) or len(text) > _LONGEST_LITERAL):
        try:
            if len(values := shlex.split(text)) == 1:
                # A quoted '$CTX' or '~' is an ordinary name, which we would resolve to the wrong place.
                mistaken = values[0].startswith("~") != text.startswith("~") or (rest == text and _CTX.match(values[0]))
                return Word(values[0], not mistaken)
        except ValueError:
            pass
    return Word(text, False)


def _names_a_program(word: Word) -> bool:
    """Its folder may be computed, as in "$VIRTUAL_ENV/bin/pytest"."""
    return not re.search(r"[*?]", word.text) if word.literal else bool(re.fullmatch(r'\[|.*/[\w.-]+"?', word.text))


def _child_text(node: Node, kind: str) -> str:
    return _text(next((child for child in node.children if child.type == kind), None))


def _text(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""
