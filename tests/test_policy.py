"""Modes, rules and hidden files. Commands here are judged, and only harmless ones are run."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import call
from support import write

from dynctx import Action, DynctxError
from dynctx.config import Settings
from dynctx.policy.judge import Policy
from dynctx.store.context import ContextFolder
from dynctx.workspace.hidden import HiddenFiles, repository_top


@pytest.fixture
def judge(project, tmp_path):
    write(tmp_path / "outside/file", "")
    write(project / "src/a.py", "")
    write(project / "secret.env", "")
    write(project / ".dynctxignore", "*.env")
    (project / "out").symlink_to(tmp_path / "outside")

    def decide(target, kind="shell", **settings):
        policy = Policy(project, ContextFolder(tmp_path / "ctx"), Settings(**settings))
        return policy.judge(Action(kind, target if kind == "shell" else str(project / target)), project).decision

    return decide


@pytest.mark.parametrize(
    "command",
    [
        "git",
        "git commit -m 'a && b; $(c)'",
        "git add . && git commit -m x || git status",
        "git log 2>&1 >/dev/null | head -5",
        "git show $(git rev-parse HEAD)",
        "git commit -F - <<'END'\n$(touch x)\nEND",
        "cd src && git add a.py",
        "for f in a b; do git add $f; done",
    ],
)
def test_a_rule_allows_a_command_whose_every_part_is_allowed(judge, command):
    assert judge(command, allow=["git *"]) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "git status && touch x",
        "git status; touch x",
        "git status\ntouch x",
        "git status & touch x",
        "git status | tee x",
        "git log $(touch x)",
        'git log "`touch x`"',
        "git log <(touch x)",
        "git log > x",
        "git log >> x",
        "git log &> x",
        "git log >& x",
        "git log > $FILE",
        "git log ${x:-`touch x`}",
        "git log $((x))",
        "git commit -F - <<END\n`touch x`\nEND",
        "git commit -F - <<END\n  $(touch x)\nEND",
        "git commit -F - <<END && touch x\nhi\nEND",
        "git commit -F - <<END > x\nhi\nEND",
        "GIT_PAGER=x git log",
        "PATH=.; git log",
        "export PATH=.; git log",
        "git() { :; }; git log",
        "git log 'unclosed",
        "gitk",
        "./git log",
        "$git log",
    ],
)
def test_any_other_part_is_asked_about(judge, command):
    assert judge(command, allow=["git *"]) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "rm x",
        "true && rm x",
        "echo $(rm x)",
        "/bin/rm x",
        "\\rm x",
        "r''m x",
        "A=1 rm x",
        "sudo -u me env A=1 rm x",
        "ls | xargs -n1 rm",
        "find . -exec rm {} +",
        "bash -lc 'cd d; rm x'",
        "eval 'rm x'",
        "if true; then (rm x); fi",
        "> /dev/null rm x",
        "c=rm; $c x",
        "r\\\nm x",
        "echo rm x | sh",
        "echo x > secret.env",
        "uv run rm x",
        "bash -c -- 'rm x'",
        "trap 'rm x' EXIT",
        "cat <<END\n  $(rm x)\nEND",
        "git -C . push",
        "git --no-pager -c a=b push origin",
        "x=push; git $x",
        "echo push | xargs git",
        "cat src/*.py",
        "git show HEAD:src/a.py",
    ],
)
def test_a_deny_rule_holds_in_full_mode(judge, command):
    assert judge(command, mode="full", deny=["rm *", "git push *", "read(a.py)"], allow=["*"]) == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "echo rm x",
        "i=$((i+1)); [[ -f x ]] && make",
        "bash build.sh; bash --version; command -v bash",
        "rmdir x; find . -name sh",
        '"$VIRTUAL_ENV/bin/pytest" -q',
        'cat <<END\n"now" is $(date)\nEND',
        "git stash push; git add $file",
    ],
)
def test_a_deny_rule_spares_the_rest(judge, command):
    assert judge(command, mode="full", deny=["rm *", "git push *"]) == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "ls -la src",
        "cat src/*.py | sort | uniq -c",
        "git diff HEAD~1 -- src",
        "sed -n 1,20p src/a.py",
        "grep -n '[ab]|c$' src/a.py 2>/dev/null",
        'tail -5 "$CTX/outputs/1.txt"; wc -l $CTX/outputs/1.txt',
        "cd src; find . -name '*.py'",
    ],
)
def test_looking_needs_no_approval(judge, command):
    assert judge(command) == judge(command, mode="read-only") == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "cat secret.env",
        "cat *.env",
        "cat out/file",
        "cat ../outside/file",
        "cat $FILE",
        "cat [^x]ecret.env",
        "cat ~+/secret.env",
        "grep -r token .",
        "diff src out",
        "cat {a,../outside/file}",
        "cd .. && cat outside/file",
        "cd && ls",
        "ls ~",
        "find . -delete",
        "find . > /dev/null -delete",
        "ls | sort > /dev/null -o x",
        "sort -ro x src/a.py",
        "sed -n '1w x' src/a.py",
        "sed -i s/a/b/ src/a.py",
        "rg --pre=./x a",
        "git diff --output=x",
        "git -c core.pager=x log",
        "git branch -D main",
        "uniq src/a.py x",
        "echo hi > x",
    ],
)
def test_what_only_seems_to_look_does_not_pass(judge, command):
    assert (judge(command), judge(command, mode="read-only")) == ("ask", "deny")


def test_git_in_a_repository_that_came_as_plain_files_is_asked_about(judge, project):
    write(project / "vendored/HEAD", "ref: refs/heads/main")
    assert (judge("git status"), judge("cd vendored && git status")) == ("allow", "ask")


@pytest.mark.parametrize(
    ("kind", "target", "by_mode"),
    [
        ("read", "src/a.py", "allow allow allow allow"),
        ("read", "out/file", "ask ask ask allow"),
        ("read", "secret.env", "deny deny deny deny"),
        ("edit", "src/new.py", "deny ask allow allow"),
        ("edit", "out/new", "deny ask ask allow"),
        ("edit", "src/../../x", "deny ask ask allow"),
        ("edit", ".git/hooks/pre-commit", "deny ask ask allow"),
        ("edit", ".dynctx/settings.toml", "deny ask ask allow"),
        ("edit", "new.env", "deny deny deny deny"),
        ("shell", "make", "deny ask ask allow"),
    ],
)
def test_modes(judge, kind, target, by_mode):
    assert [judge(target, kind, mode=mode) for mode in ("read-only", "ask", "auto", "full")] == by_mode.split()


def test_path_rules(judge, tmp_path):
    assert judge("src/b.py", "edit", allow=["edit(src/**)"]) == "allow"
    assert judge("b.py", "edit", allow=["edit(src/**)"]) == "ask"
    assert judge("out/file", "read", allow=[f"read({tmp_path}/outside)"]) == "allow"
    assert judge("out/new", "edit", allow=["edit(out/**)"]) == "ask"
    assert judge("src/a.py", "edit", mode="full", deny=["Read(*.py)"]) == "deny"
    assert judge("npm run test -- x", allow=["Bash(npm run test:*)"]) == "allow"
    with pytest.raises(DynctxError, match="TOOL"):
        judge("ls", deny=["shell(rm *"])


async def test_headless_asking_is_denial_and_names_the_flag(agent, project):
    edit, command = await agent.results(
        call("write", path="a", content=""), call("shell", command="touch b"), mode=None
    )
    assert "--mode auto" in edit
    assert "--allow 'touch *' or --mode full" in command
    assert [event.outcome for event in agent.of_type("tool_result")] == ["denied"] * 2
    assert list(project.iterdir()) == []


async def test_an_app_is_asked_with_the_diff_and_can_give_a_reason(agent, project):
    asked = []

    async def approve(action):
        asked.append(action)
        return action.kind == "edit" or "not on a Friday"

    results = await agent.results(
        call("write", path="a", content="x\n"), call("shell", command="touch b"), mode="ask", approve=approve
    )
    assert results == ["Created a (1 line).", "The user denied this: not on a Friday"]
    assert asked == [Action("edit", str(project / "a"), "--- a\n+++ a\n@@ -0,0 +1 @@\n+x"), Action("shell", "touch b")]


@pytest.mark.parametrize("name", [".dynctxignore", ".cursorignore"])
async def test_hidden_files_are_hidden_from_every_file_tool(agent, project, name):
    write(project / name, "\ufeffprivate/\r\n\r\n*.pem\r\n!public.pem\r\n")
    write(project / "sub" / name, "local.txt")
    for path in ("private/a.txt", "key.pem", "public.pem", "sub/local.txt", "denied.txt"):
        write(project / path, "token")
    (project / "alias").symlink_to("key.pem")
    found, globbed, listed, *refused = await agent.results(
        call("grep", pattern="token"),
        call("grep", glob="*.pem"),
        call("read", path="."),
        *(call("read", path=path) for path in ("private/a.txt", "alias", "sub/../key.pem", "sub/local.txt")),
        call("grep", pattern="token", path="private"),
        call("edit", path="key.pem", old="token", new="x"),
        call("write", path="private/b.txt", content=""),
        deny=["read(denied.txt)"],
    )
    assert found == "public.pem\n1:token"
    assert globbed == "public.pem"
    assert listed.split() == [name, "alias", "public.pem", "sub/"]
    assert all("is hidden by" in text for text in refused)


def test_an_allow_rule_does_not_uncover_a_hidden_file(judge):
    assert (judge("cat secret.env", allow=["cat *"]), judge("cat secret.env", mode="full")) == ("ask", "allow")


_PATHS = [f"{folder}{name}" for folder in ("", "a/", "a/b/", "b/", "b/a/") for name in ("x.py", "y.txt")]
_PATTERNS = ["*", "*/", "a", "a/", "/a", "a/**", "a/*", "**/b", "b/", "*.py", "a/x.py", "a/**/x.py", "/y.txt"]


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["", "!"]), st.sampled_from(_PATTERNS)), max_size=4))
def test_ignore_files_mean_what_they_do_to_git(tmp_path_factory, lines):
    root = tmp_path_factory.getbasetemp() / "ignored"
    for path in _PATHS:
        write(root / path, "")
    write(root / ".dynctxignore", "".join(f"{sign}{pattern}\n" for sign, pattern in lines))
    command = "git init -q && git ls-files --others --exclude-from=.dynctxignore"
    shown = set(subprocess.run(command, shell=True, cwd=root, capture_output=True, text=True).stdout.split())
    hidden = HiddenFiles(repository_top(root / "a"))
    assert {path for path in _PATHS if not hidden.hider(root / path)} == shown - {".dynctxignore"}


async def test_what_cannot_protect_anything_is_reported(agent, project):
    await agent.run(deny=["reed(a)"])
    assert "reed(a) names no tool" in agent.of_type("notice")[0].text
    for rule in ("read(!)", "read(~nobody-has-this-name/a)"):
        with pytest.raises(DynctxError, match="no valid path pattern"):
            await agent.run(deny=[rule])
    write(project / ".dynctxignore", "café.txt".encode("cp1252"))
    with pytest.raises(DynctxError, match="not UTF-8"):
        await agent.run(call("read", path="café.txt"))


async def test_a_denial_names_every_flag_that_is_needed(agent):
    denial = await agent.result(call("shell", command="make && ruff check > log"), mode="ask")
    assert "--allow 'make *' --allow 'ruff *' --mode auto or --mode full" in denial
    assert "can't ask. --mode auto would" in await agent.result(call("write", path="a", content=""), mode="ask")
