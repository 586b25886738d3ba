"""`read` of a URL, against servers of our own on loopback."""

import gzip
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from loopback import call

from dynctx.workspace import web

HTML = "text/html; charset=iso-8859-1"
SECTIONS = "".join(f"<h2>Part {n}</h2><p>{'word ' * 200}<a href='/more'>caf\xe9</a></p>" for n in range(5))
GUIDE = f"<nav>Menu</nav><script>alert(1)</script><h1>Guide</h1><pre># not a heading</pre>{SECTIONS}".encode("latin-1")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in body if isinstance(body, list) else [body]:
            self.wfile.write(piece)
            time.sleep(0.05 if isinstance(body, list) else 0)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    servers = []

    def serve(pages):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.pages = pages
        server.asked = []
        server.host = f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def fetch(server, path):
    return call("read", path=f"http://{server.host}{path}")


async def test_a_page_becomes_markdown_and_the_model_gets_its_outline(agent, site):
    docs = site({"/guide": (200, {"content-type": HTML}, GUIDE), "/a.txt": (200, {}, b"Short.")})
    answer, short = await agent.results(fetch(docs, "/guide"), call("read", targets=[f"http://{docs.host}/a.txt"]))
    text = agent.context(re.search(r"\$CTX/web/\S+\.md", answer)[0]).read_text()
    assert f"[café](http://{docs.host}/more)" in text
    assert ["Menu" in text, "alert" in text, "word word" in answer, "not a heading" in answer] == [False] * 4
    assert text.splitlines()[int(re.search(r"(\d+) ## Part 3", answer)[1]) - 1] == "## Part 3"
    assert short.endswith("\nShort.")


@pytest.mark.parametrize("mode", ["read-only", "auto"])
async def test_a_host_needs_approval_and_so_does_a_redirect_to_another(agent, site, mode):
    other = site({"/": (200, {}, b"Elsewhere.")})
    away = (302, {"location": f"http://{other.host}/"}, b"")
    docs = site({"/near": (301, {"location": "/away"}, b""), "/away": away})
    assert "needs approval" in await agent.result(fetch(docs, "/near"), mode=mode)
    assert docs.asked == []
    assert f"--allow 'web({other.host})'" in await agent.result(
        fetch(docs, "/near"), mode=mode, allow=[f"web({docs.host})"]
    )
    assert (docs.asked, other.asked) == (["/near", "/away"], [])
    assert "Elsewhere." in await agent.result(fetch(docs, "/near"), mode=mode, allow=["WebFetch(domain:127.0.0.1)"])
    assert "forbids" in await agent.result(fetch(docs, "/near"), deny=[f"web({other.host})"])


async def test_limits_and_failures_are_named(agent, site, monkeypatch):
    monkeypatch.setattr(web, "SECONDS", 0.5)
    pages = {
        "/large": (200, {"content-encoding": "gzip"}, gzip.compress(b"a" * 6_000_000)),
        "/slow": (200, {}, [b"a"] * 100),
        "/loop": (302, {"location": "/loop"}, b""),
        "/file": (302, {"location": "file:///etc/passwd"}, b""),
        "/zip": (200, {"content-type": "application/zip"}, b"PK\0\0"),
    }
    docs = site(pages)
    results = await agent.results(*(fetch(docs, path) for path in [*pages, "/gone"]))
    causes = ["is over 5,000,000", "within 0.5 s", "redirects more", "not an http", "is not text", "answered 404"]
    assert [cause for cause, result in zip(causes, results, strict=True) if cause not in result] == []
