"""The HTTP client that splices the messages already sent into each request."""

import json

import httpx2

from dynctx.providers.prefix import PrefixClient

MARK = {"cache_control": {"type": "ephemeral"}}


def message(text, **marks):
    return {"role": "user", "content": [{"type": "text", "text": text, **marks}]}


async def test_kept_messages_lose_their_cache_marks_and_new_ones_keep_theirs():
    sent = []

    def answer(request):
        assert int(request.headers["content-length"]) == len(request.content)
        sent.append(json.loads(request.content)["messages"])
        return httpx2.Response(200)

    async with PrefixClient(httpx2.MockTransport(answer)) as client:
        placeholder = message(client.placeholder().parts[0].content)
        for number, earlier in enumerate(([], [placeholder], [placeholder]), 1):
            await client.post("http://provider.invalid", json={"messages": [*earlier, message(f"é{number}", **MARK)]})
            client.keep(number)
    assert sent[-1] == [message("é1"), message("é2"), message("é3", **MARK)]
