"""Driving dynctx as its users do: through `Harness` and the command line."""

import json
import subprocess
import sys
import time

import psutil
from click.testing import CliRunner
from loopback import say

from dynctx import Harness
from dynctx.cli import main
from dynctx.store.sessions import find_session

ANTHROPIC = "anthropic:claude-sonnet-5-5"
CHAT = "openai:gpt-4.1"
RESPONSES = "openai:gpt-6.1-sol"
ROUTES = [ANTHROPIC, CHAT, RESPONSES]

DYNCTX = [sys.executable, "-m", "dynctx"]


class Agent:
    def __init__(self, project, provider, model):
        self.project = project
        self.provider = provider
        self.model = model
        self.events = []

    def harness(self, **options):
        return Harness(self.project, **{"model": self.model, "mode": "full", **options})

    async def run(self, *replies, prompt="Do the task.", **options):
        """One run of a session, in which the model gives `replies`. Returns its `Result`."""
        self.provider.play(*replies)
        async with self.harness(**options) as harness:
            self.events = [event async for event in harness.stream(prompt)]
        return self.events[-1]

    async def results(self, *replies, **options):
        """The tool results, as the provider received them."""
        result = await self.run(*replies, **options)
        assert result.status == "done", result.reason
        return self.provider.last.results

    async def result(self, *replies, **options):
        return (await self.results(*replies, **options))[-1]

    def of_type(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def folder(self):
        return find_session(self.project, None)

    def context(self, pointer):
        return self.folder.context / pointer.removeprefix("$CTX/")


def is_summary_request(request):
    return "replaced by your summary" in request.blocks[-1].text


def summarising(provider, script, summary=None):
    """Replies that follow `script`, and answer any request for a summary, wherever it comes."""
    remaining = iter(script)

    def reply(request):
        provider.play(reply)
        if is_summary_request(request):
            return summary or say("A summary.")
        step = next(remaining, None) or provider.stop_script() or say("Done.")
        return step(request) if callable(step) else step

    return [reply]


def cli(*arguments):
    """In this process, for commands that need no terminal or signals."""
    return CliRunner().invoke(main, arguments, catch_exceptions=False)


def commands(group=main, path=()):
    yield path, group
    for name, command in getattr(group, "commands", {}).items():
        yield from commands(command, (*path, name))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def git(*words):
    identity = ["-c", "user.name=a", "-c", "user.email=a@b"]
    return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout


def claude_settings(folder, name="settings.json", **settings):
    return write(folder / ".claude" / name, json.dumps(settings))
