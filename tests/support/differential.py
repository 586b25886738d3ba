"""Random trees, edits and searches, each answered by `Codebase.grep` and by ripgrep itself."""

import os
import random
import re
import shutil
import subprocess
from collections import Counter

from dynctx import Codebase, DynctxError
from dynctx.workspace.ripgrep import executable

WORDS = [
    *"needle Needle NEEDLE needles hay stack haystack kelvin task Task mask id zq io".split(),
    *"foo foobar bar_baz x 42 2024".split(),
    *"(p, a.b -> [i] *ptr {} $x #if \\n a-b __init__ 0xff".split(),
    *"привет ПРИВЕТ 日本 日本語 café CAFÉ straße σας ΣΑΣ ٤٢".split(),
]
WORDS += "2024-01-05 ٢٠٢٤-01-05 12:30:59 c0ffee00-12AB-4def 0123456789abcdefA Abcdefghijklmnopqrstuvwxyz".split()
SHAPED = [
    *r"\d{4}-\d\d-\d\d [0-9]+-[0-9]{2}-[0-9] \d-\d{1,2}-\d (\d\d:){2}\d (:[0-9]{2})+:?".split(),
    *r"[0-9a-f]{8}-[0-9a-fA-F]{4}-\d [0-9a-f]{16} [[:xdigit:]]{16,} ([a-f]|\d){16}".split(),
    *r"[a-z]{24,30} [A-Z][a-z]{23}\B [a-z]{12}.?[a-z]{12}".split(),
]
RARE = ["ta\u017fk", "\u212aelvin", "id\u00e9", "\u00a0id", "foo\rbar", "zq\u0301"]
PIECES = [
    *r". \w \W \d \D \s \S \b \B ^ $ \< \> .* \s+ \w+ \s* [a-z] [^a-z] [Nn] [aeiou] [^\s] [\w.]".split(),
    *r"[0-9_] [é] [^é] [а-я]".split(),  # noqa: RUF001
    *r"(?i) (?-i) \x65 \u00e9 \x{6b} \t \. \( \- \pL \p{Cyrillic} [[:alpha:]] [^[:digit:]] [a-] [\d-]".split(),
    *"[k-s] ] }".split(),
    " ",
]
ODD = r"( ) [ { * \ \n \r \x00 [\n] \1 (?=a) (?s) (?x) (?-u) \A \z [z-a] [a&&b] []] [^]]".split()
ODD += r"{2,1} \b{end} \q a** [\w-a]".split()
REPEATS = "* + ? {2} {1,2} {0,3} {2,} *? +? {1} {0}".split()
FOLDERS = ["", "", "src/", "src/deep/", "lib/", "lib/src/", ".hidden/", "build/", "src/build/", "odd name/", "é/"]
NAMES = ["a.py", "b.py", "c.txt", "d.h", "e.log", ".env", ".x.py", "f.png", "12:g", "new\nline", "-dash", "h.min.js"]
RULES = [
    "*.log",
    "build/",
    "/build",
    "!e.log",
    "src/deep",
    "*.py",
    "!a.py",
    "!.env",
    "!.hidden/",
    "lib/*",
    "**/src/*.h",
    "*",
]
RULES += ["!*/", "/src/b.py", "deep/", "é"]
GLOBS = ["*.py", "!*.py", "*.{h,txt}", "src/**", "!src", "*.log", "**/deep/*", "/a.py", "build", "!build/", "*", ".env"]
GLOBS += ["src/*.py", "?.py", "[ab].py", "!.hidden", "**/*.h", "lib/**/*.py", "!deep/**", "src/", "**"]


def ripgrep(root, pattern, path=None, glob=(), **options):
    """Its sorted matches, or "refused"."""
    flags = {"ignore_case": ["-i"], "fixed": ["-F"], "word": ["-w"], "hidden": ["--hidden", "--glob=!.git"]}
    command = [executable(), "--no-config", "-n", "-H", "--null", *(f"--glob={each}" for each in glob)]
    command += [flag for name, on in options.items() if on for flag in flags[name]]
    command += ["-e", pattern, f"./{path}" if path else "."]
    done = subprocess.run(command, cwd=root, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode == 2 and b"os error" not in done.stderr:
        return "refused"
    output = re.sub(rb'(?m)^\./(?:[^\0\n]*new\n)?[^\0\n]*\(found "\\0" byte around offset \d+\)\n', b"", done.stdout)
    rows = re.findall(rb"\./([^\0]*)\0(\d+):([^\n]*?)\r?\n", output)
    return sorted((os.fsdecode(name), int(line), text.decode(errors="backslashreplace")) for name, line, text in rows)


def ours(code, pattern, **options):
    try:
        return [tuple(match) for match in code.grep(pattern, **options)]
    except DynctxError:
        return "refused"


class World:
    def __init__(self, root, seed):
        self.root = root
        self.chance = random.Random(seed)
        self.counts = Counter()
        subprocess.run(["git", "init", "-q", root], check=True)
        for _ in range(40):
            self.write()

    def run(self, cases, **settings):
        """Returns the cases that differed."""
        differences = []
        with Codebase(self.root, grep_index="always", **settings) as code:
            code.index("grep")
            for number in range(cases):
                while self.chance.random() < 0.2:
                    self.change()
                if number % 150 == 149:
                    code.index("grep")
                pattern, options = self.search()
                expected = ripgrep(self.root, pattern, **options)
                self.counts["refused" if expected == "refused" else "found" if expected else "empty"] += 1
                got = ours(code, pattern, **options)
                if got != expected and self.depends_on_order(set(got) ^ set(expected)):
                    self.counts["ripgrep's answer depends on its order of files"] += 1
                elif got != expected:
                    differences.append((number, pattern, options, str(sorted(set(got) ^ set(expected), key=str))[:300]))
        return differences

    def depends_on_order(self, differing):
        """ripgrep stops at the buffer that holds a NUL, and a line of over 64 KB in an earlier file grows it."""

        def seen(file):
            data = file.read_bytes()
            return data.decode("utf-16", "replace").encode() if data[:2] in (b"\xff\xfe", b"\xfe\xff") else data

        files = {str(file.relative_to(self.root)): seen(file) for file in self.root.rglob("*") if file.is_file()}
        all_binary = differing and all(b"\0" in files.get(match[0], b"") for match in differing)
        return all_binary and any(len(line) >= 65536 for data in files.values() for line in data.split(b"\n"))

    def text(self):
        pick = self.chance
        words = [*pick.sample(WORDS, pick.randint(2, 12)), *pick.sample(RARE, pick.random() < 0.15)]
        lines = [
            pick.choice([" ", " ", "", "_", "\t"]).join(pick.choices(words, k=pick.randint(0, 5))) for _ in range(12)
        ]
        if pick.random() < 0.12:
            for _ in range(3):
                lines.insert(pick.randrange(len(lines)), "\n".join(["=" * 70] * pick.randint(100, 700)))
        return pick.choice(["\n", "\n", "\r\n"]).join(lines) + pick.choice(["\n", ""])

    def content(self):
        text = self.text()
        pick = self.chance
        data = text.encode(pick.choice(["utf-8"] * 8 + ["utf-8-sig", "utf-16", "latin-1", "utf-16-le"]), "replace")
        cut = pick.randint(0, len(data))
        return data[:cut] + b"\0" + data[cut:] if pick.random() < 0.1 else data

    def place(self):
        folder = self.root / self.chance.choice(FOLDERS)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def write(self):
        (self.place() / self.chance.choice(NAMES)).write_bytes(self.content())

    def change(self):
        pick = self.chance
        files = sorted(file for folder in FOLDERS for name in NAMES if (file := self.root / folder / name).is_file())
        file = pick.choice(files or [None])
        folder = self.root / pick.choice(FOLDERS[2:])
        match pick.choice(
            "write write write write append same remove rename move wipe rule rule unrule link repo".split()
        ):
            case "append" if file:
                file.write_bytes(file.read_bytes() + self.text().encode())
            case "same" if file:  # Neither the size nor the time of modification changes.
                status = file.stat()
                file.write_bytes(file.read_bytes()[::-1] if pick.random() < 0.2 else file.read_bytes().swapcase())
                os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
            case "remove" if file:
                file.unlink()
            case "rename" if file and not file.is_symlink():
                file.replace(self.place() / pick.choice(NAMES))
            case "move" if folder.is_dir():
                other = self.root / pick.choice(["src", "lib", "build", ".hidden"])
                folder.rename(self.root / "moving")
                shutil.rmtree(self.root / "moving/was", ignore_errors=True)
                if other.exists():
                    other.rename(self.root / "moving/was")
                (self.root / "moving").rename(other)
            case "wipe" if pick.random() < 0.3:
                shutil.rmtree(folder, ignore_errors=True)
            case "rule":
                self.rule_file().write_text("\n".join(pick.sample(RULES, pick.randint(1, 3))))
            case "unrule":
                for _ in range(12):
                    self.rule_file().unlink(missing_ok=True)
            case "link" if file and not os.path.lexists(name := self.place() / pick.choice(NAMES)):
                name.hardlink_to(file)
            case "repo":
                git = self.root / pick.choice(["src", "lib"]) / ".git"
                shutil.rmtree(git) if git.exists() else git.mkdir(parents=True)
            case _:
                self.write()

    def rule_file(self):
        if self.chance.random() < 0.15:
            return self.chance.choice([self.root / ".git/info/exclude", self.root.parent / ".ignore"])
        return self.place() / self.chance.choice([".gitignore", ".gitignore", ".ignore", ".rgignore"])

    def pattern(self, depth=0):
        pick = self.chance
        parts = []
        for _ in range(pick.choice([1, 1, 2, 2, 3, 4])):
            kind = pick.random()
            if kind < 0.55:
                word = pick.choice(WORDS + RARE[:3])
                word = word[pick.choice([0, 0, 0, 1]) : pick.choice([None, None, None, -1])]
                parts.append(re.sub(r"[\\.*(\[{$]", r"\\\g<0>", word))
            elif kind < 0.7 and depth < 2:
                opening = pick.choice(["(", "(?:", "(?i:", "(?-i:", "(?P<n>"])
                parts.append(f"{opening}{'|'.join(self.pattern(depth + 1) for _ in range(pick.randint(1, 3)))})")
            else:
                parts.append(pick.choice(ODD if pick.random() < 0.06 else PIECES))
            parts[-1] += pick.choice(REPEATS) if pick.random() < 0.15 else ""
        return "".join(parts) + (f"|{self.pattern(depth + 1)}" if pick.random() < 0.15 else "")

    def search(self):
        pick = self.chance
        shares = {"ignore_case": 0.3, "fixed": 0.08, "word": 0.15, "hidden": 0.4}
        options = {name: pick.random() < share for name, share in shares.items()}
        if pick.random() < 0.25:
            options["glob"] = pick.sample(GLOBS, pick.choice([1, 1, 2]))
        if pick.random() < 0.15 and (self.root / (path := pick.choice(FOLDERS[2:]))).is_dir():
            options["path"] = path.removesuffix("/")
        if pick.random() < 0.06:
            return "|".join(pick.sample(SHAPED, pick.choice([1, 1, 2]))), options
        plain = options["fixed"] or pick.random() < 0.2
        return pick.choice(WORDS) if plain else self.pattern(), options
