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

from dynctx.config import Settings
from dynctx.sandbox import box
from dynctx.sandbox.box import Sandbox
from dynctx.sandbox.mounts import mounts


@pytest.fixture(autouse=True)
def sandbox(monkeypatch, home, project):
    monkeypatch.delenv("DYNCTX_SANDBOX")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    box = Sandbox(project, Settings())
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
    again, asked = shell("touch ~/x", no_sandbox=True), []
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


async def test_deny_rules_and_hidden_files_still_hold(agent, project):
    write(project / ".dynctxignore", "secret")
    write(project / "secret", "sesame")
    results = await agent.results(
        shell("rm -r x"), shell("cat secret"), shell("grep -r sesame ."), mode="auto", deny=["rm *"]
    )
    assert [result.split()[0] for result in results] == ["Denied:"] * 3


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
