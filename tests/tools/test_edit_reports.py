"""Adding text with `edit`, and what it reports."""

import sys
from pathlib import Path

import pytest
from loopback import call
from support import write

CODE = "import os\n\n\nclass A:\n    def one(self):\n        return os.sep\n\n    def three(self):\n        return 3\n"


def edit(**arguments):
    return call("edit", path="a.py", **arguments)


@pytest.fixture
def code(project):
    return write(project / "a.py", CODE)


@pytest.fixture
def ruff(project, monkeypatch):
    write(project / "ruff.toml", "")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
async def test_text_goes_after_a_definition_or_at_the_end(agent, project, ending):
    file = write(project / "a.py", CODE.replace("\n", ending))
    await agent.results(edit(after="one", append="def two(self):\n    return 2"), edit(append="def four():\n    pass"))
    expected = CODE.replace("    def three", "    def two(self):\n        return 2\n\n    def three")
    assert file.read_bytes().decode() == f"{expected}\n\ndef four():\n    pass\n".replace("\n", ending)


async def test_an_unknown_definition_changes_nothing(agent, code):
    result = await agent.result(edit(edits=[{"old": "3", "new": "4"}, {"after": "thre", "append": "x = 1"}]))
    assert "does not define thre. Similar: " in result
    assert code.read_text() == CODE


async def test_the_ranges_are_final_and_in_order(agent, code):
    changes = [{"old": "return 3", "new": "return 4"}, {"old": "import os", "new": "import os\nimport re\nimport sys"}]
    assert await agent.result(edit(edits=changes)) == "Edited a.py at lines 2-3, 11."
    assert code.read_text().splitlines()[10] == "        return 4"


@pytest.mark.parametrize(
    ("name", "text", "new", "problem"),
    [
        ("a.py", "x = 1\ny = 2\n", "(2", "New syntax error, line 2: '(' was never closed"),
        ("a.py", "x = 1\ny = 2\n", "re.compile('')", "New problem, line 2: undefined name 're'"),
        ("a.ts", "let x = 1;\nlet y = 2;\n", "(2", "New syntax error, line 2"),
        ("a.json", '{"x": 1,\n"y": 2}', "2,,", "New syntax error, line 2"),
        ("a.py", "x = old_fault\ny = 2\n", "3", ""),
        ("a.py", "print 'old'\ny = 2\n", "3", ""),
    ],
)
async def test_only_a_new_problem_is_reported(agent, project, name, text, new, problem):
    write(project / name, text)
    first, _, rest = (await agent.result(call("edit", path=name, old="2", new=new))).partition("\n")
    assert first == f"Edited {name} at line 2."
    assert rest.startswith(problem)
    assert bool(rest) == bool(problem)


async def test_the_change_that_mends_a_problem_says_so_once(agent, code):
    _, unrelated, mended, later = await agent.results(
        edit(old="return 3", new="return re.I"),
        edit(old="os.sep", new="os.name"),
        edit(old="import os", new="import os, re"),
        edit(old="os.name", new="os.sep"),
    )
    assert mended == "Edited a.py at line 1. No problem remains."
    assert unrelated == later == "Edited a.py at line 6."


async def test_the_projects_linter_gives_its_new_findings(agent, project, ruff):
    write(project / "a.py", "import os\n")
    result = await agent.result(edit(old="import os", new="import os\nimport re"))
    assert result.splitlines()[1:] == ["New ruff finding, line 2: F401 `re` imported but unused"]


@pytest.mark.parametrize(
    "options", [{"deny": ["ruff"]}, {"mode": "ask", "approve": lambda action: action.kind == "edit"}]
)
async def test_the_linter_does_not_run_where_policy_would_stop_or_ask(agent, project, ruff, options):
    write(project / "a.py", "import os\n")
    assert await agent.result(edit(old="import os", new="import re"), **options) == "Edited a.py at line 1."
