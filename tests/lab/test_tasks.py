"""Task sets: reading, mining, screening and locking."""

import json
import shutil
import subprocess

import pytest
from loopback import call, say
from support import ANTHROPIC, cli, git, write

from dynctx.lab.tasks.patches import changed_spans
from dynctx.lab.tasks.task import read_tasks

ROW = {"id": "a", "repo": ".", "prompt": "Café."}
PATCH = """\
diff --git a/src/a.py b/src/a.py
--- a/src/a.py
+++ b/src/a.py
@@ -2,3 +2,3 @@
 two
-three
+3
 four
@@ -9,0 +10 @@
+new
diff --git a/new.py b/new.py
new file mode 100644
--- /dev/null
+++ b/new.py
@@ -0,0 +1 @@
+x
"""


def save(project, *rows):
    return write(project / "tasks.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))


def commit(project, message, files):
    for name, text in files.items():
        write(project / name, text)
    git("add", "-A")
    git("commit", "-m", message)
    return git("rev-parse", "HEAD").strip()


def test_a_file_as_people_save_it(project):
    text = '\ufeff\r\n {"ID": "a", "Repo": ".", "prompt": " Café. ", "check": null, "note": 1}\r\n\r\n'
    assert read_tasks(write(project / "odd.jsonl", text)) == read_tasks(save(project, ROW))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no tasks"),
        (json.dumps(ROW).encode("utf-16"), "not UTF-8"),
        (json.dumps([ROW]), ":1: each line must be one JSON object"),
        (f"{json.dumps(ROW)}\n{json.dumps(ROW)}", ":2: the id 'a' is used twice"),
        ('{"id": "a", "repo": "."}', ":1: prompt: Field required"),
        (json.dumps(ROW | {"gold_file": ["a"]}), "Did you mean 'gold_files'"),
        (json.dumps(ROW | {"gold_files": ["../a"]}), "inside the repository"),
        (json.dumps(ROW | {"commit": "--upload-pack=x"}), ":1: commit"),
        (json.dumps(ROW | {"repo": "nowhere"}), "is no folder"),
    ],
)
def test_a_wrong_file_is_refused_with_the_cause(project, content, message):
    write(project / "tasks.jsonl", content)
    assert message in cli("tasks", "lock", "tasks.jsonl").output


def test_patches_and_contextbench_rows_give_gold_spans(project):
    assert changed_spans(PATCH) == [("src/a.py", 3, 3), ("src/a.py", 9, 9)]
    spans = [{"file": "/workspace/o__r__0.1/pkg/a.go", "start_line": 1, "end_line": 9}]
    spans.append({"file": "/workspace/b.js", "start_line": 2, "end_line": 3})
    row = {"id": "x", "repo": "r", "base_commit": "abc", "query": "Q", "original_id": "o__r-1"}
    for context in (spans, json.dumps(spans)):
        (task,) = read_tasks(save(project, row | {"gold_context": context}))
        assert (task.prompt, task.commit, task.gold_spans, task.instance_id) == (
            "Q",
            "abc",
            [("pkg/a.go", 1, 9), ("b.js", 2, 3)],
            "o__r-1",
        )


def test_a_swe_bench_row_gives_predictions_that_apply(project, provider, tmp_path):
    git("init")
    base = commit(project, "First", {"src/a.py": "one\r\ntwo\r\nthree\r\n"})
    (tmp_path / "owner__name").symlink_to(project)
    row = {
        "instance_id": "owner__name-1",
        "repo": "owner/name",
        "base_commit": base,
        "problem_statement": "Fix.",
        "patch": PATCH,
    }
    file = save(tmp_path, row)
    out = tmp_path / "out"
    provider.play(*[call("edit", path="src/a.py", old="three", new="3"), say("Done.")] * 2)
    done = cli(
        "ab", str(file), "--repos", str(tmp_path), "--out", str(out), "--repeats", "1", "-j", "1", "-m", ANTHROPIC
    )
    assert "Their tests have not been run" in " ".join(done.output.split())
    predictions = {path.stem: json.loads(path.read_text()) for path in (out / "predictions").iterdir()}
    assert [(name == row["model_name_or_path"], row["instance_id"]) for name, row in predictions.items()] == [
        (True, "owner__name-1")
    ] * 2
    subprocess.run(["git", "apply"], input=predictions.popitem()[1]["model_patch"].encode(), check=True)
    assert (project / "src/a.py").read_bytes() == b"one\r\ntwo\r\n3\r\n"


def test_mined_tasks_run_at_the_parent_with_the_answer_out_of_reach(project, provider, tmp_path):
    git("init")
    commit(project, "Start the whole thing", {"café.py": "a = 1\nb = 2\n", "tests/test_a.py": "x\n"})
    fix = commit(
        project, "Make b a bit larger\n\nSigned-off-by: A", {"café.py": "a = 1\nb = 333\n", "tests/test_a.py": "y\n"}
    )
    commit(project, "Change nothing but the tests", {"tests/test_a.py": "z\n"})
    commit(project, "Add a whole new module", {"new.py": "n = 1\n"})
    commit(project, "wip", {"new.py": "n = 2\n"})
    cli("tasks", "mine", "-o", str(file := tmp_path / "mined.jsonl"))
    (task,) = read_tasks(file)
    assert (task.id, task.repo, task.gold_spans) == (fix[:10], "project", [("café.py", 2, 2)])
    assert "Make b a bit larger\n\nAnswer" in task.prompt
    look = "git log --all --oneline | wc -l; git cat-file --batch-all-objects --batch | grep -ac 'b = 333'; ls"
    provider.play(call("shell", command=look), say("café.py:2"))
    done = cli("ab", str(file), "--arm", "static", "--repeats", "1", "--mode", "full", "--out", str(tmp_path / "out"))
    assert (provider.last.result, "1: solved" in done.output) == ("Exit code 0.\n1\n0\ncafé.py\ntests", True)


def test_screening_gives_each_reason(project, tmp_path):
    files = {
        "a.py": "raise Error('out of cheese')\nwombat",
        "b.py": "Wombat",
        "tests/test_a.py": "wombat",
        "parser.py": "",
    }
    for name, text in (files | {f"other{n}.py": "of out cheese raise " * 9 for n in range(5)}).items():
        write(project / name, text)
    tasks = {
        "missing": ("Anything", "gone.py"),
        "tests": ("Anything", "tests/test_a.py"),
        "literal": ("It says it is out of cheese.", "a.py"),
        "word": ("Mend the WOMBAT", "a.py"),
        "name": ("Mend the parser", "parser.py"),
        "hard": ("Raise the cheese", "a.py"),
    }
    save(
        project, *(ROW | {"id": name, "prompt": prompt, "gold_files": [gold]} for name, (prompt, gold) in tasks.items())
    )
    reasons = json.loads(cli("tasks", "screen", "tasks.jsonl", "--json", "-o", str(tmp_path / "kept.jsonl")).stdout)
    expected = [
        "gone.py is not in the tree",
        "only tests",
        "one literal grep",
        "word of the prompt, 'wombat'",
        "'parser'",
    ]
    assert [words in reason for words, reason in zip(expected, reasons.values(), strict=False)] == [True] * 5
    assert [(task.id, task.repo) for task in read_tasks(tmp_path / "kept.jsonl")] == [("hard", "project")]


def test_a_pilot_sets_tasks_aside_whichever_arm_is_ahead(project, provider):
    for name in "ab":
        write(project / f"repo/{name}.py", "")
    for number in range(5):
        write(project / f"repo/large{number}.py", "x = 1\n")
    answers = {"flaky": ("ab", "aa"), "other": ("bb", "bb"), "ahead": ("aa", "bb"), "behind": ("bb", "aa")}
    for name in answers:  # In one repository, a.py would be the usual answer.
        shutil.copytree(project / "repo", project / name)
    save(project, *({"id": name, "repo": name, "prompt": name, "gold_files": ["a.py"]} for name in answers))
    left = {(name, bool(arm)): list(letters) for name, arms in answers.items() for arm, letters in enumerate(arms)}
    provider.play(*[lambda r: say(left[r.user_text.split()[-1], "search" in r.tool_names].pop() + ".py")] * 16)
    cli("ab", "tasks.jsonl", "--repeats", "2", "--out", "out")
    assert json.loads(cli("tasks", "screen", "tasks.jsonl", "--pilot", "out", "--json").stdout) == {
        "flaky": "its repeats disagree",
        "other": "the runs agree on another answer, b.py",
        "ahead": None,
        "behind": None,
    }
    summary = json.loads((project / "out/summary.json").read_text())
    assert [each["comparisons"]["dynamic"]["success"]["tasks"] for each in (summary, summary["screened"])] == [4, 2]


def test_a_locked_set_refuses_a_changed_task_or_tree(project, provider):
    write(project / "a.py", "one")
    save(project, ROW)
    cli("tasks", "lock", "tasks.jsonl")
    for out in ("first", "second"):
        assert ", locked." in " ".join(cli("ab", "tasks.jsonl", "--repeats", "1", "--out", out).output.split())
    write(project / "a.py", "two")
    assert "differ from tasks.jsonl.lock: a." in cli("ab", "tasks.jsonl").output
    write(project / "a.py", "one")
    save(project, ROW | {"check": "true"})
    assert "differ from" in cli("ab", "tasks.jsonl").output
