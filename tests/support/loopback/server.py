"""The server: it checks a request, bills it, and plays the script's next reply."""

import json
import threading
import time
from collections import Counter, deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from loopback import streams
from loopback.replies import Failure, say
from loopback.requests import Refusal, Request

KEY = "sk-loopback-0123456789abcdef"

_LOOKBACK = 20
_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}


class Provider:
    """`play` queues replies. One that is a function is called with the request."""

    def __init__(self):
        self.requests = []
        self.refusals = []
        self.bills = []
        self.gaps = []
        """Seconds from each reply to the next request, which is the client's own time."""
        self.window = 1_000_000
        self.too_long = 0
        self.keep_requests = True
        self.hanging = threading.Event()
        self._script = deque()
        self._cache = set()
        self._closed = threading.Event()
        self._replied = None
        self._count = 0
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self._server.handle_error = lambda *_: None  # Clients are killed on purpose.
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    @property
    def environment(self):
        return {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }

    @property
    def last(self):
        return self.requests[-1]

    def play(self, *replies):
        self._script.extend(replies)

    def stop_script(self):
        self._script.clear()

    def billed(self):
        totals = Counter()
        for bill in self.bills:
            totals.update(bill)
        return dict(totals)

    def answer(self, path, headers, content):
        """A `Failure`, or a reply with its events."""
        if self._replied:
            self.gaps.append(time.perf_counter() - self._replied)
        try:
            request = Request(path, headers, content)
            self.requests = [*self.requests, request] if self.keep_requests else [request]
            request.check()
        except (Refusal, KeyError, ValueError) as refusal:
            self.refusals.append(repr(refusal))
            return Failure(400, str(refusal))
        if KEY not in (headers.get("x-api-key"), headers.get("authorization", "").removeprefix("Bearer ")):
            return Failure(401, "invalid x-api-key")
        if (size := sum(block.tokens for block in request.blocks)) > self.window:
            self.too_long += 1
            if request.api == "messages":
                return Failure(400, f"prompt is too long: {size} tokens > {self.window} maximum")
            return Failure(400, f"This model's maximum context length is {self.window} tokens.")
        reply = self._script.popleft() if self._script else say("Done.")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Failure):
            return reply
        self._count += 1
        return reply, list(getattr(streams, request.api)(reply, request, self._bill(request, reply), self._count))

    def _bill(self, request, reply):
        """Anthropic caches at breakpoints and looks back 20 blocks from each. OpenAI caches every prefix."""
        count, explicit = len(request.blocks), request.api == "messages"
        points = [index + 1 for index, block in enumerate(request.blocks) if block.breakpoint]
        points += [count] * ("cache_control" in request.body or not explicit)
        reach = [end for point in points for end in range(max(0, point - _LOOKBACK) * explicit, point + 1)]
        hit = max((end for end in reach if request.prefixes[end] in self._cache), default=0)
        self._cache.update([request.prefixes[point] for point in points] if explicit else request.prefixes)
        tokens = [block.tokens for block in request.blocks]
        bill = {
            "input_tokens": sum(tokens),
            "cache_read_tokens": sum(tokens[:hit]),
            "cache_write_tokens": sum(tokens[hit : max(points, default=0)]) * explicit,
            "output_tokens": len(f"{reply.thinking}{reply.text}{reply.calls}") // 4 + 1,
        }
        if reply.cut_after is None:
            self.bills.append(bill)
        elif explicit:  # Only Anthropic reports the input before the end.
            self.bills.append(bill | {"output_tokens": 0})
        return bill


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        provider = self.server.provider
        content = self.rfile.read(int(self.headers["content-length"]))
        if len(content) < int(self.headers["content-length"]):
            return  # The client was killed while it sent.
        answer = provider.answer(self.path, {name.lower(): value for name, value in self.headers.items()}, content)
        if isinstance(answer, Failure):
            kind = "overloaded_error" if answer.status == 529 else _ERROR_TYPES.get(answer.status, "api_error")
            body = json.dumps({"type": "error", "error": {"type": kind, "message": answer.message}}).encode()
            self._send(answer.status, {"content-type": "application/json", **answer.headers}, body, len(body))
            return
        reply, events = answer
        body = "".join(map(_encoded, events)).encode()
        broken = reply.cut_after is not None and reply.cut_by != "end"
        provider._replied = time.perf_counter()
        self._send(200, {"content-type": "text/event-stream"}, b"" if reply.pace else body, len(body) + broken)
        for event in events if reply.pace else ():
            time.sleep(reply.pace)
            self.wfile.write(_encoded(event).encode())
        self.close_connection = broken
        if broken and reply.cut_by == "hang":
            provider.hanging.set()
            provider._closed.wait(30)

    def _send(self, status, headers, body, length):
        self.send_response(status)
        for name, value in {**headers, "content-length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)


def _encoded(event):
    if isinstance(event, str):
        return f"data: {event}\n\n"
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"
