"""The server: it checks a request, bills it, and plays the script's next reply."""

import json
import re
import tempfile
import threading
import time
from collections import Counter, deque
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from loopback import dialects
from loopback.bedrock import ACCESS_KEY, Bedrock
from loopback.dialects import KEY
from loopback.gemini import Gemini, Vertex, service_account
from loopback.replies import Failure, Reply, say
from loopback.requests import Refusal, Request

_LOOKBACK = 20
_DIALECTS = {
    r"/messages$": dialects.Anthropic(),
    r"^/openrouter/api/v1/chat/completions$": dialects.OpenRouter(),
    r"^/deepseek/chat/completions$": dialects.DeepSeek(),
    r"^/xai/v1/chat/completions$": dialects.XaiChat(),
    r"^/openai/(v1|deployments/[^/]+)/chat/completions$": dialects.AzureChat(),
    r"^/openai/(v1/)?responses$": dialects.AzureResponses(),
    r"/chat/completions$": dialects.Chat(),
    r"/responses$": dialects.Responses(),
    r"^/v1beta/models/[^/]+:streamGenerateContent$": Gemini(),
    r"^/v1(beta1)?/projects/[^/]+/locations/[^/]+/publishers/google/models/[^/]+:streamGenerateContent$": Vertex(),
    r"^/model/[^/]+/converse-stream$": Bedrock(),
}
"""The first pattern that a path matches decides."""


def dialect_at(path):
    return next((each for pattern, each in _DIALECTS.items() if re.search(pattern, path)), None)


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
        self._cache = {}
        self.cache_seconds = 300
        self.refreshes = []
        self._closed = threading.Event()
        self._replied = None
        self._count = 0
        self._extras = ExitStack()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self._server.handle_error = lambda *_: None  # Clients are killed on purpose.
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closed.set()
        self._extras.close()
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

    def environment_for(self, name):
        """Return the variables that point another provider's SDK here, with dummy credentials."""
        if name == "vertex":
            folder = Path(self._extras.enter_context(tempfile.TemporaryDirectory()))
            account = service_account(folder / "account.json", f"{self.url}/token")
            return {"GOOGLE_APPLICATION_CREDENTIALS": account, "GOOGLE_VERTEX_BASE_URL": self.url}
        if name == "xai-grpc":
            from loopback import xai_grpc

            server, port = xai_grpc.serve(self)
            self._extras.callback(server.stop, 0)
            return {"XAI_API_KEY": KEY, "XAI_API_HOST": f"localhost:{port}"}
        return {
            "gemini": {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": self.url},
            "openrouter": {"OPENROUTER_API_KEY": KEY, "OPENROUTER_BASE_URL": f"{self.url}/openrouter/api/v1"},
            "deepseek": {"DEEPSEEK_API_KEY": KEY, "DEEPSEEK_BASE_URL": f"{self.url}/deepseek"},
            "xai": {"XAI_API_KEY": KEY, "XAI_BASE_URL": f"{self.url}/xai/v1"},
            "azure": {"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": self.url},
            "bedrock": {
                "AWS_ACCESS_KEY_ID": ACCESS_KEY,
                "AWS_SECRET_ACCESS_KEY": KEY,
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.url,
            },
        }[name]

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

    def answer(self, dialect, path, headers, content):
        """A `Failure`, or a reply with its events."""
        if self._replied:
            self.gaps.append(time.perf_counter() - self._replied)
        try:
            request = Request(dialect, path, headers, content)
            self.requests = [*self.requests, request] if self.keep_requests else [request]
            request.check()
        except (Refusal, KeyError, ValueError) as refusal:
            self.refusals.append(repr(refusal))
            return Failure(400, str(refusal))
        if not dialect.is_signed_in(headers):
            return dialect.bad_key()
        if (size := sum(block.tokens for block in request.blocks)) > self.window:
            self.too_long += 1
            return dialect.too_long(size, self.window)
        if request.body.get("max_tokens") == 0:
            return self._refresh(request)
        reply = self._script.popleft() if self._script else say("Done.")
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Failure):
            return reply
        self._count += 1
        return reply, list(dialect.events(reply, request, self._bill(request, reply), self._count))

    def _refresh(self, request):
        """Answer a request for no output, which only keeps the cache alive."""
        self.requests = self.requests[:-1]
        self.refreshes.append(request)
        bill = self._bill(request, Reply())
        bill["output_tokens"] = 0
        [start, *_] = request.dialect.events(Reply(), request, bill, 0)
        return start["message"] | {"stop_reason": "max_tokens"}

    def _bill(self, request, reply):
        """Anthropic caches at breakpoints and looks back 20 blocks from each. OpenAI caches every prefix.

        An entry lasts for `cache_seconds` from its last use.
        """
        count = len(request.blocks)
        explicit = request.dialect.marks_cache
        points = [index + 1 for index, block in enumerate(request.blocks) if block.breakpoint]
        if "cache_control" in request.body or not explicit:
            points.append(count)
        reach = [end for point in points for end in range(max(0, point - _LOOKBACK) * explicit, point + 1)]
        now = time.time()
        is_alive = lambda end: self._cache.get(request.prefixes[end], 0) >= now - self.cache_seconds  # noqa: E731
        hit = max(filter(is_alive, reach), default=0)
        used = [request.prefixes[point] for point in (hit, *points)] if explicit else request.prefixes
        self._cache.update(dict.fromkeys(used, now))
        tokens = [block.tokens for block in request.blocks]
        bill = {
            "input_tokens": sum(tokens),
            "cache_read_tokens": sum(tokens[:hit]),
            "cache_write_tokens": sum(tokens[hit : max(points, default=0)]) * explicit,
            "output_tokens": len(f"{reply.thinking}{reply.text}{reply.calls}") // 4 + 1,
        }
        if reply.cut_after is None:
            self.bills.append(bill)
        elif request.api == "messages":  # Only Anthropic reports the input before the end.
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
        path = self.path.partition("?")[0]
        if path == "/token":
            self._send_json(200, {}, {"access_token": KEY, "expires_in": 3600, "token_type": "Bearer"})
            return
        dialect = dialect_at(path)
        if dialect is None:
            self._send_json(404, {}, {"error": {"message": "Not found"}})
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = provider.answer(dialect, self.path, headers, content)
        if isinstance(answer, dict):
            self._send_json(200, {}, answer)
            return
        if isinstance(answer, Failure) and (events := dialect.stream_of(answer)):
            body = b"".join(map(dialect.encoded, events))
            self._send(200, {"content-type": dialect.content_type}, body, len(body))
            return
        if isinstance(answer, Failure):
            headers, error = dialect.error(answer)
            self._send_json(answer.status, headers | answer.headers, error)
            return
        reply, events = answer
        body = b"".join(map(dialect.encoded, events))
        broken = reply.cut_after is not None and reply.cut_by != "end"
        provider._replied = time.perf_counter()
        self._send(200, {"content-type": dialect.content_type}, b"" if reply.pace else body, len(body) + broken)
        for event in events if reply.pace else ():
            time.sleep(reply.pace)
            self.wfile.write(dialect.encoded(event))
        self.close_connection = broken
        if broken and reply.cut_by == "hang":
            provider.hanging.set()
            provider._closed.wait(30)

    def _send_json(self, status, headers, value):
        body = json.dumps(value).encode()
        self._send(status, {"content-type": "application/json", **headers}, body, len(body))

    def _send(self, status, headers, body, length):
        self.send_response(status)
        for name, value in {**headers, "content-length": length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)
