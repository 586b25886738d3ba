"""The real program on a terminal: the time to its first answer to a key, and to later ones.

Targets: 0.7 s from launch; 50 ms for a key while text streams, and after 2,000 messages.
"""

import argparse
import itertools
import statistics
import sys
import time
from contextlib import contextmanager, suppress

import pexpect
from rig import MODEL, Provider, call, calls, dynctx, isolated, say, scratch

PROGRAM = [sys.executable, "-m", "dynctx", "--mode", "full"]
LETTERS = itertools.cycle("αβγδεζηθικλμνξπρστφχψω")
PARAGRAPH = "Some **bold** words and `code`, long enough to wrap on a narrow screen, as a model writes them. " * 3
CODE = "".join(f"def step_{n}(value: int) -> str:\n    return f'{{value}} of {n}'  # A comment\n" for n in range(60))
ANSWER = f"## A heading\n\n{PARAGRAPH}\n\n- One point\n- Another\n\n```python\n{CODE}```\n\n"


@contextmanager
def terminal(command, project, provider, size=(50, 200)):
    (home := project.parent / "home").mkdir(exist_ok=True)
    environment = isolated(provider, home, project) | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
    child = pexpect.spawn(
        command[0], command[1:], cwd=project, env=environment, dimensions=size, encoding="utf-8", echo=False, timeout=60
    )
    child.maxread = 1 << 16
    child.delaybeforesend = None
    child.delayafterread = None
    try:
        yield child
    finally:
        child.terminate(force=True)


def idle(child, seconds):
    deadline = time.perf_counter() + seconds
    while (left := deadline - time.perf_counter()) > 0:
        with suppress(pexpect.TIMEOUT):
            child.read_nonblocking(1 << 16, left)


def key_times(child, count):
    """From writing a letter to reading it back, drawn. Each is rubbed out before the next."""
    times = []
    for letter in itertools.islice(LETTERS, count):
        start = time.perf_counter()
        child.send(letter)
        child.expect_exact(letter)
        times.append((time.perf_counter() - start) * 1000)
        child.send("\x7f")
        idle(child, 0.08)
    middle = statistics.median(times)
    high = sorted(times)[count * 95 // 100]
    return f"median {middle:.0f} ms, 95th percentile {high:.0f}, worst {max(times):.0f}"


def launch(command, raw_mode):
    """A key is sent as soon as the program takes over the terminal."""
    with scratch() as project, Provider() as provider:
        start = time.perf_counter()
        with terminal(command, project, provider) as child:
            child.expect_exact(raw_mode)
            child.send("λ")
            child.expect_exact("λ")
            painted = time.perf_counter() - start
            child.expect_exact(MODEL)
            return painted, time.perf_counter() - start


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--pi", help="the pi executable, to measure its launch in the same run")
pi = parser.parse_args().pi
programs = {"dynctx": PROGRAM, **({"pi": [pi, "--provider", "anthropic", "--model", MODEL]} if pi else {})}
runs = [{name: launch(command, "\x1b[?2004h") for name, command in programs.items()} for _ in range(8)][1:]
for name in programs:
    painted, ready = (statistics.median(times) for times in zip(*(run[name] for run in runs), strict=True))
    print(f"{name}: draws a key {painted:.2f} s after launch, and has its session after {ready:.2f} s")

with scratch() as project:
    (project / "a.txt").write_text("A line.\n" * 20)
    steps = [calls(call("read", path="a.txt"), text=f"Step {n}. {PARAGRAPH}") for n in range(1000)]
    (home := project.parent / "home").mkdir()
    dynctx().run(project, *steps, keep_requests=False, home=home)
    for name, flags in (
        ("A new session", []),
        ("After 2,000 messages", ["--resume", next(home.glob("*/*/sessions/*")).name]),
    ):
        with Provider() as provider, terminal([*PROGRAM, *flags], project, provider) as child:
            child.expect_exact("Starting")
            print(f"{name}, while it starts: {key_times(child, 15)}")
            child.send("/usage\r")
            child.expect_exact("estimates.")
            idle(child, 1)
            print(f"{name}, idle: {key_times(child, 100)}")
            provider.play(say(ANSWER * 10, pace=0.01))
            child.send("Go.\r")
            child.expect_exact("A heading")
            print(f"{name}, streaming 1,200 characters a second: {key_times(child, 150)}")
            child.expect_exact(" s · esc")  # It was still streaming.
