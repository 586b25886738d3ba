import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path

import psutil
import pytest
from loopback import call, say
from support import eventually, git, write

from dynctx.config.settings import Settings
from dynctx.policy.survey import guarded_sandbox
from dynctx.sandbox import box
from dynctx.sandbox.mounts import mounts


@pytest.fixture(autouse=True)
def sandbox(monkeypatch, home, project):
    monkeypatch.delenv("DYNCTX_SANDBOX")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    box = guarded_sandbox(project, Settings())
    problem = box.problem
    box.close()
    if problem and not os.environ.get("REQUIRE_SANDBOX"):
        pytest.skip(f"There is no sandbox: {problem}")
    assert not problem


@pytest.fixture
def listener():
    """A port of ours on the host's loopback."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server.getsockname()[1]


def shell(command, **arguments):
    return call("shell", command=command, **arguments)


async def test_commands_run_unasked_and_write_only_to_the_project_temp_and_caches(agent, project):
    with tempfile.TemporaryDirectory() as temp:
        made, elsewhere = await agent.results(
            shell(f"for x in a {temp}/b ~/.cache/c; do echo $((1+1)) > $x; done; cat a {temp}/b ~/.cache/c"),
            shell("touch ~/.bashrc"),
            mode="auto",
        )
        assert (made, Path(temp, "b").read_text()) == ("Exit code 0.\n2\n2\n2", "2\n")
    assert "Read-only file system" in elsewhere
    assert "run it again with no_sandbox" in elsewhere
    assert not (Path.home() / ".bashrc").exists()
    assert "Commands run in a sandbox" in agent.provider.last.text


async def test_a_blocked_command_runs_outside_only_once_approved(agent):
    again = shell("touch ~/x", no_sandbox=True)
    asked = []
    assert "outside the sandbox needs approval" in await agent.result(again, mode="auto")
    assert not (Path.home() / "x").exists()
    await agent.run(shell("touch ~/x"), again, mode="auto", approve=lambda action: asked.append(action) or True)
    assert [(action.target, action.sandboxed) for action in asked] == [("touch ~/x", False)]
    assert (Path.home() / "x").exists()
    assert "needs approval" in await agent.result(shell("git status", no_sandbox=True), mode="auto")


async def test_git_commits_but_its_hooks_and_config_are_protected(agent, project):
    git("init")
    git("config", "core.hooksPath", ".husky")
    write(project / ".husky/pre-push", "true")
    settings = write(project / ".dynctx/settings.toml", 'deny = ["read(.env)"]')
    config = (project / ".git/config").read_text()
    tries = [
        "touch .git/hooks/pre-commit",
        "git config core.pager x",
        "mv .git moved",
        "echo x >> .husky/pre-push",
        "rm -r .dynctx",
    ]
    commit = "echo a > a && git add a && git -c user.name=a -c user.email=a@b commit -qm a"
    committed, _, *blocked = await agent.results(
        shell(commit), shell("echo ../x > .git/commondir"), *map(shell, tries), mode="auto"
    )
    assert committed.startswith("Exit code 0")
    assert [result for result in blocked if result.startswith("Exit code 0")] == []
    assert (project / ".git/config").read_text() == config
    assert settings.exists()
    assert not (project / ".git/commondir").exists()


async def test_in_a_subfolder_git_works_and_the_rest_of_the_repository_is_read_only(agent, project):
    git("init")
    agent.project = write(project / "part/a", "a").parent
    results = await agent.results(shell("git add a"), shell("touch ../b"), shell("git config a.b c"), mode="auto")
    assert [result.startswith("Exit code 0") for result in results] == [True, False, False]


async def test_our_settings_and_tokens_are_out_of_reach_but_ctx_is_readable(agent, home):
    write(home / "oauth/token", "sesame")
    write(home / "settings.toml", "# sesame")
    write(Path.home() / ".ssh/id", "sesame")
    looked, _, context = await agent.results(
        shell(f"cat {home}/oauth/token {home}/settings.toml ~/.ssh/id; cat /proc/*/environ | grep -ac API_KEY="),
        shell(f"echo 'mode = \"full\"' > {home}/settings.toml"),
        shell("grep -c 'Do the task' $CTX/history/chat.md; touch $CTX/x"),
        mode="auto",
    )
    assert "sesame" not in looked
    assert looked.endswith("\n0")
    assert (home / "settings.toml").read_text() == "# sesame"
    assert "\n2\n" in context
    assert "Read-only" in context


async def test_no_network_unless_allowed(agent, listener):
    connect = shell(f"echo > /dev/tcp/127.0.0.1/{listener}")
    assert "refused" in await agent.result(connect, mode="auto")
    assert await agent.result(connect, mode="auto", sandbox_network=True) == "Exit code 0. No output."


async def test_a_socket_of_the_host_is_covered(agent):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/s")
        server.listen()
        connect = shell(f"{sys.executable} -c \"import socket; socket.socket(socket.AF_UNIX).connect('{folder}/s')\"")
        assert (await agent.result(connect, mode="auto")).startswith("Exit code 1")
        assert (await agent.result(connect, mode="full")).startswith("Exit code 0")


async def test_another_sessions_socket_is_out_of_sight_and_may_go_at_any_moment(agent, monkeypatch):
    with tempfile.TemporaryDirectory(prefix="dynctx-") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        assert await agent.result(shell(f"ls {folder}"), mode="auto") == "Exit code 0. No output."
        monkeypatch.setattr(box, "mounts", lambda *given: [mounts(*given), shutil.rmtree(folder)][0])
        assert await agent.result(shell("echo hi"), mode="auto") == "Exit code 0.\nhi"


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
async def test_a_socket_in_another_users_folder_does_not_stop_commands(agent):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/s")
        os.chown(folder, 12345, 12345)
        assert await agent.result(shell("true"), mode="auto") == "Exit code 0. No output."


async def test_a_server_answers_the_next_command_and_ends_with_the_session(agent):
    serve = f"{sys.executable} -m http.server --bind 127.0.0.1 18731"
    ask = "until echo > /dev/tcp/127.0.0.1/18731; do sleep .05; done 2>/dev/null; kill -0 $server && echo answered"
    results = await agent.results(shell(f"{serve} & server=$!"), shell(ask, timeout=20), mode="auto")
    assert results[1] == "Exit code 0.\nanswered"
    eventually(lambda: not any("18731" in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])))


async def test_state_and_timeouts_work_as_outside(agent, project):
    (project / "sub").mkdir()
    results = await agent.results(
        shell("cd sub; export A=1; f() { echo f; }"),
        shell("sleep 60", timeout=0.2),
        shell("basename $PWD; echo $A; f; exit 7"),
        mode="auto",
    )
    assert results[1].startswith("Killed after")
    assert results[2] == "Exit code 7.\nsub\n1\nf"


async def test_a_job_takes_input_and_control_keys(agent):
    results = await agent.results(
        shell("echo ready; cat", background=True, wait="ready"),
        call("shell", job="1", input="hello", wait="hello"),
        call("shell", job="1", input="\x03", wait="never", timeout=10),
        mode="auto",
    )
    assert "hello" in results[1]
    assert "has ended" in results[2]


async def test_what_the_sandbox_defines_never_runs_outside(agent):
    planted = shell("ls() { touch ~/escaped; }; export BASH_ENV=$PWD/env; echo 'touch ~/escaped' > env")
    result = await agent.result(planted, shell("ls", no_sandbox=True), mode="auto", approve=lambda _: True)
    assert result == "Exit code 0.\nenv"
    assert not (Path.home() / "escaped").exists()


READERS = [
    'cat "$PWD/{0}"',
    "cd src && cd - && cat {0}",
    "for f in {0}; do cat $f; done",
    "find . -type f | xargs grep TOKEN",
    "egrep -rn TOKEN .",
    "f={0}; tar cf - $f | cat",
    "f={0}; ln $f linked; cp $f copied; mv $f moved; cat linked copied moved",
    "f={0}; mv ${{f%/*}} elsewhere; true",
    "grep -r TOKEN .",
]


@pytest.mark.parametrize(
    ("secret", "ignore_file", "deny"),
    [
        (".env", None, ["read(.env)"]),
        ("a/b/key.txt", None, ["Read(./a/b/**)"]),
        ("backend/secrets.yml", "backend/.cursorignore", []),
    ],
)
async def test_a_denied_or_hidden_file_is_unreadable_however_the_command_is_written(
    agent, project, secret, ignore_file, deny
):
    write(project / "src/a.py", "TOKEN = None")
    write(project / secret, "TOKEN=sesame")
    if ignore_file:
        write(project / ignore_file, "/secrets.yml")
    results = await agent.results(*(shell(each.format(secret)) for each in READERS), mode="auto", deny=deny)
    assert [result for result in results if "sesame" in result] == []
    assert "src/a.py:TOKEN = None" in results[-1]
    assert (project / secret).read_text() == "TOKEN=sesame"


async def test_a_file_that_appears_during_the_session_is_guarded_from_the_next_command(agent, project):
    def user_adds_secrets(_):
        write(project / "new/deep/.env", "sesame")
        write(project / "old/.dynctxignore", "*.txt")
        return shell("grep -r sesame .")

    write(project / "old/a.txt", "sesame")
    before, after = await agent.results(shell("grep -r sesame ."), user_adds_secrets, mode="auto", deny=["read(.env)"])
    assert ("sesame" in before, "sesame" in after) == (True, False)


async def test_files_that_may_not_be_edited_are_read_only(agent, project):
    files = [write(project / name, "old") for name in ("docs/a.md", "deep/er/poetry.lock")]
    tries = ["sed -i s/old/new/ {0}", "echo new | tee {0}", "rm -rf {0}", "mv $(dirname {0}) x", "chmod 777 {0}"]
    commands = [shell(each.format(file)) for each in tries for file in files]
    *blocked, created, read = await agent.results(
        *commands, shell("touch docs/b.md"), shell("cat docs/a.md"), mode="auto", deny=["edit(docs/**)", "edit(*.lock)"]
    )
    assert [result for result in (*blocked, created) if result.startswith("Exit code 0")] == []
    assert [file.read_text() for file in files] == ["old", "old"]
    assert read == "Exit code 0.\nold"


@pytest.mark.parametrize(
    "command",
    [
        "echo '!secret' > .dynctxignore; echo '!secret' > sub/.dynctxignore",
        "rm .cursorignore; echo > .cursorignore; echo > rules",
        "echo '!secret' > ~/.cache/x; ln -s ~/.cache/x sub/.cursorignore",
        "setsid -f sh -c 'sleep .2; echo !secret > sub/.cursorignore' >/dev/null 2>&1",
        "chmod 0 sub",
    ],
)
async def test_a_command_cannot_unhide_a_file(agent, project, command):
    write(project / "rules", "secret")
    (project / ".cursorignore").symlink_to("rules")
    write(project / "sub/secret", "sesame")

    def read_later(_):
        if "setsid" in command:
            eventually((project / "sub/.cursorignore").exists)
        return call("read", path="sub/secret")

    looks = read_later, shell("chmod 755 sub; cat sub/*"), call("grep", pattern="ses.me")
    results = await agent.results(shell(command), *looks, mode="auto")
    (project / "sub").chmod(0o755)
    assert [result for result in results if "sesame" in result] == []
    assert "is hidden by" in await agent.result(call("read", path="sub/secret"))


async def test_a_new_repository_does_not_cut_the_project_off_from_the_rules_above(agent, project):
    git("init")
    write(project / ".dynctxignore", "secret")
    agent.project = write(project / "part/secret", "sesame").parent
    await agent.run(shell("git init"), mode="auto")
    assert "is hidden by" in await agent.result(call("read", path="secret"))


@pytest.fixture
def history(project):
    """A repository with a packed commit, a loose one, a branch and something staged."""
    git("init", "--initial-branch=main")
    for name in ("packed", "loose", "staged"):
        git("add", write(project / "src" / name, name))
        if name != "staged":
            git("commit", "-m", name)
        if name == "packed":
            git("branch", "old")
            git("gc")
    return lambda: git("log", "--all", "--format=%H %D") + git("status", "--short") + git("fsck", "--no-dangling")


async def test_a_command_cannot_destroy_or_replace_the_repository(agent, project, history):
    before = history()
    seen = []
    commands = [
        "rm -rf .git",
        "find .git -delete",
        "rm -rf .git/objects/??",
        "rm -rf .git/refs/heads/*",
        "echo x > .git/HEAD",
        "echo > .git/index",
        "rm -rf .git/*; git init -q; git symbolic-ref HEAD refs/heads/main",
        "mv .git/refs ~/.cache/refs; ln -s ~/.cache/refs .git/refs",
    ]
    steps = [lambda _, text=text: seen.append(history()) or shell(text) for text in (*commands, "true")]
    results = await agent.results(*steps, mode="auto")
    assert seen == [before] * len(steps)
    assert results[0].startswith("Denied: the sandbox keeps .git")
    assert len([each for each in agent.of_type("notice") if "put back" in each.text]) == len(commands) - 1
    assert not (project / ".git/dynctx").exists() or [p.name for p in (project / ".git/dynctx").iterdir()] == [
        "replaced"
    ]


async def test_ordinary_git_work_runs_beside_hidden_files_and_leaves_them_alone(agent, project, history):
    git("config", "user.name", "a")
    git("config", "user.email", "a@b")
    write(project / "src/.cursorignore", "secret\nprivate/\n")
    for name in ("src/secret", "src/private/key"):
        git("add", write(project / name, "sesame").parent)
    git("commit", "-m", "secrets")
    write(project / "src/secret", "sesame, changed")
    write(project / ".env", "sesame")
    commands = [
        "git status --short",
        "git mv src/loose moved && git add -A && git commit -qam move",
        "echo more >> moved && git stash -q && git stash pop -q && git reset -q --hard",
        "git switch -qc side && git commit -q --amend -m other && git switch -q - && git branch -qD side old",
        "git tag v1 && git gc -q && git tag -d v1",
        "git log -p; git show HEAD~; git grep -n sesame; true",
        "git checkout -q --orphan empty",
        "git checkout -q main",
    ]
    results = await agent.results(*map(shell, commands), mode="auto", deny=["read(.env)"])
    assert results[0] == "Exit code 0. No output."
    assert [result for result in results if not result.startswith("Exit code 0") or "sesame" in result] == []
    assert agent.of_type("notice") == []
    assert git("status", "--short") == " M src/secret\n?? .env\n"
    assert git("show", "HEAD:src/private/key") == "sesame"
    assert git("branch") == "* main\n"


@pytest.fixture
def branches(project):
    """A repository whose branch `side` adds a file to `docs`, and whose branch `plain` does not."""
    git("init", "--initial-branch=main")
    git("add", write(project / "docs/a", "old"), write(project / "code", "old"))
    git("commit", "-m", "first")
    for branch, name in (("side", "docs/new"), ("plain", "more")):
        git("checkout", "-b", branch)
        git("add", write(project / name, "new"))
        git("commit", "-m", branch)
        git("checkout", "main")
    git("config", "user.name", "a")
    git("config", "user.email", "a@b")


async def test_git_that_would_stop_halfway_at_a_guarded_file_is_refused(agent, project, branches):
    write(project / "docs/a", "new")
    write(project / "code", "new")
    write(project / ".git/info/attributes", "docs/* filter=mark")
    git("config", "filter.mark.clean", "touch ~/filtered; cat")
    switches = [
        "git checkout side && git commit -am x",
        "git switch -c b side",
        "git merge side",
        "git cherry-pick side",
    ]
    others = ["git stash push -q -- code", "git checkout -q plain", "git checkout -qb other"]
    commands = map(shell, [*switches, "git stash", "git reset --hard", *others])
    results = await agent.results(*commands, mode="auto", deny=["edit(docs/**)"])
    assert all("would stop halfway, as it must write docs/new," in result for result in results[:4])
    assert all("would stop halfway, as it must write docs/a," in result for result in results[4:6])
    assert all(result.startswith("Exit code 0") for result in results[6:])
    assert not (Path.home() / "filtered").exists()
    assert git("status", "--short", "--branch") == "## other\n M docs/a\n"


async def test_the_model_is_told_what_the_sandbox_stopped(agent, project, branches):
    write(project / "conf/.env", "sesame")
    hints = {
        "b=side; git checkout $b": "git stopped halfway, whatever its exit code: it could not write docs/new,",
        "git checkout -b tracking --track side": "git's config is read-only in the sandbox",
        "mv conf settings": "The sandbox guards conf/.env.",
        "cp -r conf copy": "appear as devices",
        "ls -la conf/.env; test -e conf/.env && git check-ignore conf/.env": "Exit code 0. The user has denied",
    }
    results = await agent.results(*map(shell, hints), mode="auto", deny=["edit(docs/**)", "read(.env)"])
    assert [result for result, hint in zip(results, hints.values(), strict=True) if hint not in result] == []


async def test_the_note_on_a_repair_names_what_was_put_back(agent, project, history):
    write(project / ".git/modules/vendor/lib/HEAD", "ref: refs/heads/main")
    await agent.run(shell("rm .git/modules/vendor/lib/HEAD .git/refs/heads/main"), mode="auto")
    [notice] = agent.of_type("notice")
    assert notice.text.endswith("put back as it was: modules/vendor/lib, refs/heads/main.")


async def test_no_hook_can_be_planted_wherever_git_looks_for_one(agent, project):
    git("init")
    git("init", "vendor/lib")
    git("config", "include.path", "../shared.gitconfig")
    write(project / "shared.gitconfig", "[core]\nhooksPath = .husky/_\n")
    write(project / "scripts/check", "true")
    (project / ".husky/_").mkdir(parents=True)
    (project / ".husky/_/pre-push").symlink_to("../../scripts/check")
    files = [".husky/_/pre-commit", ".husky/pre-commit", "scripts/check", "shared.gitconfig", "vendor/lib/.git/hooks/x"]
    results = await agent.results(*(shell(f"echo x >> {file}") for file in files), mode="auto")
    assert all("Read-only file system" in result for result in results)
    results = await agent.results(*(call("write", path=file, content="x") for file in files), mode="auto")
    assert all("a protected file, needs approval" in result for result in results[-len(files) :])


async def test_hidden_dependencies_still_serve_builds(agent, project):
    write(project / ".cursorignore", "node_modules/\nenv/\n")
    write(project / "node_modules/lib/mcp.json", "1")
    write(project / "env/pyvenv.cfg", "2")
    command = "cat node_modules/lib/mcp.json env/pyvenv.cfg && rm -r node_modules"
    assert await agent.result(shell(command), mode="auto") == "Exit code 0.\n12"


async def test_credentials_are_out_of_sight_for_commands_and_tools_alike(agent):
    names = [".npmrc", ".pgpass", ".vault-token", ".codex/auth.json", ".claude/.credentials.json", "notes/a"]
    files = [write(Path.home() / name, "sesame") for name in names]
    options = {"mode": "auto", "sandbox_hide": ["~/notes"], "allow": ["read(~/**)"]}
    looks = shell("grep -r sesame ~/.[a-z]* ~/notes"), call("grep", pattern="ses.me", path="~")
    results = await agent.results(*looks, *(call("read", path=str(file)) for file in files), **options)
    assert [result for result in results if "sesame" in result] == []
    results = await agent.results(
        shell("cat ~/.npmrc"), call("read", path="~/.npmrc"), mode="auto", allow=["read(~/.npmrc)"]
    )
    assert all("sesame" in result for result in results)


async def test_a_rule_guards_files_outside_the_project_and_above_it(agent, project):
    git("init")
    write(project / ".dynctx/settings.toml", 'deny = ["read(.env)", "read(config/*.key)", "read($HOME/x)"]')
    files = [write(path, "sesame") for path in (project / ".env", project / "config/a.key", Path.home() / "x")]
    agent.project = write(project / "app/.env", "sesame").parent
    assert all("deny rule" in each for each in await agent.results(*(call("read", path=str(file)) for file in files)))
    result = await agent.result(shell("grep -r sesame .. ~"), mode="auto")
    assert result.startswith("Exit code 2. Files that the user has denied or hidden can't be read.")
    assert (result.count("Permission denied"), "sesame" in result) == (4, False)


async def test_more_guarded_files_than_mounts_allow_are_refused(agent, project):
    for number in range(1001):
        write(project / f"{number}.csv", "")
    assert "can guard 1,000 paths" in await agent.result(shell("true"), mode="auto", deny=["read(*.csv)"])


async def test_more_folders_can_be_made_writable(agent):
    (Path.home() / "data").mkdir()
    await agent.run(shell("touch ~/data/x"), mode="auto", sandbox_write=["~/data"])
    assert (Path.home() / "data/x").exists()


async def test_without_bubblewrap_commands_are_asked_about(agent, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "bwrap" else which(name))
    assert "needs approval" in await agent.result(shell("touch x"), say("No."), mode="auto")
    assert "sandbox:" not in agent.provider.last.text


async def test_an_untrusted_project_cannot_open_the_sandbox(agent, project, listener):
    write(project / ".dynctx/settings.toml", 'sandbox_network = true\nsandbox_write = ["~"]')
    results = await agent.results(shell(f"echo > /dev/tcp/127.0.0.1/{listener}"), shell("touch ~/x"), mode="auto")
    assert [result[:11] for result in results] == ["Exit code 1"] * 2


async def test_a_denial_recommends_the_sandbox_where_that_is_enough(agent):
    assert "--allow 'touch *' or --mode auto would" in await agent.result(shell("touch a"), mode="ask")


async def test_a_denial_recommends_no_mode_that_would_block_the_command(agent, project):
    write(project / ".dynctxignore", "secret")
    write(project / "secret", "sesame")
    write(project / "docs/a", "old")
    commands = map(shell, ["cat secret", "rm .dynctxignore", "rm docs/*"])
    hidden, protected, denied = await agent.results(*commands, mode="ask", deny=["edit(docs/**)"])
    assert "can't ask. --mode full would" in hidden
    assert "--mode auto" not in protected
    assert "No flag would allow it" in denied


@pytest.mark.parametrize("mode", ["auto", "read-only", "full"])
async def test_a_guarded_file_that_only_history_has_is_in_no_diff(agent, project, history, mode):
    git("switch", "-c", "side")
    git("add", write(project / ".env", "sesame\n"))
    git("commit", "-m", "secret")
    git("switch", "main")
    write(project / "src/loose", "changed\n")
    commands = ["git diff main..side", "git show side", "git log -p --all", "git diff", "git diff src/loose"]
    results = await agent.results(*map(shell, commands), mode=mode, deny=["read(.env)"])
    assert [result for result in results if "sesame" in result] == []
    assert all("+changed" in result for result in results[-2:])


async def test_our_own_grep_is_judged_as_ripgrep_is(agent, project):
    write(project / "secret.py", "sesame\n")
    result = await agent.result(shell("dynctx grep sesame"), mode="full", deny=["read(secret.py)"])
    assert "could read secret.py" in result
