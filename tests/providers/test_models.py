"""What is known of each model, and what is learned about it from its server."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from loopback import Failure, Reply, call, calls, say
from loopback.streams import Stopped
from support import CHAT, cli, summarising, write

from dynctx.config.settings import Settings
from dynctx.providers import prefix
from dynctx.providers.names import newest_model
from dynctx.providers.registry import ModelConnection, connect, default_model
from dynctx.providers.table import route_for


@pytest.fixture
def keys(provider, monkeypatch):
    for dialect in ("gemini", "openrouter", "deepseek", "azure", "bedrock", "xai"):
        for name, value in provider.environment_for(dialect).items():
            monkeypatch.setenv(name, value)


@pytest.fixture
def rewrite(monkeypatch):
    """Return a function that makes each response's body pass through another on its way to the SDK."""

    def install(change):
        async def pieces(self):
            yield change(b"".join([piece async for piece in self._stream]).decode()).encode()

        monkeypatch.setattr(prefix._HeardStream, "__aiter__", pieces)

    return install


@pytest.mark.parametrize(
    ("model", "window", "images", "keeps_reasoning"),
    [
        ("gemini:gemini-3.1-pro-preview", 1_048_576, True, True),
        ("openrouter:anthropic/claude-sonnet-5.5", 1_000_000, True, False),
        ("openrouter:deepseek/deepseek-v4-pro", 128_000, False, True),
        ("deepseek:deepseek-v4-pro", 1_000_000, False, True),
        ("xai:grok-4", 256_000, True, False),
        ("anthropic:claude-unheard-of", 200_000, True, False),
        ("azure:my-deployment", 128_000, False, False),
    ],
)
def test_each_model_has_its_own_limits(keys, model, window, images, keeps_reasoning):
    connection = connect(model, Settings())
    assert (connection.window, connection.takes_images, connection.keeps_reasoning) == (window, images, keeps_reasoning)


@pytest.mark.parametrize(
    ("model", "window", "limit"),
    [
        ("anthropic:claude-unheard-of", 1_000_000, 16_384),
        ("anthropic:claude-sonnet-5-5", 1_000_000, 128_000),
        ("anthropic:claude-sonnet-5-5", 20_000, 5000),
        ("bedrock:us.anthropic.claude-sonnet-5-5", None, 128_000),
        ("bedrock:us.anthropic.claude-3-5-haiku-20241022-v1:0", None, 8192),
    ],
)
def test_the_output_limit_is_within_the_models(keys, model, window, limit):
    assert connect(model, Settings(context_window=window)).settings["max_tokens"] == limit


@pytest.mark.parametrize(
    ("name", "api", "model"),
    [
        ("vertex_ai:gemini-2.5-pro", "vertex", "gemini-2.5-pro"),
        ("vertex_ai:claude-sonnet-5-5", "litellm", "vertex_ai/claude-sonnet-5-5"),
        ("bedrock:converse/amazon.nova-pro-v1:0", "bedrock", "amazon.nova-pro-v1:0"),
        ("bedrock:invoke/meta.llama3", "litellm", "bedrock/invoke/meta.llama3"),
        ("azure:o_series/mine", "litellm", "azure/o_series/mine"),
        ("litellm:gemini/gemini-2.5-pro", "litellm", "gemini/gemini-2.5-pro"),
    ],
)
def test_the_first_releases_names_keep_their_meaning(name, api, model):
    route, known_as = route_for(*name.split(":", 1))
    assert (route.api, known_as) == (api, model)


@pytest.mark.parametrize("name", ["gemini", "openrouter", "deepseek"])
def test_a_key_is_enough_and_no_other_sdk_is_imported(monkeypatch, name):
    monkeypatch.setenv(f"{name.upper()}_API_KEY", "dummy")
    assert default_model().startswith(f"{name}:")
    program = """
import sys
from dynctx.config.settings import Settings
from dynctx.providers.registry import connect, default_model
assert connect(default_model(), Settings()).prices.rates
print(*(sdk for sdk in ("anthropic", "boto3", "google.genai", "litellm", "openai", "xai_sdk") if sdk in sys.modules))
"""
    imported = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert imported == ["google.genai" if name == "gemini" else "openai"]


async def test_refused_reasoning_is_left_out_once_and_for_good(agent, provider):
    refusal = Failure(400, "messages.1.content.1: `thinking` or `redacted_thinking` blocks cannot be modified.")
    result = await agent.run(Reply(thinking="Hm.", calls=[("read", {"path": "."})]), refusal, say("Done."))
    assert (result.status, result.steps) == ("done", 2)
    assert [len(request.texts("thinking")) for request in provider.requests] == [0, 1, 0]
    assert (await agent.run(refusal, resume=True)).status == "error"
    assert (len(provider.requests), provider.last.texts("thinking")) == (4, [])


async def test_two_streamed_calls_with_one_index_are_two_calls(agent, rewrite):
    rewrite(lambda body: body.replace('"index": 1', '"index": 0'))
    both = calls(call("shell", command="echo a"), call("shell", command="echo b"))
    assert await agent.results(both, model=CHAT) == ["Exit code 0.\na", "Exit code 0.\nb"]


async def test_a_malformed_line_is_retried(any_agent, rewrite):
    rewrite(lambda body: body.replace('"BAD', "BAD"))
    result = await any_agent.run(say("BAD line"), say("Good."))
    assert (result.text, len(any_agent.of_type("retry"))) == ("Good.", 1)


@pytest.mark.parametrize(
    ("model", "overflow"),
    [
        (None, Stopped("Half an", reason="model_context_window_exceeded")),
        (CHAT, Failure(429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 41000.")),
    ],
)
async def test_other_kinds_of_overflow_are_summarised(agent, provider, project, model, overflow):
    write(project / "long.txt", "some words\n" * 2000)
    script = summarising(provider, [call("read", path="long.txt"), overflow, say("Whole.")])
    result = await agent.run(*script, model=model)
    assert (result.text, len(agent.of_type("summary")), agent.of_type("retry")) == ("Whole.", 1, [])


class LocalServer(BaseHTTPRequestHandler):
    """Answers about its window as Ollama, llama.cpp and vLLM do."""

    is_loaded = False

    def do_GET(self):
        loaded = [{"name": "small:latest", "context_length": 4096}] if self.server.is_loaded else []
        pages = {
            "/api/ps": {"models": loaded},
            "/props": {"default_generation_settings": {"n_ctx": 8192}},
            "/v1/models": {"data": [{"id": "small", "max_model_len": 65536}]},
        }
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(pages[self.path.partition("?")[0]]).encode())

    def do_POST(self):
        self.server.is_loaded = json.loads(self.rfile.read(int(self.headers["content-length"]))) == {"model": "small"}
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.mark.parametrize(("name", "window"), [("ollama", 4096), ("llamacpp", 8192), ("vllm", 65536)])
async def test_a_local_server_is_asked_for_its_window(name, window):
    with HTTPServer(("127.0.0.1", 0), LocalServer) as server:
        server.is_loaded = False
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        connection = connect(f"{name}:small", Settings(base_url=f"http://127.0.0.1:{server.server_port}/v1"))
        assert await connection.served_window() == window
        await connection.close()
        server.shutdown()


@pytest.fixture
def ollama(provider, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", provider.environment["OPENAI_API_KEY"])
    return {"model": "ollama:small", "base_url": f"{provider.url}/v1"}


@pytest.mark.parametrize(
    ("served", "setting", "used"), [(4096, None, 4096), (4096, 32_000, 4096), (65536, None, 65536)]
)
async def test_the_served_window_is_used_and_a_small_one_is_told_of(agent, ollama, monkeypatch, served, setting, used):
    async def served_window(_):
        return served

    monkeypatch.setattr(ModelConnection, "served_window", served_window)
    async with agent.harness(**ollama, context_window=setting) as harness:
        notices = [event.text async for event in harness.stream("Hi") if event.type == "notice"]
        assert harness._opened.session.limits.window == used
    assert any("OLLAMA_CONTEXT_LENGTH" in text for text in notices) == (served == 4096)


async def test_a_count_far_below_what_was_sent_is_noticed(agent, provider, project, ollama, rewrite):

    rewrite(lambda body: re.sub(r'"prompt_tokens": \d{5}', '"prompt_tokens": 4096', body))
    provider._bill = lambda *given, bill=provider._bill: bill(*given) | {"cache_read_tokens": 0}
    reads = calls(*(call("read", path=write(project / f"{name}.txt", "Many words.\n" * 2000).name) for name in "abc"))
    result = await agent.run(*summarising(provider, [reads, call("read", path=".")]), **ollama)
    [notice] = agent.of_type("notice")
    assert (result.status, notice.window) == ("done", 4096)
    assert "counted 4,096 tokens" in notice.text
    assert "OLLAMA_CONTEXT_LENGTH" in notice.text
    assert sum(block.tokens for block in provider.last.blocks) < 4096

    await agent.run(reads, model=CHAT)  # Its window is listed, so it stays.
    [notice] = agent.of_type("notice")
    assert (notice.window, "counted 4,096 tokens" in notice.text) == (None, True)


def model_lines(output):
    return [(line[:8].strip(), line[18:]) for line in output.splitlines() if line[8:].startswith("model")]


def test_the_doctor_calls_a_model_ok_only_after_a_probe(project, provider):
    assert [level for level, _ in model_lines(cli("doctor").output)] == ["untried"]
    assert provider.requests == []
    trip = [Reply(thinking="Hm.", calls=[("get_code", {})]), lambda request: say(request.result)]
    provider.play(*trip, *trip)
    done = cli("doctor", "--probe")
    lines = model_lines(done.output)
    assert (done.exit_code, {level for level, _ in lines}) == (0, {"ok"})
    assert [text.partition(":")[0] for _, text in lines[1:]] == ["Tool use", "Reasoning", "Cache", "Cost"]
    assert (len(provider.requests), provider.last.texts("thinking")) == (4, ["Hm."])


@pytest.mark.parametrize(("reply", "words"), [(say("I can't."), "made no call"), (Failure(401), "Check the API key")])
def test_a_probe_that_fails_is_an_error(project, provider, reply, words):
    provider.play(reply)
    done = cli("doctor", "--probe", "--model", CHAT)
    assert (done.exit_code, words in done.output) == (1, True)


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [("azure:gpt-4.1", "high", None), ("xai:grok-4.5", "off", "low"), ("xai:grok-4.3", "max", "high")],
)
async def test_a_listed_model_is_sent_only_an_effort_that_it_takes(keys, agent, provider, model, effort, sent):
    assert (await agent.run(model=model, effort=effort)).status == "done"
    assert provider.last.body.get("reasoning_effort") == sent


async def test_what_openrouter_passes_on_is_shown_and_understood(keys, agent, provider, project):
    model = "openrouter:anthropic/claude-sonnet-5.5"
    assert "Your credit is low" in (await agent.run(Failure(400, "Your credit is low"), model=model)).reason
    write(project / "long.txt", "some words\n" * 2000)
    script = [call("read", path="long.txt"), Failure(400, "prompt is too long: 9000 tokens > 8000 maximum")]
    assert (await agent.run(*summarising(provider, script), model=model)).status == "done"
    assert len(agent.of_type("summary")) == 1


async def test_bedrocks_failures_in_mid_stream_are_retried(keys, agent):
    failures = [Failure(429, in_stream=True), Failure(500, in_stream=True)]
    result = await agent.run(*failures, say("Done."), model="bedrock:us.anthropic.claude-sonnet-5-5")
    assert (result.text, len(agent.of_type("retry"))) == ("Done.", 2)


async def test_a_bad_gemini_key_is_named(keys, agent, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "wrong")
    assert "API key not valid" in (await agent.run(model="gemini:gemini-3.1-pro-preview")).reason


@pytest.mark.parametrize(
    ("word", "provider_name", "start"),
    [
        ("opus", "anthropic", "anthropic:claude-opus-5"),
        ("sonnet", "openrouter", "openrouter:anthropic/claude-sonnet-5."),
    ],
)
def test_a_word_names_the_newest_model(word, provider_name, start):
    assert newest_model(word, [provider_name]).startswith(start)
    assert newest_model(word, ["deepseek"]) is None
