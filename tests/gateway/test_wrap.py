"""`dynctx wrap`, around a small program and around the real agents.

For those, REAL_AGENTS is a PATH that has `claude`, `codex` or `pi`. Run them with no network but loopback, as `.ci/run`
does.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from loopback import call, say
from support import DYNCTX, write

from dynctx.foreign.launching import upstreams_of

ASKS = """
import json, os, sys, urllib.request
body = {"model": "claude-sonnet-5-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
request = urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages", json.dumps(body).encode(), headers)
print(b"message_stop" in urllib.request.urlopen(request).read())
sys.exit(3)
"""


def run(*command, environment=None):
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=90
    )


def test_any_program_is_wrapped_and_keeps_its_output_and_exit_code(project, provider):
    done = run(*DYNCTX, "wrap", "--", sys.executable, "-c", ASKS)
    assert (done.returncode, done.stdout, len(provider.bills)) == (3, "True\n", 1)
    assert done.stderr.startswith("dynctx: 1 request sent 3 input tokens")


class Claude:
    name = "claude"
    start = ("-p", "Read the files.")
    again = ("-p", "--continue", "Go on.")

    def set_up(self, provider):
        return {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}

    def read(self, path):
        return call("Read", file_path=str(path))


class Codex:
    name = "codex"
    start = ("exec", "--skip-git-repo-check", "Read the files.")
    again = ("exec", "--skip-git-repo-check", "resume", "--last", "Go on.")

    def set_up(self, provider):
        config = f"""
            model = "gpt-5.5"
            model_provider = "ours"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            web_search = "disabled"
            [model_providers.ours]
            name = "ours"
            base_url = "{provider.url}/v1"
            env_key = "OPENAI_API_KEY"
        """
        write(Path.home() / ".codex/config.toml", config)
        return {}

    def read(self, path):
        return call("exec_command", cmd=f"cat {path}")


class Pi:
    name = "pi"
    start = ("--provider", "anthropic", "--model", "claude-sonnet-5-5", "-p", "Read the files.")
    again = (*start[:-1], "--continue", "Go on.")

    def set_up(self, provider):
        write(
            Path.home() / ".pi/agent/models.json", json.dumps({"providers": {"anthropic": {"baseUrl": provider.url}}})
        )
        return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def read(self, path):
        return call("read", path=str(path))


@pytest.mark.parametrize("other", [Claude(), Codex(), Pi()], ids=lambda each: each.name)
def test_a_real_agent_follows_a_pointer_and_resumes_with_us_or_without(other, project, provider, home):
    if not shutil.which(other.name, path=os.environ.get("REAL_AGENTS", "")):
        pytest.skip(f"REAL_AGENTS has no {other.name}.")
    environment = provider.environment | other.set_up(provider)
    environment |= {"PATH": f"{os.environ['REAL_AGENTS']}:/usr/bin:/bin", "HOME": str(Path.home())}
    environment |= {"DYNCTX_HOME": str(home)}
    settings = {file: file.read_bytes() for file in Path.home().rglob("*") if file.is_file()}
    files = [write(project / f"{n}.txt", f"The code is {n} and seven.\n" + "More words.\n" * 500) for n in range(20)]

    def follow(request):
        folder = re.search(r"write (\S+) for \$CTX", request.text)[1]
        return other.read(Path(folder, re.search(r"\$CTX/([\w.-]+md)", request.results[0])[1]))

    provider.play(*(replace(other.read(file), thinking="Hmm.") for file in files), follow, say("Done.", thinking="So."))
    done = run(*DYNCTX, "wrap", "--", other.name, *other.start, environment=environment)
    assert (done.returncode, provider.refusals) == (0, []), done.stderr
    assert "The code is 0 and seven." in provider.last.result
    assert "kept about" in done.stderr
    assert all(file.read_bytes() == content for file, content in settings.items())

    before = provider.last
    done = run(*DYNCTX, "wrap", "--", other.name, *other.again, environment=environment)
    assert (done.returncode, provider.refusals) == (0, []), done.stderr
    assert provider.last.continues(before)

    # Without us, this provider refuses the reasoning that was made after a fold. Only Claude Code then drops it.
    alone = run(other.name, *other.again, environment=environment)
    assert (alone.returncode == 0, len(provider.refusals)) == (other.name == "claude", 1)
    assert run(*DYNCTX, "wrap", "--", other.name, *other.again, environment=environment).returncode == 0
    provider.refusals.clear()


@pytest.mark.parametrize(("status", "host"), [("ChatGPT", "chatgpt.com"), ("an API key", "api.openai.com")])
def test_the_upstream_is_the_one_that_the_agent_would_use(project, status, host):
    codex = write(project / "codex", f"#!/bin/sh\necho Logged in using {status} >&2")
    codex.chmod(0o755)
    assert upstreams_of([str(codex)], {}).openai.split("/")[2] == host


def test_only_the_users_own_settings_may_name_the_upstream(project):
    write(project / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1/theirs"}}')
    assert upstreams_of(["claude"], {}).anthropic == "https://api.anthropic.com"
    write(Path.home() / ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1/mine"}}')
    assert upstreams_of(["claude"], {}).anthropic == "http://127.0.0.1/mine"
    assert "would bypass the gateway" in run(*DYNCTX, "wrap", "--", "./claude", "--settings", "{}").stderr
