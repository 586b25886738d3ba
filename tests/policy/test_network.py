"""A whole run, in a process that reports every address that Python looks up or connects to."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from loopback import call, say
from support import ANTHROPIC, write

WATCHED = """
import json, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        host, port = arguments[1][:2] if event == "socket.connect" else arguments[:2]
        host = host.decode() if isinstance(host, bytes) else host
        print(json.dumps([host, port]), file=log, flush=True)
        if host != "127.0.0.1":
            raise OSError("not loopback")
log = open(sys.argv.pop(1), "w")
sys.addaudithook(watch)
from dynctx.cli import main
main()
"""


@pytest.fixture
def collector(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.received += self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received = b""
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("model", "otel"), [(ANTHROPIC, True), ("litellm:anthropic/claude-sonnet-5-5", False)])
def test_only_the_provider_and_a_collector_that_was_asked_for_are_contacted(provider, project, collector, model, otel):
    write(project / "a.py", "def sesame(): pass\n")
    provider.play(call("search", query="sesame"), say("sesame"))
    log = project.parent / "addresses"
    flags = ["--model", model, "--base-url", provider.url]
    environment = os.environ | ({"DYNCTX_OTEL": "true"} if otel else {})
    command = [sys.executable, "-c", WATCHED, log, "run", *flags, "Open sesame."]
    assert subprocess.check_output(command, stdin=subprocess.DEVNULL, env=environment) == b"sesame\n"
    ports = [int(provider.url.rpartition(":")[2]), *([collector.server_port] if otel else [])]
    assert {tuple(json.loads(line)) for line in log.read_text().splitlines()} == {("127.0.0.1", port) for port in ports}
    assert (b"execute_tool search" in collector.received, b"sesame" in collector.received) == (otel, False)
