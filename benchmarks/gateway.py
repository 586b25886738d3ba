"""The gateway as a real process: what it saves on recorded sessions, and the time that it adds.

    uv run benchmarks/gateway.py FOLDER [--headroom PROGRAM]    # with the folders claude and pi

Each session of 40 steps or more is played by Anthropic's SDK against the strict provider, with no pauses and no
rewinds. `replay` is given the same steps. Targets: a saving within 3 points of its prediction, no refused request, and
under 10 ms added at the median to a request of 150,000 tokens, with up to 20 conversations at once.
"""

import argparse
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anthropic
from rig import Provider, Reply

from dynctx.lab.replay.formats.reading import read_recordings
from dynctx.lab.replay.report import replay

MODEL = "claude-sonnet-4-5"
MARK = {"cache_control": {"type": "ephemeral"}}
TOOLS = [{"name": "look", "description": "Looks.", "input_schema": {"type": "object"}}]


@contextmanager
def proxy(command_for, upstream):
    """Run a proxy in front of `upstream`, and give its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        quiet = {
            "HEADROOM_TELEMETRY": "off",
            "HEADROOM_UPDATE_CHECK": "off",
            "HEADROOM_OFFLINE": "1",
            "HF_HUB_OFFLINE": "1",
        }
        environment = {"PATH": os.environ["PATH"], "HOME": home, "LITELLM_LOCAL_MODEL_COST_MAP": "True", **quiet}
        silent = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command_for(str(port), upstream), cwd=home, env=environment, **silent) as process:
            try:
                while process.poll() is None:
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}"
            finally:
                process.terminate()


def ours(port, upstream):
    return [sys.executable, "-m", "dynctx", "serve", "gateway", "--port", port, "--upstream", upstream]


def headroom(program, port, upstream):
    off = ["--no-rate-limit", "--no-cache", "--no-telemetry", "--no-subscription-tracking"]
    return [program, "proxy", "--port", port, "--anthropic-api-url", upstream, "--openai-api-url", upstream, *off]


def long_sessions(folder):
    """Yield each long recording with nothing but its texts. The file lacks the prompt, so filler takes its place."""
    for file in sorted([*folder.glob("claude/**/*.jsonl"), *folder.glob("pi/*.jsonl")]):
        for recording in read_recordings(file, lambda _: None):
            steps = [step for step in recording.steps if any(part.kind != "thinking" for part in step.parts)]
            if len(steps) >= 40:
                prompt = "word " * (recording.steps[0].billed.input_tokens * 4 // 5)
                plain = {"billed": None, "time": None, "model": MODEL, "follows": None, "has_long_cache": False}
                yield replace(recording, model=MODEL, system=prompt, steps=[replace(step, **plain) for step in steps])


def play(recording, provider, url):
    """Send a recording's requests as its client would, and return their input bill in tokens at the base price."""
    client = anthropic.Anthropic(base_url=url, api_key=provider.environment["ANTHROPIC_API_KEY"], max_retries=0)
    system = [{"type": "text", "text": recording.system, **MARK}]
    messages = []
    unsent = []
    for step in recording.steps:
        *earlier, last = [*unsent, *({"type": "text", "text": text} for text in step.said)] or [text_block("Go on.")]
        calls = [part for part in step.parts if part.kind == "call"]
        text, thinking = ("\n".join(p.text for p in step.parts if p.kind == kind) for kind in ("text", "thinking"))
        provider.play(Reply(text, [(re.sub(r"\W", "_", call.name), call.arguments) for call in calls], thinking))
        marked = [*messages, {"role": "user", "content": [*earlier, last | MARK]}]
        body = {"system": system, "tools": TOOLS, "messages": marked}
        with client.messages.stream(model=MODEL, max_tokens=999, messages=[], extra_body=body) as stream:
            blocks = [block.to_dict(exclude_none=True) for block in stream.get_final_message().content]
        messages += [{"role": "user", "content": [*earlier, last]}, {"role": "assistant", "content": blocks}]
        uses = (block for block in blocks if block["type"] == "tool_use")
        unsent = [
            {"type": "tool_result", "tool_use_id": use["id"], "content": step.results.get(call.id, "").strip() or "."}
            for use, call in zip(uses, calls, strict=True)
        ]
    bill = provider.billed()
    return bill["input_tokens"] - 0.9 * bill["cache_read_tokens"] + 0.25 * bill["cache_write_tokens"]


def text_block(text):
    return {"type": "text", "text": text}


def savings(folder, proxies):
    totals = dict.fromkeys(["direct", "replay", *proxies], 0)
    for recording in long_sessions(folder):
        bills = {}
        refused = {}
        for name, command in {"direct": None, **proxies}.items():
            with Provider() as provider, proxy(command, provider.url) if command else nullcontext(provider.url) as url:
                provider.keep_requests = False
                provider.cache_seconds = 10**6
                with suppress(anthropic.APIError):
                    bills[name] = play(recording, provider, url)
                refused[name] = len(provider.refusals)
        arms = replay(recording, 0, None, None, 10**7).arms
        bills["replay"] = bills["direct"] * arms["fold"].input_cost / arms["recorded"].input_cost
        for name in totals:
            totals[name] += bills.get(name, float("nan"))
        print(f"{recording.agent}, {len(recording.steps)} steps: {changes(bills)}; refused {refused}")
    print(f"Together: {changes(totals)}")


def changes(bills):
    return ", ".join(f"{name} {bill / bills['direct'] - 1:+.1%}" for name, bill in bills.items() if name != "direct")


class _QuickProvider(BaseHTTPRequestHandler):
    """Answers without reading the request, so that the time is the proxy's."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        tokens = len(self.rfile.read(int(self.headers["content-length"]))) // 4
        usage = {"input_tokens": 1, "cache_read_input_tokens": tokens, "output_tokens": 1}
        message = {"id": "1", "type": "message", "role": "assistant", "content": [], "model": MODEL, "usage": usage}
        events = [{"type": "message_start", "message": message}, {"type": "message_stop"}]
        body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def growing_requests(number):
    """Return 40 requests that each continue the last, from 150 steps of 1,000 tokens on."""
    messages = [{"role": "user", "content": f"Task {number}."}]
    requests = []
    for step in range(190):
        use = {"type": "tool_use", "id": f"c{step}", "name": "look", "input": {"path": f"{step}.py"}}
        text = "".join(f"value_{line} = compute({step}, {number}) + 1  # A note.\n" for line in range(100))
        result = {"type": "tool_result", "tool_use_id": f"c{step}", "content": text[:4000]}
        messages.append({"role": "assistant", "content": [use]})
        if step >= 150:
            marked = [*messages, {"role": "user", "content": [result | MARK]}]
            body = {"model": MODEL, "max_tokens": 9, "stream": True, "tools": TOOLS, "messages": marked}
            requests.append(json.dumps(body).encode())
        messages.append({"role": "user", "content": [result]})
    return requests


def milliseconds(url, pause, place, requests):
    """Return the time to the end of each answer. `place` spreads the conversations over the pause between requests."""
    connection = http.client.HTTPConnection(url.removeprefix("http://"))
    time.sleep(pause * place)
    times = []
    for request in requests:
        started = time.perf_counter()
        connection.request("POST", "/v1/messages", request, {"x-api-key": "none", "content-type": "application/json"})
        response = connection.getresponse()
        if b"message_stop" not in response.read():
            sys.exit(f"The answer was {response.status}.")
        times.append(1000 * (time.perf_counter() - started))
        time.sleep(pause)
    return times


def latency(proxies):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _QuickProvider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    upstream = f"http://127.0.0.1:{server.server_port}"
    for count, pause in ((1, 0.05), (20, 2)):
        requests = [growing_requests(number) for number in range(count)]
        places = [number / count for number in range(count)]
        for name, command in {"direct": None, **proxies}.items():
            with proxy(command, upstream) if command else nullcontext(upstream) as url, ThreadPoolExecutor(20) as pool:
                runs = list(pool.map(partial(milliseconds, url, pause), places, requests))
            times = [each for run in runs for each in run]
            print(
                f"{count} at once, {name}: {statistics.median(times):.1f} ms at the median, "
                f"{statistics.quantiles(times, n=10)[-1]:.1f} at the 90th percentile, {max(times):.0f} at worst"
            )


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("--headroom", help="Headroom's program, to measure its proxy in the same run")
arguments = parser.parse_args()
proxies = {"dynctx": ours}
if arguments.headroom:
    proxies["Headroom"] = partial(headroom, arguments.headroom)
latency(proxies)
savings(arguments.folder, proxies)
