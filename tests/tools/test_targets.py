"""`read` by name, by range and by field."""

import json

import pytest
from loopback import call, say
from support import write

CART = '''\
from typing import overload


class Cart:
    """A basket."""

    @overload
    def total(self, tax: None) -> int: ...
    @overload
    def total(self, tax: float) -> float: ...
    def total(self, tax):
        """Add up the prices."""
        return sum(self.prices) * (1 + tax)


def checkout(cart):
    return cart.total(0.2)
'''
TOTAL = '''\
== shop/cart.py:11-13 Cart.total
    def total(self, tax):
        """Add up the prices."""
        return sum(self.prices) * (1 + tax)'''
CHECKOUT = "== shop/cart.py:16-17 checkout\ndef checkout(cart):\n    return cart.total(0.2)"


def read(*targets):
    return call("read", targets=list(targets))


@pytest.fixture
def cart(project):
    return write(project / "shop/cart.py", CART)


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_each_way_to_name_a_definition_gives_its_body_without_overloads(agent, project, start, ending):
    write(project / "shop/cart.py", start + CART.replace("\n", ending).encode())
    names = ("total", "Cart.total", "shop/cart.py:total", "cart.py:Cart.total", "shop/cart.py::Cart::total")
    results = await agent.results(*map(read, names), call("symbols", kind="def", name="total"), without="fold")
    assert results == [TOTAL] * 6


@pytest.mark.parametrize(
    ("name", "text", "target"),
    [
        ("a.js", "// Top.\n\nfunction wanted(a) {\n  return a;\n}\n", "wanted"),
        ("a.ts", "let x;\nclass A {\n  wanted(a: number) {\n    return a;\n  }\n}\n", "A.wanted"),
        ("a.tsx", "let x;\n\nconst Wanted = () => {\n  return <a/>;\n};\n", "Wanted"),
        ("a.go", "package a\n\nfunc (s *S) Wanted() int {\n\treturn 1\n}\n", "S.Wanted"),
        ("a.rs", "struct S;\nimpl S {\n  fn wanted() -> u8 {\n    return 1;\n  }\n}\n", "S::wanted"),
        ("A.java", "package a;\nclass A {\n  int wanted() {\n    return 1;\n  }\n}\n", "A.wanted"),
        ("a.c", "int x;\n\nint wanted(void) {\n  return 1;\n}\n", "wanted"),
        ("a.cpp", "int x;\n\nint S::wanted() {\n  return 1;\n}\n", "S::wanted"),
        ("A.cs", "using B;\nclass A {\n  int Wanted() {\n    return 1;\n  }\n}\n", "A.Wanted"),
        ("a.rb", "x = 1\nclass A\n  def wanted\n    return 1\n  end\nend\n", "A#wanted"),
        ("a.php", "<?php\nclass A {\n  function wanted() {\n    return 1;\n  }\n}\n", "A::wanted"),
        ("a.sh", "x=1\n\nwanted() {\n  return 1\n}\n", "wanted"),
    ],
)
async def test_every_language_with_a_grammar(agent, project, name, text, target):
    write(project / name, text)
    heading, *lines = (await agent.result(read(target), static=True)).splitlines()
    assert heading.startswith(f"== {name}:3-5 ")
    assert lines == text.splitlines()[2:5]


async def test_a_type_and_a_value_of_one_name_come_together(agent, project):
    write(project / "a.ts", "export interface Box {}\n\nexport const Box = make(() => {\n  return 1;\n});\n")
    headings = [row for row in (await agent.result(read("Box"))).splitlines() if row.startswith("==")]
    assert headings == ["== a.ts:1-1 Box", "== a.ts:3-5 Box"]


async def test_ranges_tails_and_a_bad_target_in_one_call(agent, cart):
    result = await agent.result(read("shop/cart.py:1-1", "chekout", "shop/cart.py:-1", "gone.py"))
    assert result.splitlines() == [
        "== shop/cart.py:1-1",
        "from typing import overload",
        "== chekout: No such definition. Similar: shop/cart.py:16-17 checkout",
        "== shop/cart.py:17-17 (to the end)",
        "    return cart.total(0.2)",
        "== gone.py: gone.py does not exist.",
    ]
    assert agent.of_type("tool_result")[-1].outcome == "success"


async def test_only_a_long_docstring_is_folded_and_a_range_shows_it(agent, project):
    write(project / "a.py", 'def long():\n    """Start.\n' + "    More.\n" * 20 + '    """\n    return 1\n')
    by_name, by_range = await agent.results(read("long"), read("a.py:1-24"))
    assert by_name.splitlines()[-3:] == ["[5-22: docs]", '    """', "    return 1"]
    assert by_range.count("More.") == 20


async def test_what_the_context_holds_is_skipped_until_it_changes(agent, project):
    write(project / "a.py", "def long():\n" + "".join(f"    step_{n} = {n}\n" for n in range(30)))
    edit = call("edit", path="a.py", old="= 7\n", new="= 70\n")
    first, again, _, changed = await agent.results(read("long"), read("long"), edit, read("long"))
    assert "step_29" in first
    assert again == "== a.py:1-31 long\n[1-31: unchanged since you read it in step 1]"
    assert "step_7 = 70" in changed


async def test_a_name_with_many_definitions_is_listed(agent, project):
    for number in range(5):
        write(project / f"m{number}.py", f"class C{number}:\n    def run(self):\n        return {number}\n")
    listed, chosen = await agent.results(read("run"), read("C3.run"))
    assert "Which one? m0.py:2-3 C0.run" in listed
    assert chosen.endswith("return 3")


async def test_a_field_of_a_saved_answer(agent, project):
    users = [{"id": number, "e-mail": f"u{number}@example.com"} for number in range(900)]
    write(project / "answer", json.dumps({"users": users}))
    fields = read("$CTX/outputs/1.json:users[700].e-mail", "$CTX/outputs/1.json:users[:2].id")
    result = await agent.result(call("shell", command="curl() { cat answer; }; curl"), fields)
    assert result.splitlines()[1::2] == ["u700@example.com", "[0, 1]"]


async def test_a_denied_file_stays_shut_whatever_names_it(agent, cart):
    results = await agent.results(read("checkout"), read("cart.py:1-3"), read("shop/cart.py"), deny=["read(shop/**)"])
    assert not any("overload" in each or "0.2" in each for each in results)
    assert "Denied" in results[2]


async def test_a_hook_that_guards_reads_by_their_path_sees_each_file(agent, project, cart):
    write(project / "keys.py", "def signing_key():\n    return 'hunter2'\n")
    after = []

    def before(event):
        return "private" if event.name == "read" and event.arguments["path"] == "keys.py" else None

    both, by_symbol = await agent.results(
        read("signing_key", "checkout"),
        call("symbols", kind="def", name="signing_key"),
        say("Done."),
        before_tool=before,
        after_tool=lambda event, text: after.append(event.arguments.get("path")),
    )
    assert both == f"== signing_key: Denied: private\n{CHECKOUT}"
    assert by_symbol == "== signing_key: Denied: private"
    assert after == ["shop/cart.py", None]
