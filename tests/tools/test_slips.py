"""The slips that models make in a call, and the files that are not plain text."""

import json

import pytest
from loopback import Reply, call
from pypdf import PdfWriter
from pypdf.generic import ContentStream, DictionaryObject, NameObject
from support import write


@pytest.mark.parametrize(
    "arguments",
    [
        {"path": "a.txt", "edits": '[{"old": "one", "new": "two"}]'},
        {"path": "a.txt", "edits": {"old": "one", "new": "two"}},
        {"file_path": "a.txt", "old_string": "one", "new_string": "two"},
        {"path": "a.txt", "edits": [{"oldText": "one", "newText": "two"}]},
        json.dumps(json.dumps({"path": "a.txt", "old": "one", "new": "two"})),
    ],
)
async def test_an_edit_runs_and_hooks_see_it_mended(agent, project, arguments):
    file = write(project / "a.txt", "one")
    paths = []
    options = {"model": "openai:gpt-4.1", "before_tool": lambda event: paths.append(event.arguments["path"])}
    await agent.results(Reply(calls=[("edit", arguments)]), **options)
    assert (file.read_text(), paths) == ("two", ["a.txt"])


async def test_a_remark_is_dropped_and_an_unknown_argument_is_not(agent):
    ran, refused = await agent.results(
        call("shell", command="echo hi", description="Greet"), call("shell", command="echo hi", cwd="/")
    )
    assert ran.endswith("\nhi")
    assert refused.startswith("Not run. cwd")


@pytest.mark.parametrize(
    ("stored", "typed"),
    [("Shot 1.02\u202fPM.txt", "Shot 1.02 PM.txt"), ("cafe\u0301/it\u2019s.txt", "caf\u00e9/it's.txt")],
)
async def test_a_name_that_only_looks_the_same_finds_the_file(agent, project, stored, typed):
    write(project / stored, "found")
    assert await agent.result(call("read", path=typed)) == "1\tfound"
    assert "Denied" in await agent.result(call("read", path=typed), deny=[f"read({stored})"])


def named(**entries):
    return DictionaryObject(
        {NameObject(f"/{key}"): NameObject(each) if isinstance(each, str) else each for key, each in entries.items()}
    )


async def test_a_pdf_gives_its_text(agent, project):
    writer = PdfWriter()
    page = writer.add_blank_page(200, 200)
    page[NameObject("/Resources")] = named(Font=named(F=named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")))
    content = ContentStream(None, writer)
    content.set_data(b"BT /F 12 Tf 10 100 Td (Quarterly report) Tj ET")
    page.replace_contents(content)
    writer.write(project / "a.pdf")
    write(project / "torn.pdf", b"%PDF-1.7\n\0")
    text, torn = await agent.results(call("read", path="a.pdf"), call("read", path="torn.pdf"))
    assert "\tQuarterly report" in text
    assert "PDF" in torn


async def test_a_notebook_is_read_and_edited_by_its_cells(agent, project):
    outputs = [{"output_type": "display_data", "data": {"image/png": "QUJD" * 999, "text/plain": ["<Figure>"]}}]
    cell = {"cell_type": "code", "metadata": {}, "source": ['x = "a"\n', "plot(x)"], "outputs": outputs}
    file = write(project / "a.ipynb", json.dumps({"cells": [cell], "metadata": {}, "nbformat": 4}, indent=1))
    change = call("edit", path="a.ipynb", old='"a"\nplot', new='"b"\nshow')
    text, edited = await agent.results(call("read", path="a.ipynb"), change)
    assert ('x = "a"' in text, "<Figure>" in text, "QUJD" in text) == (True, True, False)
    assert edited == "Edited a.ipynb at cell 1."
    assert json.loads(file.read_text())["cells"] == [cell | {"source": ['x = "b"\n', "show(x)"]}]
