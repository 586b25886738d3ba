"""Modes, rules and hidden files. Commands here are judged, and only harmless ones are run."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import call
from support import cli, git, write

from dynctx import Action, DynctxError, Strategy
from dynctx.cli.doctor_checks import CHECKS
from dynctx.config.settings import Settings
from dynctx.policy.guards import Guards
from dynctx.policy.policy import Policy
from dynctx.policy.survey import Survey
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
        return policy.judge(
            Action(kind, target if kind in ("shell", "mcp") else str(project / target)), project
        ).decision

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


def test_accented_names_are_guarded_in_an_ascii_locale(project):
    write(project / ".dynctxignore", "é1")
    write(project / ".dynctx/settings.toml", 'deny = ["read(é2)"]\nsandbox_hide = ["é3"]')
    for name in ("é1", "é2", "é3", "é4"):
        write(project / name, "")
    code = """
from pathlib import Path
from dynctx.policy.guards import Guards
from dynctx.policy.project_settings import project_settings
conceals = Guards(Path.cwd(), project_settings(Path.cwd(), {})[0]).concealer()
print(*map(conceals, sorted(Path.cwd().glob("*[1-4]"))))
"""
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"True True True False\n"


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


@pytest.mark.parametrize(
    "command",
    [
        'cat "$PWD/secret.env"',
        "cd src && cd - && cat secret.env",
        "for f in secret.env; do cat $f; done",
        "find . -type f | xargs grep TOKEN",
        "egrep -rn TOKEN .",
        "grep -r --include '*.env' TOKEN",
        "rg -e TOKEN -g src",
        "tar cf - .",
        "bash -c 'cat < secret.env'",
    ],
)
def test_outside_the_sandbox_a_command_that_could_reach_a_guarded_file_does_not_just_run(judge, project, command):
    assert judge(command, allow=["*"]) != "allow"
    (project / ".dynctxignore").unlink()
    assert judge(command, allow=["*"]) == "allow"
    assert judge(command, allow=["*"], deny=["read(*.env)"]) != "allow"
    assert judge(command, mode="full", deny=["read(*.env)"]) == "deny"


def test_a_search_is_asked_about_only_where_a_hidden_file_lies_below_it(judge, project):
    (project / ".dynctxignore").unlink()
    assert judge("grep -rn TOKEN .", mode="read-only") == "allow"
    write(project / "backend/.cursorignore", "secrets.yml")
    write(project / "backend/secrets.yml", "")
    assert judge("grep -rn TOKEN .", mode="read-only") == "deny"
    assert judge("grep -rn TOKEN src", mode="read-only") == judge("ls -R .", mode="read-only") == "allow"
    assert judge("ruff check .", allow=["ruff *"]) == "ask"
    assert judge("ruff check .", allow=["ruff check ."]) == judge("ruff check src", allow=["ruff *"]) == "allow"


def test_git_is_asked_about_where_it_would_show_a_tracked_hidden_file(judge):
    git("init")
    assert judge("git diff") == "allow"
    git("add", ".")
    assert [judge(each) for each in ("git diff", "git log -p", "git grep x")] == ["ask"] * 3
    assert [judge(each) for each in ("git diff --stat", "git log", "git diff -- src")] == ["allow"] * 3


@pytest.mark.parametrize("command", ["sed -i s/a/b/ src/a.py", "tee src/a.py", "rm -r src", "rm $file"])
def test_outside_the_sandbox_a_command_that_could_change_a_denied_file_does_not_just_run(judge, project, command):
    (project / ".dynctxignore").unlink()
    assert judge(command, allow=["*"], deny=["edit(src/**)"]) == "ask"
    assert judge(command, mode="full", deny=["edit(src/**)"]) == "deny"
    assert judge("cat src/a.py", deny=["edit(src/**)"]) == "allow"


@pytest.mark.parametrize(
    ("rule", "kind", "target"),
    [
        ("read (a.py)", "read", "src/a.py"),
        ('read("a.py")', "read", "src/a.py"),
        ("read(*.{py,txt})", "read", "src/a.py"),
        ("read($HOME/x)", "read", "../user/x"),
        ("read(../outside/**)", "read", "out/file"),
        ("Read(./src/a.py)", "read", "src/a.py"),
        ("Read(/src/**)", "read", "src/a.py"),
        ("Read(//**/outside/file)", "read", "out/file"),
        ("MultiEdit(src/*.py)", "edit", "src/a.py"),
        ("Bash(git commit:*)", "shell", "git commit -m x"),
        ("git commit:*", "shell", "git commit"),
        ("git push", "shell", "git push origin main"),
        ("git push --force", "shell", "git push origin main --force"),
        ("mcp__github", "mcp", "github/create_issue"),
        ("mcp__github__create_*", "mcp", "github/create_issue"),
    ],
)
def test_a_deny_rule_works_as_people_write_it(judge, rule, kind, target):
    assert (judge(target, kind, mode="full"), judge(target, kind, mode="full", deny=[rule])) == ("allow", "deny")


@pytest.mark.parametrize(
    ("rule", "denied", "spared"),
    [
        (
            "rm -rf",
            ["rm -fr x", "rm -r -f x", "rm -rfv x", "rm x -Rf", "rm --force --recursive x"],
            ["rm -r x", "rm -f r"],
        ),
        ("Bash(rm -r -f:*)", ["sudo rm -vfr x"], ["rm -fv x"]),
        ("rm -rf /", ["rm -fr /"], ["rm -fr x"]),
        ("git push --force", ["git push -uf origin"], ["git push -u origin", "git push --follow-tags"]),
        ("find -delete", ["find . -delete"], ["find . -depth -ls"]),
    ],
)
def test_a_deny_rule_sees_through_the_grouping_of_options(judge, rule, denied, spared):
    assert [each for each in denied + spared if judge(each, mode="full", deny=[rule]) == "deny"] == denied


def test_in_full_mode_an_edit_rule_stops_the_programs_that_are_known_to_write(judge, project):
    write(project / "b.py", "")
    denied = ["git rm src/a.py", "git rm -r .", "git mv src lib", "git mv b.py src/b.py", "git checkout -- src"]
    denied += ["perl -pi -e s/a/b/ src/a.py", "perl -i.bak -pe 1 src/*.py", "cp b.py src/a.py", "touch src/new"]
    spared = ["git rm b.py", "git rm --cached src/a.py", "git restore --staged src", "git checkout -b src"]
    spared += ["git add src", "git commit -m rm src", "perl -Mstrict -ne print src/a.py", "cp src/a.py c.py"]
    assert [each for each in denied + spared if judge(each, mode="full", deny=["edit(src/**)"]) == "deny"] == denied


def test_more_arguments_widen_only_a_deny_rule(judge):
    assert judge("git push origin", allow=["git push"]) == "ask"
    assert judge("git push origin", mode="full", deny=["git push --force", "git pus"]) == "allow"


@pytest.mark.parametrize(
    ("rule", "spelling"),
    [
        (".env", "read(.env)"),
        ("secrets/**", "read(secrets/**)"),
        ("read .env", "read(.env)"),
        ("read(.env, *.pem)", "read(.env) and read(*.pem)"),
        ("edit(src\\a.py)", "edit(src/a.py)"),
        ("read($CLAUDE_PROJECT_DIR/x)", "read(./x)"),
        ("edit(/src/**)", "edit(./src/**)"),
        ("curl * | sh", "curl * and sh"),
        (r"read(.*\.pem$)", "Write read(*.pem)"),
        (r"read(^src/.*\.(pem|key)$)", "Write read(src/*.{pem,key})"),
        ("read(!x)", "narrow the rule that covers x"),
        ("Makefile", "edit(Makefile)"),
        ("edit(srcs/**)", "edit(src/**)"),
        ("read(src/A.PY)", "read(src/a.py)"),
        ("reed(a)", "read(a)"),
        ("Task(Explore)", "explore(*)"),
    ],
)
async def test_a_rule_that_can_match_nothing_is_reported_at_the_start_and_by_doctor(agent, project, rule, spelling):
    write(project / "src/a.py", "")
    await agent.run(deny=[rule, "git push", "./deploy.sh *", "read(*.{a,b})", "Bash(rm:*)", "search(*)"])
    [notice] = agent.of_type("notice")
    assert rule in notice.text
    assert spelling in notice.text.removeprefix(f"The rule {rule}")
    assert list(CHECKS["rules"](project, Settings(deny=[rule]))) == [("warning", notice.text)]


def test_doctor_reports_a_malformed_rule_once_beside_the_other_notices(project):
    write(project / ".env", "")
    (project / ".venv").mkdir()
    write(project / ".dynctx/settings.toml", 'deny = ["read(x", "read(.ENV)", "read(.envrc)", "read(secrets/**)"]')
    done = cli("doctor")
    lines = [line.split(None, 2) for line in done.output.splitlines() if "The rule" in line]
    assert [line[:2] for line in lines] == [["error", "rules"], ["warning", "rules"]]
    assert (done.exit_code, "Did you mean read(.env)?" in lines[1][2]) == (1, True)


async def test_a_deny_rule_can_name_any_of_our_tools(agent):
    assert "deny rule `symbols(*)`" in await agent.result(call("symbols", kind="def", name="a"), deny=["symbols(*)"])


async def test_a_hook_that_a_strategy_inherits_from_a_mixin_is_called(agent, project):
    class NoShell:
        async def before_tool_execute(self, ctx, *, call, tool_def, args):
            raise DynctxError("No commands.")

    class Guard(NoShell, Strategy):
        name = "guard"

    assert "No commands." in await agent.result(call("shell", command="touch x"), strategies=[Guard()])
    assert not (project / "x").exists()


async def test_what_cannot_be_read_as_a_rule_or_an_ignore_file_is_refused(agent, project):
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


_FOLDERS = st.sampled_from(["a", "a/b", "c", "c/b", "docs"])
_CHANGES = st.one_of(
    st.tuples(st.just("write"), _FOLDERS, st.sampled_from([".env", "x.txt", "y.lock", "mcp.json"])),
    st.tuples(st.just("ignore"), _FOLDERS, st.sampled_from(["*.txt", "!x.txt", "b/", ""])),
    st.tuples(st.sampled_from(["move", "remove"]), _FOLDERS, _FOLDERS),
)


@settings(max_examples=40)
@given(st.lists(st.lists(_CHANGES, max_size=3), max_size=6), st.booleans())
def test_a_survey_that_follows_changes_finds_what_a_new_one_does(tmp_path_factory, rounds, watch):
    root = tmp_path_factory.mktemp("survey")
    guards = Guards(root, Settings(deny=["read(.env)", "edit(*.lock)", "edit(docs/**)"]))
    following = Survey(guards, watch=watch)
    for changes in rounds:
        for change, folder, what in changes:
            if change == "write":
                write(root / folder / what, "")
            elif change == "ignore":
                write(root / folder / ".cursorignore", what)
            elif change == "remove":
                shutil.rmtree(root / folder, ignore_errors=True)
            else:
                with suppress(OSError):
                    (root / folder).rename(root / what)
        kept = following.current()
        new = Survey(guards, watch=False).current()
        for kind in ("denied", "hidden", "uneditable", "protected"):
            assert sorted(getattr(kept, kind)) == sorted(getattr(new, kind))
