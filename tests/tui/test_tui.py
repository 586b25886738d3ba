"""The terminal UI under Textual's pilot, and once as the real program."""

import asyncio
import os
import re
import time
from contextlib import asynccontextmanager

import pexpect
import pytest
from hypothesis import given
from hypothesis import strategies as st
from loopback import Failure, call, calls, say
from support import ANTHROPIC, DYNCTX, cli, write
from textual import events

from dynctx.tui import app as app_module
from dynctx.tui.commands import demo
from dynctx.tui.fuzzy import fuzzy
from dynctx.tui.launch import build_app
from dynctx.tui.render.markdown import StreamedMarkdown

HOSTILE = "[bold red]a[/] [@click=app.quit]b[/] <b>c</b> \x1b[2J\x1b]0;d\x07 \u202e"
MARKDOWN = """\
## Found it

The **limit** in `a.py` was wrong:

1. First
2. Second
   - nested

```python
if grams <= limit:  # inclusive
    return price
```

| File | Change |
|---|---|
| a.py | one character |
"""


class User:
    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.app.screen._compositor.render_strips())

    @property
    def stable_screen(self):
        """Without what differs from run to run: times, and counts that depend on the project's path."""
        return re.sub(r"(?m)^ dynctx  .*|\d+ requests? ·.*| +[━─]{10} \d.*", "…", self.screen)

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not (condition in self.screen if isinstance(condition, str) else condition()):
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)

    async def settle(self):
        await self.pilot.pause()
        await self.until(lambda: self.app.controller and not self.app.controller.busy)
        await self.pilot.pause()

    async def press(self, *keys):
        await self.pilot.press(*keys)

    async def burst(self, *keys):
        """All at once, as they come over a slow link."""
        for key in keys:
            self.app.post_message(events.Key(key, key if len(key) == 1 else None))
        await self.pilot.pause()

    async def paste(self, text):
        self.app.post_message(events.Paste(text))
        await self.pilot.pause()

    async def send(self, text, key="enter"):
        await self.paste(text)
        await self.press(key)

    async def do(self, text):
        await self.send(text)
        await self.settle()

    async def click(self, text):
        y, line = next((y, line) for y, line in enumerate(self.screen.split("\n")) if text in line)
        await self.pilot.click(offset=(line.index(text) + 1, y))


@pytest.fixture
def opened(project, monkeypatch):
    monkeypatch.setattr(app_module, "_TYPING_PAUSE", 0)
    monkeypatch.setattr(app_module, "_IGNORE_KEYS_SECONDS", 0)

    @asynccontextmanager
    async def open_app(prompt="", *, size=(80, 24), ready=True, **options):
        app = build_app(project, {"mode": "full", **options}, prompt)
        async with app.run_test(size=size) as pilot:
            user = User(app, pilot)
            if ready:
                await user.settle()
            yield user

    return open_app


def waiting_command(project):
    return call("shell", command="echo live-$((1+1)); until [ -e go ]; do sleep .02; done"), (project / "go").touch


async def test_a_turn_as_it_is_shown_and_unfolded(opened, provider, project, snapshot):
    write(project / "a.py", "if grams < limit:\n    return price\n")
    provider.play(
        calls(call("read", path="a.py"), thinking="First this.\nThen that.", text="Looking."),
        call("edit", path="a.py", old="<", new="<="),
        call("shell", command="seq 10; exit 1"),
        call("explore", task="Where is the limit?"),
        call("grep", pattern="limit"),
        say("In a.py:1."),
        say(MARKDOWN),
    )
    async with opened("Fix it.", size=(80, 64)) as user:
        assert user.stable_screen == snapshot
        await user.click("Thinking")
        await user.until("First this.")
        await user.press("ctrl+o")
        await user.until("1   if grams < limit:")
    async with opened(size=(80, 64), resume=True) as user:
        assert "1 + if grams <= limit:" in user.screen


async def test_approvals(opened, provider, project, snapshot):
    provider.play(*(call("shell", command=each) for each in ("touch a", "touch b", "touch c", "rm a")))
    provider.play(call("write", path="d", content="one\ntwo\n"))
    async with opened("Go.", mode="ask", ready=False) as user:
        await user.until(lambda: "$ touch a" in user.screen and "Running" not in user.screen)
        await user.pilot.pause()
        assert user.stable_screen == snapshot
        await user.press("enter")
        await user.until("$ touch b")
        await user.press("2")
        await user.until("$ rm a")
        await user.press("3", *"Keep it", "enter")
        await user.until("2 + two")
        await user.press("escape")
        await user.until("Interrupted.")
    assert provider.last.results[-1] == "The user denied this: Keep it"
    assert sorted(path.name for path in project.iterdir()) == ["a", "b", "c"]


async def test_typing_that_runs_into_an_approval_does_not_answer_it(opened, provider, project, monkeypatch):
    monkeypatch.setattr(app_module, "_IGNORE_KEYS_SECONDS", 30)
    provider.play(call("shell", command="touch a"))
    async with opened("Go.", mode="ask", ready=False) as user:
        await user.until("$ touch a")
        await user.press(*"use v1", "enter")
        await user.paste(" now")
        await user.press("escape")
        await user.until("Interrupted.")
        assert (user.app.prompt.text, list(project.iterdir())) == ("use v1 now", [])


async def test_a_long_command_can_be_read_to_its_end_before_it_is_approved(opened, provider):
    provider.play(call("shell", command="true\n" * 30 + "touch the-end"))
    async with opened("Go.", mode="ask", ready=False) as user:
        await user.until("There is more")
        await user.press(*["pagedown"] * 3)
        await user.until("   touch the-end")


async def test_live_output_steering_and_queueing(opened, provider, project):
    command, release = waiting_command(project)
    provider.play(command, say("First answer."), say("Second answer."))
    async with opened("Go.", ready=False) as user:
        await user.until("live-2")
        await user.send("Afterwards.", "tab")
        await user.send("Steer.")
        await user.until("steering: Steer.")
        assert "queued: Afterwards." in user.screen
        release()
        await user.until("Second answer.")
    assert [request.blocks[-1].text for request in provider.requests[1:]] == ["Steer.", "Afterwards."]


async def test_escape_keeps_what_arrived_and_what_was_waiting(opened, provider):
    provider.play(say("Half of it. The rest.", cut_after="Half of it.", cut_by="hang"))
    async with opened("Go.", ready=False) as user:
        await user.until("Half of it.")
        await user.send("Waiting.")
        await user.press(*"abc", "escape")
        await user.until("Interrupted.")
        assert (user.app.prompt.text, user.screen.count("Half of it.")) == ("Waiting.\nabc", 1)
        await user.press("enter")
        await user.until("Done.")
    assert "Half of it." in provider.last.text
    assert provider.last.text.count("Waiting.") == 1


async def test_lines_history_pastes_and_mentions(opened, provider, project):
    write(project / "src/shipping_rates.py", "RATE = 7")
    async with opened() as user:
        await user.press("a", "ctrl+j", "b", "backslash", "enter", *"c @shra")
        await user.until("› @src/shipping_rates.py")
        await user.press("tab")
        await user.paste("pasted line\r\n" * 500)
        await user.paste("another\n" * 500)
        await user.press("backspace")
        typed = "a\nb\nc @src/shipping_rates.py [paste 1: 500 lines]"
        assert user.app.prompt.text == typed
        await user.press("enter")
        await user.settle()
    assert "RATE = 7" in provider.last.text
    assert "(500 lines, 6,000 bytes) is in $CTX/inputs/1.txt" in provider.last.text
    async with opened() as user:
        await user.press("x", "up")
        assert (user.app.prompt.text, len(*user.app.prompt.draft.pastes.values())) == (typed, 6000)
        await user.press("down")
        assert user.app.prompt.text == "x"


async def test_keys_that_arrive_together_keep_their_order(opened, provider):
    provider.play(call("shell", command="touch a"))
    async with opened(mode="ask") as user:
        await user.burst(*"old", "ctrl+c", *"ab", "backspace", "c", "left", "left", "X", "ctrl+d", "end", "Y", "enter")
        await user.until("$ touch a")
        await user.until(lambda: user.app.dialog and user.app.dialog.has_focus)
        await user.burst("3", *"nox", "backspace", *"pe", "enter")
        await user.settle()
    assert "XcY" in provider.requests[0].user_text
    assert "nope" in provider.last.result


async def test_escape_on_an_approval_tells_the_model_that_it_was_not_given(opened, provider, project):
    provider.play(call("shell", command="touch a"))
    async with opened("Go.", mode="ask", ready=False) as user:
        await user.until("Run this command?")
        await user.press("escape")
        await user.until("Interrupted.")
        await user.do("Why not?")
    assert provider.last.results == ["Not approved: the user stopped the run while it waited for approval."]
    assert not (project / "a").exists()


async def test_an_own_command_becomes_a_terminal_log(opened, provider):
    provider.play(call("read", path="$CTX/terminals/user-1.log"))
    async with opened() as user:
        await user.do("!echo $((6*7)); exit 3")
        assert "└ 42" in user.screen
        await user.send("!sleep 60")
        await user.until("Running your command")
        await user.press("escape")
        await user.do("Why?")
    assert "42\n" in provider.last.result
    assert "exit code 3" in provider.last.result


async def test_commands_complete_and_mistakes_lose_nothing(opened, provider, project, snapshot):
    write(project / ".agents/skills/zebra/SKILL.md", "---\ndescription: Stripes\n---\nPaint stripes.")
    async with opened() as user:
        await user.press(*"/mo")
        await user.until("/model")
        assert user.stable_screen == snapshot
        await user.press("enter")
        await user.until("› 1. full")
        await user.press("2")
        await user.until("· read-only")
        await user.press("shift+tab")
        await user.until("· ask")
        await user.do("/mode auto")
        await user.until("no sandbox: asks")
        await user.do("/udno that")
        assert ("Did you mean /undo?" in user.screen, user.app.prompt.text) == (True, "/udno that")
        await user.press("ctrl+c", *"/zeb")
        await user.until("Stripes")
        await user.press("tab", "enter")
        await user.settle()
        assert "Paint stripes." in provider.last.text
        provider.play(Failure(401, "bad key"))
        await user.do("Again.")
        assert "bad key" in user.screen
        for command, shown in {"/usage": "Total", "/mcp": "no MCP servers", "/skills": "/zebra"}.items():
            await user.do(command)
            await user.until(shown)
        await user.do("/export notes.md")
        await user.until("Wrote")
        assert "Again." in (project / "notes.md").read_text()
        await user.do("/export notes.md")
        await user.until("Give another name")
        await user.do("/model openai:gpt-4.1")
        await user.do("/compact")
        assert ("Summarised steps" in user.screen, provider.last.body["model"]) == (True, "gpt-4.1")
        await user.do("/help")
        await user.until("/redo")


async def test_undo_warns_and_redo_takes_it_back(opened, provider, project, snapshot):
    provider.play(call("shell", command="echo 1 > a; echo 1 > b"), say("Made them."))
    async with opened("Make files.") as user:
        await user.do("/diff")
        await user.until("1 + 1")
        await user.press("escape")
        write(project / "b", "mine")
        await user.send("/undo")
        await user.until(lambda: "discard the later changes" in user.screen and "interrupts" not in user.screen)
        await user.pilot.pause()
        assert user.stable_screen == snapshot
        await user.press("2")
        await user.until("Undid")
        assert (list(project.iterdir()), "Made them." in user.screen) == ([], False)
        await user.send("/redo")
        await user.until("1. Redo")
        await user.press("enter")
        await user.until("Made them.")
    assert (project / "b").read_text() == "mine"


async def test_a_plan_is_changed_and_then_approved(opened, provider, project):
    provider.play(say("- [ ] One"), say("- [ ] Two"), call("write", path="a", content="a"), say("Carried out."))
    async with opened("/plan Add a file.", ready=False) as user:
        await user.until("Approve this plan?")
        await user.until("· plan")
        await user.press("2", *"Two", "enter")
        await user.until(lambda: "☐ Two" in user.screen and "Approve this plan?" in user.screen)
        await user.press("1")
        await user.until("Carried out.")
        await user.until("· full")
        await user.send("/undo")
        await user.until("delete  a")
        await user.press("1")
        await user.until("· plan")
        await user.send("/redo")
        await user.until("restore a")
        await user.press("1")
        await user.until("· full")
    assert (project / "a").exists()


async def test_new_and_resume(opened, provider):
    async with opened("The first task.") as user:
        await user.do("/resume nonsense")
        assert "No session of this project matches" in user.screen
        await user.do("/new")
        assert "The first task." not in user.screen
        await user.send("/resume")
        await user.until("The first task.")
        await user.press("enter")
        await user.until("Done.")
        await user.do("More.")
    assert "The first task." in provider.last.text


async def test_the_context_panel_and_the_browser(opened, provider):
    provider.play(call("shell", command="seq 50000"), call("read", path="$CTX/outputs/1.txt", limit=50))
    async with opened("Go.", size=(200, 50)) as user:
        await user.until("3 steps")
        assert re.search(r"outputs +1\d\d,\d{3} +\d{3}\n", user.screen)
        assert user.app.controller.stats.sizes.total() == pytest.approx(provider.bills[-1]["input_tokens"], abs=10)
        await user.click("$CTX/outputs/1.txt")
        await user.until("50,000 lines")
        await user.send("/31415")
        await user.until("31415 31415")
        await user.press("ctrl+u", *"chat")
        await user.until("$CTX/history/chat.md")
        await user.press("escape")
        await user.pilot.resize_terminal(80, 24)
        await user.until(lambda: "3 steps" not in user.screen)
        await user.press("ctrl+t")
        await user.until("3 steps")


async def test_trust_is_asked_once_and_starts_nothing_before(opened, provider, project):
    write(project / ".mcp.json", '{"mcpServers": {"x": {"command": "touch", "args": ["started"]}}}')
    write(project / ".dynctx/settings.toml", 'allow = ["rm *"]')
    async with opened(ready=False) as user:
        await user.until('"args": ["started"]')
        assert "allow = ['rm *']" in user.screen
        await user.press("enter")
        await user.settle()
    async with opened() as user:
        assert not (project / "started").exists()
        await user.send("/trust")
        await user.until("Trust what")
        await user.press("2")
        await user.do("/new")
        await user.until((project / "started").exists)


async def test_with_no_model_it_says_what_to_set_and_plays_the_demo(opened, project, monkeypatch, snapshot):
    monkeypatch.setattr(demo, "_PACE", 0)
    async with opened("Kept.", ready=False) as user:
        await user.until(
            lambda: "Play the demo" in user.screen and "Starting" not in user.screen and "interrupts" not in user.screen
        )
        await user.pilot.pause()
        assert user.stable_screen == snapshot
        await user.press("enter")
        await user.until("Fixed and closed")
        assert user.app.prompt.text == "Kept."
        await user.press("ctrl+c")
        await user.do("/new")
        await user.until("No session")
    assert list(project.iterdir()) == []


async def test_markup_and_escape_codes_stay_text(opened, provider, project):
    write(project / f"name{HOSTILE[:11]}\x1b", HOSTILE)
    provider.play(calls(call("write", path=HOSTILE.replace("/", ""), content=HOSTILE), text=HOSTILE, thinking=HOSTILE))
    async with opened(HOSTILE, size=(200, 50), mode="ask", ready=False) as user:
        await user.until("Yes, once")
        asked = user.screen
        await user.press("1")
        await user.settle()
        await user.press("ctrl+o", *"@name")
        await user.until(r"name[bold red]a\x1b")
        for screen in (asked, user.screen):
            assert screen.count(r"[bold red]a[/] [@click=app.quit]b[/] <b>c</b> \x1b[2J\x1b]0;d\x07 \u202e") >= 4
            assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", screen)


async def test_scrolling_stays_put_while_more_arrives(opened, provider):
    provider.play(say("".join(f"Line {number}.\n\n" for number in range(100))))
    async with opened("Go.") as user:
        await user.press("ctrl+home")
        await user.until("more below")
        user.app.action_command("usage")
        await user.pilot.pause(0.1)
        assert "Line 0." in user.screen
        await user.press(*["pagedown"] * 15)
        await user.until("Totals are")


@given(st.lists(st.integers(0, len(MARKDOWN) * 2), max_size=8))
def test_streamed_markdown_ends_as_the_whole_would_be_drawn(cuts):
    text = f"{MARKDOWN}\n{MARKDOWN}"
    streamed = StreamedMarkdown(60)
    for cut in sorted(cuts):
        streamed.draw(text[:cut])
    assert [row.text for row in streamed.draw(text)] == [row.text for row in StreamedMarkdown(60).draw(text)]


def test_fuzzy_prefers_the_files_own_name():
    names = ["app/views.py", "a/p/p.txt", "src/tui/app.py", "docs/mapping.md", "b[^]-\\.py"]
    assert fuzzy("APP", names, 9) == ["src/tui/app.py", "docs/mapping.md", "app/views.py", "a/p/p.txt"]
    assert fuzzy("[^]-\\", names, 9) == names[-1:]


def test_without_a_terminal_or_with_a_slip_it_says_what_to_run(project):
    assert "dynctx run PROMPT" in cli("Fix it").output
    assert "Did you mean `dynctx search`?" in cli("serach", "x").output


def test_the_real_program_edits_notifies_and_leaves_cleanly(project, provider):
    provider.play(say("The answer."))
    editor = {"TERM": "xterm-256color", "VISUAL": "echo from-the-editor >", "NO_COLOR": "1"}
    child = pexpect.spawn(DYNCTX[0], [*DYNCTX[1:], "-m", ANTHROPIC], env=os.environ | editor, encoding="utf-8")
    child.expect_exact("claude-sonnet")
    child.send("\x07")
    child.expect_exact("from-the-editor")
    child.send("\r\x1b[O")  # Enter, and the window loses the focus.
    child.expect_exact("\x1b]9;dynctx: The answer.")
    assert not re.search(r"\x1b\[(\d+;)*(3[0-8]|4[0-8])[;m]", child.before)
    child.send("\x04")
    child.expect_exact("dynctx --resume")
    child.expect(pexpect.EOF)
    assert child.wait() == 0


@pytest.mark.parametrize(("part", "files", "messages"), [("1", "a", 1), ("2", "abc", 1), ("3", "a", 3)])
async def test_rewind_takes_back_the_files_the_conversation_or_both(opened, provider, project, part, files, messages):
    def state():
        return "".join(sorted(file.name for file in project.iterdir())), provider.last.user_text.count("Write ")

    async with opened(size=(80, 50)) as user:
        for name in "abc":
            provider.play(call("write", path=name, content="x"), say("Written."))
            await user.do(f"Write {name}")
        await user.send("/rewind")
        await user.until("before which message?")
        await user.press("2")
        await user.until("Take back what")
        await user.press(part)
        for name in "cb" if part != "2" else "":
            await user.until(f"delete  {name}")
            await user.press("1")
        await user.until("Took back 2 turns")
        await user.settle()
        assert user.app.prompt.text == ("" if part == "3" else "Write b")
        if part == "3":
            await user.send("/redo")
            await user.until("restore b")
            await user.press("1")
            await user.settle()
            assert (project / "b").exists()
            (project / "b").unlink()
        user.app.prompt.clear()
        await user.do("And?")
        assert state() == (files, messages)


async def test_any_plan_can_be_approved_into_auto_and_is_pinned(opened, provider, project):
    tick = call("edit", path="$CTX/todo.md", old="[ ] Parse", new="[x] Parse")
    provider.play(say("1. Parse it\n2. Test it"), call("write", path="a", content="x"), tick)
    async with opened(mode="ask", size=(80, 40)) as user:
        await user.send("/plan Do it")
        await user.until("Approve this plan?")
        await user.press("3")
        await user.until("Checklist: 1 of 2 done\n   [x] Parse it\n   [ ] Test it")
        assert (project / "a").exists()


async def test_a_running_command_is_sent_to_the_background(opened, provider, project):
    command, finish = waiting_command(project)
    provider.play(command, lambda _: finish() or call("shell", job="1", wait="never"))
    async with opened("Go.", ready=False) as user:
        await user.until("live-2")
        await user.press("ctrl+b")
        await user.settle()
    sent, ended = provider.last.results
    assert ("sent it to the background" in sent, "job-1" in sent, "live-2" in sent) == (True, True, True)
    assert "xit code 0" in ended


async def test_everyday_commands_and_the_history_search(opened, provider, project):
    write(project / ".env", "hunter2")
    async with opened(size=(100, 50)) as user:
        provider.play(say("First answer."))
        await user.do("mend the parser")
        for text in ("/copy", "/effort low", "/model opus", "/permissions deny read(.env)", "/permissions", "/undo 3"):
            await user.do(text)
        await user.until("/undo takes no argument")
        assert user.app.clipboard == "First answer."
        assert re.search(r"deny +read\(.env\)", user.screen)
        provider.play(call("read", path=".env"))
        await user.do("/init in French")
        assert ("opus" in provider.last.model, provider.last.body["output_config"]["effort"]) == (True, "low")
        assert ("in French" in provider.last.user_text, provider.last.result[:6]) == (True, "Denied")
        await user.press("ctrl+r", *"PARS")
        await user.until("› mend the parser")
        await user.press("enter")
        assert user.app.prompt.text == "mend the parser"


async def test_a_choice_made_with_the_arrows_still_asks_for_its_text(opened, provider):
    provider.play(call("shell", command="touch a"))
    async with opened("Go.", mode="ask", ready=False) as user:
        await user.until("Run this command?")
        await user.press("up", "enter", *"no", "enter")
        await user.settle()
    assert provider.last.result == "The user denied this: no"
