"""The symbol graph, in each language. In a sample, `CALL` marks the lines that call the `save` marked `DEF`."""

import json
import re

import pytest
from loopback import call
from support import cli, write

from dynctx import Codebase
from dynctx.codebase.symbols import links, outline
from dynctx.codebase.symbols.languages import language_of
from dynctx.codebase.symbols.uses import Parsed

SAMPLES = {
    "python": {
        "app/__init__.py": "from .store import save as keep\n",
        "app/store.py": "def save(x):  # DEF\n    return x\n",
        "app/other.py": "def save():\n    pass\nsave()\n",
        "main.py": (
            "import app.store\nfrom app import keep, store as s\nfrom numpy import save\n"
            "def a():\n    keep(1)  # CALL\n    s.save(1)  # CALL\n    app.store.save(1)  # CALL\n    save('save()')\n"
            "def b(keep):\n    keep(1)\n"
        ),
    },
    "python methods": {
        "store.py": "class Store:\n    def save(self):  # DEF\n        pass\nclass Other:\n    def save(self):\n        pass\n",
        "main.py": (
            "from store import *\nclass Sub(Store):\n    def __init__(self):\n        self.other = Other()\n"
            "    def go(self, given: 'Store | None'):\n        self.save()  # CALL\n        super().save()  # CALL\n"
            "        given.save()  # CALL\n        self.other.save()\n        made().save()  # CALL\n"
            "def made() -> Sub:\n    own = Sub()\n    own.save()  # CALL\n"
        ),
    },
    "javascript": {
        "lib/store.js": "export default function save() {} // DEF\n",
        "lib/other.js": "function save() {}\nsave()\nmodule.exports = {save}\n",
        "a.js": "import keep from './lib/store.js'\nconst other = require('./lib/other')\nkeep() // CALL\nother.save()\n",
    },
    "typescript": {
        "src/store.ts": "export class Store {\n  save(): void {} // DEF\n}\nexport class Other { save() {} }\n",
        "src/index.ts": "export * from './store'\n",
        "a.tsx": (
            "import { Store as S, type Other } from './src'\nconst go = (a: S, b: Other) => {\n  a?.save() // CALL\n"
            "  b.save()\n  new S().save() // CALL\n}\n"
        ),
    },
    "go": {
        "store/s.go": "package store\ntype Store struct{}\nfunc (s *Store) save() {} // DEF\nfunc New() *Store { return nil }\n",
        "store/t.go": "package store\ntype T struct{}\nfunc (t T) save() {}\nfunc f(s *Store, t T) {\n s.save() // CALL\n t.save()\n}\n",
        "main.go": 'package main\nimport "example.com/app/store"\nfunc main() {\n x := store.New()\n x.save() // CALL\n}\n',
    },
    "rust": {
        "src/store.rs": "pub struct Store;\nimpl Store {\n pub fn new() -> Self { Store }\n pub fn save(&self) {} // DEF\n}\n",
        "src/main.rs": (
            "use crate::store::{self, Store};\nfn save() {}\nfn go(a: &Store) {\n a.save(); // CALL\n save();\n"
            " let b = store::Store::new();\n b.save(); // CALL\n}\n"
        ),
    },
    "java": {
        "src/a/Store.java": "package a;\npublic class Store {\n void save() {} // DEF\n void f() {\n save(); // CALL\n }\n}\n",
        "src/b/Store.java": "package b;\npublic class Store { void save() {} void f() { save(); } }\n",
        "src/c/Main.java": "package c;\nimport a.Store;\nclass Main {\n Store s;\n void f() {\n s.save(); // CALL\n }\n}\n",
    },
    "c": {
        "store.c": "static int *save(int x) { return 0; } // DEF\nvoid f(void) {\n save(1); // CALL\n}\n",
        "other.c": "static void save(void) {}\nvoid g(void) { save(); }\n",
    },
    "c++": {
        "store.hpp": "class Store { public: void save(); };\nstruct Other { void save() {} };\n",
        "store.cpp": '#include "store.hpp"\nvoid Store::save() {} // DEF\n',
        "main.cpp": '#include "store.hpp"\nvoid f(Store *s, Other o) {\n s->save(); // CALL\n o.save();\n}\n',
    },
    "c#": {
        "Store.cs": "namespace A {\nclass Store {\n public void save() {} // DEF\n}\nclass Other { void save() {} }\n}\n",
        "Main.cs": "class Main : Store {\n void F(Other o) {\n var s = new Store();\n s.save(); // CALL\n o.save();\n save(); // CALL\n }\n}\n",
    },
    "ruby": {
        "store.rb": "class Store\n  def save # DEF\n  end\n  def go\n    save # CALL\n  end\nend\nclass Other\n  def save; end\nend\n",
        "main.rb": "require_relative 'store'\ndef f\n  s = Store.new\n  s.save # CALL\n  Other.new.save\nend\n",
    },
    "php": {
        "src/Store.php": "<?php\nnamespace App;\nclass Store {\n function save() {} // DEF\n}\nclass Other { function save() {} }\n",
        "main.php": "<?php\nuse App\\Store;\nfunction f(Other $o) {\n $s = new Store();\n $s->save(); // CALL\n $o->save();\n}\n",
    },
    "tsconfig paths": {
        "tsconfig.base.json": '{ // Shared.\n"compilerOptions": {"baseUrl": ".", "paths": {"@shared": ["libs/x/main.ts"], "$u/*": ["libs/x/*"],}}}',
        "app/tsconfig.json": '{"extends": "../tsconfig.base"}',
        "libs/x/main.ts": "export function save() {} // DEF\n",
        "app/main.ts": "export function save() {}\n",
        "app/a.ts": "import { save } from '@shared'\nimport * as all from '$u/main'\nsave() // CALL\nall.save() // CALL\n",
    },
    "workspace packages": {
        "packages/db/package.json": '{"name": "@acme/data", "exports": {".": {"import": "./dist/entry.js"}, "./*": "./src/*.ts"}}',
        "packages/db/src/entry.ts": "import { save } from './other'\nexport * from './store'\nsave()\n",
        "packages/db/src/other.ts": "export function save() {}\n",
        "packages/db/src/store.ts": "export function save() {} // DEF\n",
        "app/a.ts": "import { save } from '@acme/data'\nimport { save as keep } from '@acme/data/store'\nsave() // CALL\nkeep() // CALL\n",
    },
    "a default export that is passed on": {
        "ui/store.tsx": "export default function save() {} // DEF\n",
        "ui/inner.ts": "export { default } from './store'\n",
        "ui/index.ts": "export { default as Btn } from './inner'\n",
        "a.tsx": "import { Btn } from './ui'\nconst page = () => <Btn /> // CALL\nconst other = <save />\n",
    },
    "dynamic imports": {
        "store.ts": "export function save() {} // DEF\n",
        "a.ts": (
            "async function a() {\n const { save: keep } = await import('./store')\n keep() // CALL\n}\n"
            "async function b() {\n const all = await import('./store');\n await all.save<string>(); // CALL\n"
            " (await import('./store')).save() // CALL\n}\nimport('./store').then((m) => m.save()) // CALL\n"
            "require('./store').save() // CALL\n"
        ),
    },
    "importlib": {
        "app/store.py": "def save():  # DEF\n    pass\n",
        "a.py": "import importlib\ndef f():\n    importlib.import_module('app.store').save()  # CALL\n",
    },
    "python's containers": {
        "a.py": (
            "class Store:\n    def save(self):  # DEF\n        pass\nclass Other:\n    def save(self):\n        pass\n"
            "    @property\n    def store(self):\n        return Store()\n"
            "def f(all: dict[str, list[Store]], pair: tuple[Other, Store], some):\n    for _, own in all.items():\n"
            "        own[0].save()  # CALL\n    a, b = pair\n    a.save()\n    b.save()  # CALL\n    a.store.save()  # CALL\n"
            "    if isinstance(some, Store):\n        some.save()  # CALL\nwith Store() as top:\n    top.save()  # CALL\n"
        )
    },
    "go modules": {
        "go.mod": "module example.com/app/v2\n",
        "go-store/s.go": "package store\ntype S struct{}\nfunc (s S) save() {} // DEF\nfunc All() ([]*S, error) { return nil, nil }\n",
        "other/go-store/s.go": "package store\ntype S struct{}\nfunc (s S) save() {}\n",
        "main.go": (
            'package main\nimport "example.com/app/v2/go-store"\ntype Outer struct{ *store.S }\nfunc main(x any) {\n'
            " all, _ := store.All()\n for _, each := range all {\n  each.save() // CALL\n }\n Outer{}.save() // CALL\n"
            " x.(store.S).save() // CALL\n}\n"
        ),
    },
    "php namespaces": {
        "lib/a.php": "<?php\nnamespace App\\Util;\nfunction save() {} // DEF\n",
        "lib/b.php": "<?php\nnamespace App\\Other;\nfunction save() {}\nsave();\n\\App\\Util\\save(); // CALL\n",
        "main.php": "<?php\nnamespace App;\nuse function App\\Util\\save as keep;\nkeep(); // CALL\nUtil\\save(); // CALL\nOther\\save();\n",
    },
    "shell": {"lib.sh": "save() { :; } # DEF\n", "main.sh": ". lib.sh\nsave now # CALL\necho save\n"},
}


def marked(files, mark):
    lines = ((path, *row) for path, text in files.items() for row in enumerate(text.split("\n"), 1))
    return sorted((path, number) for path, number, line in lines if line.endswith(mark))


@pytest.mark.parametrize("language", SAMPLES)
def test_callers_are_resolved_and_not_guessed(project, language):
    files = SAMPLES[language]
    for path, text in files.items():
        write(project / path, "\ufeff" + text.replace("\n", "\r\n"))
    [(home, line)] = marked(files, "DEF")
    with Codebase(project) as code:
        assert (home, line) in [(each.path, each.line) for each in code.symbols("def", "save")]
        calls = [each for each in code.symbols("callers", "save") if each.of.startswith(f"{home}:{line} ")]
    assert sorted((each.path, each.line, each.guess) for each in calls) == [
        (*each, False) for each in marked(files, "CALL")
    ]


AB = "class A:\n    def go(self): pass\nclass B:\n    def go(self): pass\n"


@pytest.mark.parametrize(
    ("files", "question", "expected"),
    [
        (
            {
                "m.py": "def f(): pass",
                "n.py": "def f(): pass",
                "a.py": "def g():\n from m import f\ndef h():\n from n import f\n f()",
            },
            "callers n.py:f",
            "h",
        ),
        ({"a.js": "class A {\n #go() {}\n run() { this.#go() }\n}"}, "callers A.#go", "run"),
        ({"a.rb": "class A\n attr_reader :x, :y\n def run\n  y + 1\n end\nend"}, "callers A#y", "run"),
        ({"a.py": AB + "def f(c):\n if c:\n  x = A()\n else:\n  x = B()\n x.go()"}, "callers A.go", "f?"),
        (
            {"a.py": AB + "def f():\n x = A()\n x = B()\n x.go()\ndef g(x: B | A):\n x.go()\ndef h(x):\n x[0].go()"},
            "callers A.go",
            "g? h?",
        ),
        (
            {
                "a.py": "class A:\n def run(self): self.step()\n def step(self): pass\nclass B(A):\n def step(self): pass\ndef t(): B().run()"
            },
            "blast B.step",
            "run? t?",
        ),
        (
            {
                "a.go": "package a\ntype S interface{ Get() }\ntype M struct{}\nfunc (m M) Get() {}\nfunc U(s S) { s.Get() }"
            },
            "callers M.Get",
            "U?",
        ),
        ({"a.go": "package a\nfunc Map[T any](x T) {}\nfunc U() { y := Map[int](1) }"}, "callers Map", "U"),
        (
            {"a.rb": "class A\n def initialize; end\nend\ndef f\n A.count\nend\ndef g\n A.new\nend"},
            "callers initialize",
            "g",
        ),
        ({"a.cpp": "class W {\n void draw();\n};\nvoid W::draw() {}\nvoid f() { W w(1); }"}, "blast draw", ""),
        ({"a.ts": "function fn() {}\nexport const alias = fn"}, "callers fn", "alias"),
        (
            {"a.py": "def on_save(): pass\ndef f(x): getattr(x, 'on_save')()", "b.html": "{{ on_save() }}"},
            "callers on_save",
            "<module>? f?",
        ),
        ({"a.py": "class C:\n def default(self): pass\ndef f(): C().default()"}, "callers default", "f"),
        (
            {"a.go": "package a\ntype Run struct{}\nfunc (r Run) Run() {}\nfunc f() { Run{}.Run() }"},
            "callers Run.Run",
            "f",
        ),
        ({"a.py": "def f(): pass", "b.py": "def f(): pass\nf()"}, "callers a.py:f", ""),
        (
            {"a.py": AB, "b.py": "from a import A as Base\nclass C(Base): pass\nclass D(C):\n def go(self): pass"},
            "subclasses A",
            "C D",
        ),
        ({"a.py": AB + "class C(A): pass\nclass D(C):\n def go(self): pass"}, "implementations A.go", "go"),
        (
            {"a.ts": "interface I { f(): void }\nclass A implements I { f() {} }\nclass B { f() {} }\nclass C {}"},
            "implementations I",
            "A B?",
        ),
        (
            {
                "a.go": "package a\ntype I interface{ A(); B() }\ntype X int\ntype Y int\nfunc (X) A() {}\nfunc (X) B() {}\nfunc (Y) A() {}"
            },
            "implementations I",
            "X?",
        ),
        ({"a.rs": "trait T { fn f(&self); }\nstruct S;\nimpl T for S { fn f(&self) {} }"}, "implementations T", "S"),
        (
            {"a.py": "@overload\ndef f(a): ...\n@overload\ndef f(): ...\ndef f(*a): pass\ndef g(): f()"},
            "callers f",
            "g",
        ),
        ({"A.java": "class A {\n void f() {}\n void f(int x) {}\n void g() { f(); } }"}, "callers f", "g g?"),
        (
            {"A.java": "class A { void f(int x) {} }\nclass B extends A {\n void f() {}\n void g() { f(1); } }"},
            "callers A.f",
            "g",
        ),
        (
            {"U.java": "class U {\n U() {}\n U(int x) {}\n void a() { new U(); }\n void b() { new U(1); } }"},
            "callers U.U",
            "a b",
        ),
        (
            {"s.js": "module.exports = function named() {}", "t.js": "const z = require('./s')\nfunction f() { z() }"},
            "callers named",
            "f",
        ),
        (
            {
                "s.js": "function inner() {}\nmodule.exports = { outer: inner }",
                "t.js": "function f() { require('./s').outer() }",
            },
            "callers inner",
            "f",
        ),
        (
            {
                "B.jsx": "function Button() {}\nexport default memo(Button)",
                "t.jsx": "import X from './B'\nconst f = () => <X />",
            },
            "callers Button",
            "f",
        ),
        (
            {"v/About.tsx": "export default function Page() {}", "a.tsx": "const A = lazy(() => import('./v/About'))"},
            "callers Page",
            "A?",
        ),
        (
            {"d.js": "export default function format() {}", "a.vue": "import fd from './d'"},
            "callers format",
            "<module>?",
        ),
        (
            {
                "a.py": "class K:\n def __init__(s): pass\nclass L(K): pass\nclass M(K):\n def __init__(s): pass\ndef f(): L()\ndef g(): M()"
            },
            "callers K.__init__",
            "f",
        ),
        ({"a.py": "class K:\n def __call__(s): pass\ndef f(k: K): k()"}, "callers K.__call__", "f?"),
        ({"a.rb": "class A\n def name=(v); end\nend\ndef f(a)\n a.name = 1\nend"}, "callers name=", "f?"),
        ({"a.cs": "class AuditAttribute {}\n[Audit]\nclass B {}"}, "callers AuditAttribute", "B?"),
        (
            {
                "a.py": AB
                + "class C:\n def a(self): self.v = A()\n def b(self): self.v = B()\n def c(self): self.v.go()"
            },
            "callers B.go",
            "c?",
        ),
        (
            {"a.js": "class S {\n go() {}\n set(x) { this.s = { ...this.s, x } }\n run() { this.s.go() }\n}"},
            "callers go",
            "run?",
        ),
        ({"a.py": "def f(): pass\ndef g(): f()\ndef t(): patch('a.f')"}, "refs f", "g t?"),
        ({"a.py": "def f(): pass", "b.py": "from a import (\n f,\n)\ndef g(): f()"}, "blast f", "g"),
        ({"a.py": AB + "class C(A):\n def go(self): pass\ndef f(a: A): a.go()"}, "blast A.go", "go f"),
        ({"a.cpp": "namespace util { void fr() {} }\nvoid g() { util::fr(); }"}, "def util::fr", "fr"),
        ({"a.js": "const api = {\n save() {},\n}\nR.prototype.send = function () {}"}, "def api.save", "save"),
        ({"a.js": "R.prototype.send = function () {}"}, "def R.prototype.send", "send"),
    ],
)
def test_what_is_certain_and_what_is_a_guess(project, files, question, expected):
    for path, text in files.items():
        write(project / path, text + "\n")
    with Codebase(project) as code:
        assert (
            " ".join(f"{each.name}?" if each.guess else each.name for each in code.symbols(*question.split()))
            == expected
        )


def test_a_flood_of_guesses_is_counted_and_the_likely_ones_are_kept(project):
    write(project / "core.py", "class Context:\n    def invoke(self): pass\ndef a(): Context().invoke()\n")
    write(project / "a.py", "def t(runner):\n" + "    runner.invoke()\n" * 50 + "def u(ctx):\n    ctx.invoke()\n")
    with Codebase(project) as code:
        assert [(each.name, each.guess) for each in code.symbols("callers", "invoke")] == [("a", False), ("u", True)]
        assert len(code.symbols("refs", "invoke")) == 52
    assert (
        "50 more calls of some invoke could not be resolved (runner.invoke 50)"
        in cli("symbols", "callers", "invoke").stderr
    )


@pytest.mark.parametrize("kind", ["callers", "subclasses", "blast"])
def test_a_question_that_runs_out_of_time_says_so(project, monkeypatch, kind):
    write(project / "a.py", "class A: pass\nclass B(A): pass\nA()\n")
    monkeypatch.setattr(links, "SECONDS", -1)
    assert "Stopped after" in cli("symbols", kind, "A").stderr


def test_a_changed_tsconfig_is_followed(project):
    write(project / "one.ts", "export function f() {}")
    write(project / "two.ts", "export function f() {}")
    write(project / "a.ts", "import { f } from 'lib'\nf()")
    with Codebase(project) as code:
        for target in ("one.ts", "two.ts"):
            write(project / "tsconfig.json", json.dumps({"compilerOptions": {"paths": {"lib": [target]}}}))
            assert [each.of for each in code.symbols("callers", "f") if not each.guess] == [f"{target}:1 f"]
        for broken in ("{", "[]", '{"compilerOptions": {"paths": 3, "baseUrl": []}, "extends": "./tsconfig"}'):
            write(project / "tsconfig.json", broken)
            assert 2 in [each.line for each in code.symbols("callers", "one.ts:f")]


def test_expressions_are_still_read_once_the_time_for_parsing_has_passed(project, monkeypatch):
    parsed = Parsed(language_of("a.py"), b"store.save()")
    monkeypatch.setattr(outline.time, "thread_time", lambda: 1e9)
    assert str(parsed.uses_of("save")[0].receiver) == "store"


@pytest.fixture
def shop(project):
    write(project / "shop/tax.py", "RATE = 2\ndef tax(x):\n    return x * RATE\n")
    write(
        project / "shop/cart.py",
        "from shop.tax import tax\nclass Cart:\n    def total(self):\n        return tax(len(self))\n",
    )
    write(project / "shop/report.py", "def show_all(thing):\n    return thing.total()\n")
    write(project / "tests/test_cart.py", "from shop.cart import Cart\ndef test_total():\n    assert Cart().total()\n")
    return project


async def test_what_the_model_reads(agent, shop, snapshot):
    questions = [("def", "total"), ("refs", "RATE"), ("callers", "Cart.total"), ("callees", "total"), ("blast", "RATE")]
    questions += [
        ("outline", "shop/cart.py"),
        ("conventions", None),
        ("def", "totall"),
        ("callers", "show_all"),
        ("subclasses", "Cart"),
    ]
    results = await agent.results(*(call("symbols", kind=kind, name=name) for kind, name in questions))
    assert "\n\n".join(results) == snapshot


async def test_the_many_uses_in_a_test_file_are_numbered_and_not_quoted(agent, project):
    write(project / "a.py", "def f(): pass\n" + "f()\n" * 8)
    write(project / "test_a.py", "from a import f\n" + "f()\n" * 8)
    [result] = await agent.results(call("symbols", kind="callers", name="f"))
    assert result.count(": f()") == 8 + 3
    assert result.endswith("  4 in <module>: f()\n  also on lines 5, 6, 7, 8, 9")
    assert cli("symbols", "callers", "f").stdout.count(": f()") == 16


def test_mentions_that_definitions_share_are_listed_once(project):
    write(project / "a.py", "def save(): pass\n")
    write(project / "b.py", "def save(): pass\n")
    write(project / "jobs.yaml", "run: save\n")
    shown = cli("symbols", "callers", "save").stdout
    assert shown.count("run: save") == 1
    assert "Calls of b.py:1 save\nOther lines with the name: the same as above." in shown


@pytest.mark.parametrize("suffix", ["js", "ts"])
def test_a_class_expression_is_a_subclass(project, suffix):
    write(project / f"base.{suffix}", "export class Base {}")
    lines = [
        "import { Base } from './base'",
        "const Top = class extends Base { save() {} }",
        "function f() { const Inner = class extends Top {} }",
        "function g() { return class extends Base {} }",
        "const h = () => class extends Base {}",
        "export default class extends Base {}",
        "new Top().save()",
    ]
    write(project / f"a.{suffix}", "\n".join(lines))
    with Codebase(project) as code:
        found = [(each.line, each.name, each.guess) for each in code.symbols("subclasses", "Base")]
        assert found == [(2, "Top", False), (3, "Inner", False), *((line, "<anonymous>", False) for line in (4, 5, 6))]
        assert [(each.line, each.guess) for each in code.symbols("callers", "Top.save")] == [(7, False)]


BELOW = {
    "a.java": """interface Base { void run(); }
        enum Kind implements Base {  // BELOW
            ONE {  // BELOW
                public void run() {}  // RUN
            }
        }
        record Pair() implements Base { public void run() {} }  // BELOW RUN
        class User {
            Base base = new Base() { public void run() {} };  // BELOW RUN
        }""",
    "a.js": """class Base { run() {} }
        module.exports = class extends Base { run() {} }  // BELOW RUN
        exports.B = class extends Base {}  // BELOW
        use({ C: class extends Base { stop() {} } })  // BELOW""",
    "a.cpp": """struct Base { virtual void run() {} };
        struct Part : public Base { void run() override {} };  // BELOW RUN""",
    "a.php": """<?php interface Base { function run(); }
        enum Kind implements Base { function run() {} }  // BELOW RUN
        $one = new class implements Base { function run() {} };  // BELOW RUN""",
    "a.rb": """module Base; def run; end; end
        class Part  # BELOW
          include Base
          def run; end  # RUN
        end
        module Wider  # BELOW
          prepend Other, Base
        end""",
}


@pytest.mark.parametrize("file", BELOW)
def test_each_way_to_derive_a_type_is_found_once(project, file):
    write(project / file, BELOW[file])
    with Codebase(project) as code:
        for name, mark in (("Base", "BELOW"), ("Base.run", "RUN")):
            expected = [(line, False) for line, text in enumerate(BELOW[file].split("\n"), 1) if mark in text]
            assert [(each.line, each.guess) for each in code.symbols("subclasses", name)] == expected


def test_subclasses_of_an_outside_type_and_by_means_that_are_not_parsed(project):
    write(project / "a.py", "class Failure(ValueError): pass\nclass Worse(Failure): pass\n")
    write(project / "models.py", "Model = declarative_base()\nclass User(Model): pass\n")
    write(project / "b.js", "function Base() {}\nutil.inherits(Part, Base)\nobject.add(Base)\n")
    with Codebase(project) as code:
        found = code.symbols("subclasses", "ValueError")
        assert [(each.name, each.depth) for each in found] == [("Failure", 1), ("Worse", 2)]
        assert [each.name for each in code.symbols("subclasses", "Model")] == ["User"]
        assert [(each.line, each.kind) for each in code.symbols("subclasses", "Base")] == [(2, "mention")]
    assert cli("symbols", "subclasses", "ValueError").stderr.startswith("ValueError is no class of the project")
    assert "through another outside type" in cli("symbols", "subclasses", "Exception").stderr
    assert "outside" not in cli("symbols", "subclasses", "a.py:Failure").stderr
    assert "2 in <module>: util.inherits(Part, Base)" in cli("symbols", "subclasses", "Base").stdout


def test_an_interface_that_lambdas_may_implement_says_so(project):
    write(project / "A.java", "interface One {\nvoid run();\n}\ninterface Two {\nvoid go();\nvoid stop();\n}")
    for name, says_so in (("One", True), ("One.run", True), ("Two", False)):
        assert ("Lambdas may implement" in cli("symbols", "implementations", name).stderr) == says_so


def test_an_anonymous_java_class_calls_the_methods_around_it(project):
    lines = ["class A {", "void save() {}", "Runnable r = new Runnable() {", "public void run() { save(); }", "};}"]
    write(project / "A.java", "\n".join(lines))
    with Codebase(project) as code:
        found = [(each.line, each.symbol, each.guess) for each in code.symbols("callers", "A.save")]
        assert found == [(4, "<anonymous>.run", False)]


def test_call_and_apply_are_calls_and_a_stub_hides_no_function(project):
    write(
        project / "lib/reply.js", "function send() {}\nsend.call(this)\nsend.apply(this, [])\nsend.bind(this)\nsend()\n"
    )
    write(project / "test/a.test.js", "reply.send = () => {}\nrequire('../lib/reply').stop = () => {}\n")
    with Codebase(project) as code:
        found = [(each.of, each.line) for each in code.symbols("callers", "reply.send")]
        assert found == [("lib/reply.js:1 send", line) for line in (2, 3, 5)]
        assert [each.symbol for each in code.symbols("outline", "test/a.test.js")] == ["reply.send", "stop"]
        assert [each.path for each in code.symbols("def", "a.test.js:reply.send")] == ["test/a.test.js"]


def test_the_command_follows_edits(shop):
    def asked(*words):
        return [
            (each["path"], each["line"], each["name"]) for each in json.loads(cli("symbols", *words, "--json").stdout)
        ]

    assert asked("callers", "shop/tax.py:tax") == [("shop/cart.py", 4, "total")]
    assert asked("callees", "Cart.total") == [("shop/tax.py", 2, "tax")]
    (shop / "shop/cart.py").rename(shop / "shop/basket.py")
    assert asked("callers", "tax") == [("shop/basket.py", 4, "total")]
    assert "Give one of def" in cli("symbols", "who", "tax").output


def test_what_could_not_be_parsed_is_said(shop, monkeypatch):
    write(shop / "a.kt", "fun render() = tax(1)\n")
    write(shop / "broken.py", "def f(:\n  tax(\n")
    write(shop / "bundle.js", "tax();" * 5000)
    write(shop / ".github/s.py", "tax(1)\n")
    notes = cli("symbols", "callers", "tax").stderr
    assert re.findall(r"(\S+) holds the name but (\w+ \w+)", notes) == [
        (".github/s.py", "is not"),
        ("a.kt", "is in"),
        ("broken.py", "has syntax"),
        ("bundle.js", "is minified"),
    ]
    assert "no grammar (.kt)" in cli("symbols", "callers", "render").stderr
    monkeypatch.setattr(outline, "PARSE_SECONDS", 0)
    write(shop / "slow.py", "tax(1)\n")
    assert "slow.py holds the name but took too long to parse" in cli("symbols", "callers", "tax").stderr


async def test_a_large_file_is_read_as_its_outline_and_a_first_page(agent, project):
    write(project / "big.py", "".join(f"def f{number}(a):\n" + "    a += 1\n" * 99 for number in range(40)))
    outlined, ranged = await agent.results(call("read", path="big.py"), call("read", path="big.py", offset=1))
    assert "[Lines 1-100 of 4000. More: offset=101.]" in outlined
    assert outlined.endswith("3901-4000 def f39(a):")
    assert ranged == await agent.result(call("read", path="big.py"), without=["symbols"])
