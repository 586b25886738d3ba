"""What a command or a result shows."""

import pytest

from dynctx.context.views import asks_to_see, excerpted_lines


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("sed -n '1,200p' a.py", True),
        ("cd src && grep -A40 'def run' *.py", True),
        ("cat a.py b.py", True),
        ("git --no-pager diff", True),
        ("git log", False),
        ("pytest -q 2>&1 | tail -300", True),
        ("pytest -q | grep -v passed", False),
        ("pytest -q", False),
        ("cat build.log", False),
        ("cat -n $CTX/outputs/1", False),
        ("sed -i s/a/b/ a.py; make", False),
        ("grep x a.py > b; make", False),
        ("grep x a.py 2>/dev/null", True),
        ("python - <<EOF\ncat a.py\nEOF", False),
        ("for f in *.py; do head $f; done", True),
        ("cat 'a.py", False),
        ("cat a.py" + " " * 20_000, False),
    ],
    ids=lambda value: "-".join(str(value).split())[:30],
)
def test_asks_to_see(command, expected):
    assert asks_to_see(command) is expected


def test_lines_that_are_left_out_were_not_shown():
    result = "== a.py:3-8 f\ndef f():\n[4-7: docs]\n    pass\n== x: No such definition.\n== b c.md:1-2\none\ntwo"
    assert excerpted_lines(result) == [("a.py", {3, 8}), ("b c.md", {1, 2})]
    assert excerpted_lines(f"Exit code 0.\n{result}") == []
