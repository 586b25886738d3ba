"""Networks as people have them: gateways, proxies, private certificates, and streams that go silent."""

import os
from dataclasses import replace

import pytest
from gateways import http_proxy, private_tls, socks_proxy
from loopback import Failure, say
from support import ANTHROPIC

from dynctx import DynctxError
from dynctx.config.network import proxy_for

GEMINI = "gemini:gemini-3.1-pro-preview"


@pytest.fixture(autouse=True)
def plain_network(monkeypatch, provider):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GEMINI_API_KEY", provider.environment["OPENAI_API_KEY"])


async def test_a_bearer_token_is_enough_and_picks_the_default_model(agent, provider, monkeypatch):
    token = os.environ["ANTHROPIC_API_KEY"]
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", token)
    assert (await agent.run(model=None)).status == "done"
    assert (provider.last.api, provider.last.headers["authorization"]) == ("messages", f"Bearer {token}")
    assert "x-api-key" not in provider.last.headers


@pytest.mark.parametrize("model", [ANTHROPIC, GEMINI])
@pytest.mark.parametrize("scheme", ["socks5", "socks5h", "socks"])
async def test_a_socks_proxy_is_used_unless_the_host_is_exempt(agent, provider, monkeypatch, scheme, model):
    requests = []
    with socks_proxy(provider.url, requests) as port:
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
        assert (await agent.run(model=model, base_url=provider.url)).status == "done"
        assert requests == []
        assert (await agent.run(model=model, base_url="http://provider.invalid")).status == "done"
        assert b"provider.invalid" in requests[0]


@pytest.mark.parametrize("model", [ANTHROPIC, GEMINI])
async def test_tls_from_a_private_authority_through_a_proxy(agent, provider, monkeypatch, tmp_path, model):
    heads = []
    options = {"model": model, "base_url": "https://provider.invalid", "retries": 0}
    with private_tls(provider.url, tmp_path / "ca.pem") as tls, http_proxy(f"//127.0.0.1:{tls}", heads) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:secret@127.0.0.1:{port}")
        reason = (await agent.run(**options)).reason
        assert "Set SSL_CERT_FILE" in reason
        assert "The address was https://provider.invalid/v1" in reason
        assert reason.endswith(f"through the proxy http://127.0.0.1:{port}.")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert (await agent.run(**options)).status == "done"
    assert "Basic YW5uOnNlY3JldA==" in heads[-1]


@pytest.mark.parametrize(
    ("no_proxy", "url", "exempt"),
    [
        ("*", "https://a.example", True),
        (".example", "https://a.example", True),
        ("*.Example", "https://a.example", True),
        ("a.example:8443", "https://a.example:8443", True),
        ("::1,10.0.0.0/8", "http://[::1]:8000", True),
        ("a.example", "https://nota.example", False),
        ("", "https://a.example", False),
    ],
)
def test_no_proxy_as_people_write_it(monkeypatch, no_proxy, url, exempt):
    monkeypatch.setenv("all_proxy", "127.0.0.1:1")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (proxy_for(url) is None) == exempt


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("SSL_CERT_FILE", "missing.pem", "SSL_CERT_FILE names missing.pem"),
        ("SSL_CERT_FILE", __file__, "can't be read as certificates"),
        ("SSL_CERT_DIR", "missing", "SSL_CERT_DIR names missing"),
        ("ALL_PROXY", "socks4://127.0.0.1:1", "ALL_PROXY must be"),
    ],
)
async def test_a_setting_that_cannot_work_is_named(agent, monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    with pytest.raises(DynctxError, match=words):
        await agent.run()


async def test_a_404_names_the_address_and_a_v1_too_many(agent, provider):
    reason = (await agent.run(Failure(404, "Not found"), base_url=f"{provider.url}/v1")).reason
    assert f"The address was {provider.url}/v1/v1/messages. Leave /v1 off" in reason


async def test_a_silent_stream_is_shown_and_retried_and_its_text_is_not_kept(any_agent, provider):
    silent = replace(say("Half an answer"), cut_after="Half", cut_by="hang")
    result = await any_agent.run(silent, say("Whole."), stall_timeout=1.5)
    assert (result.status, result.text) == ("done", "Whole.")
    assert "No word from the model" in any_agent.of_type("notice")[0].text
    assert "sent nothing for 1.5 s" in any_agent.of_type("retry")[0].reason
    assert "Half" not in provider.last.text


async def test_a_slow_stream_is_not_a_silent_one(agent):
    result = await agent.run(say("word " * 40, pace=0.1), stall_timeout=1.5)
    assert (result.status, agent.of_type("retry")) == ("done", [])
