"""Each provider's way of speaking: how its requests read, what it refuses, and how it answers.

This file has Anthropic, OpenAI and those that vary OpenAI's format. Gemini, Bedrock and xAI's gRPC have their own.
"""

import json
import re
from urllib.parse import parse_qs, urlsplit

from loopback import requests, streams
from loopback.replies import Failure
from loopback.requests import Refusal

KEY = "sk-loopback-0123456789abcdef"

_ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
_OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


class Dialect:
    """What the providers have in common. A subclass gives `api`, `blocks` and `events`."""

    content_type = "text/event-stream"
    marks_cache = False
    """Whether only marked prefixes are cached, at a price for writing them."""
    binds_reasoning = True
    """Whether reasoning is refused after a history other than the one that led to it."""

    def model(self, request):
        return request.body["model"]

    def check(self, request):
        """Raise `Refusal` for what this provider refuses besides the common rules."""

    def is_signed_in(self, headers):
        return headers.get("authorization") == f"Bearer {KEY}"

    def too_long(self, size, window):
        return Failure(400, f"This model's maximum context length is {window} tokens.", code="context_length_exceeded")

    def error(self, failure):
        """Return the headers and the JSON of a failure."""
        code = failure.code or _OPENAI_CODES.get(failure.status)
        kind = "server_error" if failure.status >= 500 else failure.code or "invalid_request_error"
        return {}, {"error": {"message": failure.message, "type": kind, "param": None, "code": code}}

    def stream_of(self, failure):
        """Return the events in which a failure arrives, if that is after the stream has begun."""
        return

    def bad_key(self):
        return Failure(401, "invalid x-api-key")

    def encoded(self, event):
        if isinstance(event, str):
            return f"data: {event}\n\n".encode()
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n".encode()


def check_claude(model, max_tokens, call_ids):
    """Hold a request to Claude's own rules, whoever serves it."""
    limit = 8192 if "claude-3-5" in model else 128_000
    if max_tokens > limit:
        raise Refusal(f"max_tokens: {max_tokens} > {limit}, which is the maximum allowed number of output tokens")
    if not all(re.fullmatch(r"[a-zA-Z0-9_-]+", id) for id in call_ids):
        raise Refusal("tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'")


class Anthropic(Dialect):
    api = "messages"
    marks_cache = True
    blocks = staticmethod(requests.anthropic_blocks)

    def check(self, request):
        check_claude(request.model, request.body["max_tokens"], request.call_ids)
        thinks = request.body.get("thinking", {}).get("type") == "enabled"
        if request.body["max_tokens"] == 0 and (request.body.get("stream") or thinks):
            raise Refusal("max_tokens: 0 is not supported with streaming or a thinking budget")

    def is_signed_in(self, headers):
        return headers.get("x-api-key") == KEY or super().is_signed_in(headers)

    def too_long(self, size, window):
        return Failure(400, f"prompt is too long: {size} tokens > {window} maximum")

    def error(self, failure):
        kind = "overloaded_error" if failure.status == 529 else _ERROR_TYPES.get(failure.status, "api_error")
        return {}, {"type": "error", "error": {"type": kind, "message": failure.message}}

    def events(self, *answer):
        return streams.messages(*answer)


class Responses(Dialect):
    api = "responses"
    blocks = staticmethod(requests.responses_blocks)

    def check(self, request):
        items = request.body["input"]
        for item, following in zip(items, [*items[1:], {}], strict=True):
            is_followed = (
                following.get("type") in ("function_call", "reasoning") or following.get("role") == "assistant"
            )
            if item.get("type") == "reasoning" and not is_followed:
                raise Refusal("Item of type 'reasoning' was provided without its required following item.")

    def too_long(self, size, window):
        return Failure(400, "Your input exceeds the context window of this model.", code="context_length_exceeded")

    def stream_of(self, failure):
        if failure.code != "context_length_exceeded":
            return None
        response = {"id": "resp_failed", "object": "response", "created_at": 1, "model": "gpt", "output": []}
        error = {"code": failure.code, "message": failure.message}
        return [
            {"type": "response.created", "response": response | {"status": "in_progress"}},
            {"type": "response.failed", "response": response | {"status": "failed", "error": error}},
        ]

    def events(self, *answer):
        return streams.responses(*answer)


class Chat(Dialect):
    api = "completions"

    def blocks(self, body):
        return requests.chat_blocks(body, self.reasoning_in)

    def reasoning_in(self, message):
        """Return the text and the signature of each piece of reasoning that a message sends back."""
        return []

    def check(self, request):
        effort = request.body.get("reasoning_effort")
        if effort and request.model.startswith("gpt-4"):
            raise Refusal("Unrecognized request argument supplied: reasoning_effort")
        if effort not in (None, "none") and request.tool_names and re.match(r"gpt-(5\.[4-9]|6)", request.model):
            raise Refusal("Function tools with reasoning_effort are not supported in /v1/chat/completions.")
        for message in request.body["messages"]:
            if message["role"] == "tool" and "image_url" in _kinds(message):
                raise Refusal("Image URLs are only allowed for messages with role 'user'")

    def events(self, *answer):
        return streams.completions(*answer)


def _kinds(message):
    return [part["type"] for part in requests.listed(message.get("content"))]


class _Azure:
    """Azure takes its key in a header of its own too, and wants a version on any path but /openai/v1."""

    def is_signed_in(self, headers):
        return headers.get("api-key") == KEY or super().is_signed_in(headers)

    def check(self, request):
        address = urlsplit(request.path)
        if not address.path.startswith("/openai/v1/") and "api-version" not in parse_qs(address.query):
            raise Refusal("Resource not found")
        super().check(request)


class AzureChat(_Azure, Chat):
    def events(self, *answer):
        # Azure starts with the content filter's verdict on the prompt, in a chunk that is otherwise blank.
        verdict = [{"prompt_index": 0, "content_filter_results": {}}]
        yield {"id": "", "object": "", "created": 0, "model": "", "choices": [], "prompt_filter_results": verdict}
        yield from super().events(*answer)


class AzureResponses(_Azure, Responses):
    pass


class DeepSeek(Chat):
    binds_reasoning = False

    def reasoning_in(self, message):
        return [(message["reasoning_content"], "")] if message.get("reasoning_content") else []

    def check(self, request):
        super().check(request)
        body = request.body
        is_thinking = body.get("thinking", {}).get("type") != "disabled"
        for message in body["messages"]:
            if message["role"] == "developer":
                raise Refusal("unknown variant `developer`, expected one of `system`, `user`, `assistant`, `tool`")
            if is_thinking and message.get("tool_calls") and message.get("reasoning_content") is None:
                raise Refusal("The `reasoning_content` in the thinking mode must be passed back to the API.")
            if "image_url" in _kinds(message) and "flash" not in request.model:
                raise Refusal("unknown variant `image_url`, expected `text`")

    def events(self, reply, request, bill, number):
        thoughts = [{"reasoning_content": reply.thinking}] if reply.thinking else []
        hits = bill["cache_read_tokens"]
        usage = {"prompt_cache_hit_tokens": hits, "prompt_cache_miss_tokens": bill["input_tokens"] - hits}
        return streams.completions(reply, request, bill, number, thoughts, usage)


class OpenRouter(Chat):
    """OpenRouter as it serves Claude, whose rules on reasoning and the cache show through."""

    marks_cache = True

    def reasoning_in(self, message):
        return [(each.get("text", ""), each.get("signature")) for each in message.get("reasoning_details", [])]

    def check(self, request):
        limit = request.body.get("max_tokens") or request.body.get("max_completion_tokens", 0)
        check_claude(request.model, limit, request.call_ids)

    def too_long(self, size, window):
        words = f"This endpoint's maximum context length is {window} tokens. However, you requested about {size} tokens"
        return Failure(400, words)

    def error(self, failure):
        if failure.status == 401 or "This endpoint" in failure.message:
            return {}, {"error": {"code": failure.status, "message": failure.message}}
        upstream = {"raw": json.dumps(Anthropic().error(failure)[1]), "provider_name": "Anthropic"}
        return {}, {"error": {"code": failure.status, "message": "Provider returned error", "metadata": upstream}}

    def encoded(self, event):
        return b": OPENROUTER PROCESSING\n\n" + super().encoded(event)

    def events(self, reply, request, bill, number):
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        thoughts = [
            {"reasoning": reply.thinking, "reasoning_details": [detail | {"text": reply.thinking}]},
            {"reasoning_details": [detail | {"signature": request.prefixes[-1]}]},
        ]
        cached = {"cached_tokens": bill["cache_read_tokens"], "cache_write_tokens": bill["cache_write_tokens"]}
        usage = {"cost": bill["input_tokens"] / 1e6, "is_byok": False, "prompt_tokens_details": cached}
        request.body["stream_options"] = {"include_usage": True}  # OpenRouter reports it unasked.
        for event in streams.completions(reply, request, bill, number, thoughts if reply.thinking else [], usage):
            if isinstance(event, dict):
                event["provider"] = "Anthropic"
                for choice in event["choices"]:
                    choice["native_finish_reason"] = choice["finish_reason"]
            yield event


class XaiChat(Chat):
    def check(self, request):
        super().check(request)
        efforts = ("low", "medium", "high") if request.model >= "grok-4.5" else ("none", "low", "medium", "high")
        if request.body.get("reasoning_effort", "low") not in efforts:
            raise Refusal("Invalid reasoning effort.")
        if unsupported := {"presence_penalty", "frequency_penalty", "stop"} & set(request.body):
            raise Refusal(f"Argument not supported on this model: {unsupported}")

    def too_long(self, size, window):
        return Failure(400, f"This model's maximum prompt length is {window} but the request contains {size} tokens.")

    def error(self, failure):
        return {}, {"code": "Client specified an invalid argument", "error": failure.message}

    def events(self, reply, request, bill, number):
        # xAI counts reasoning apart from the completion.
        usage = {"completion_tokens": bill["output_tokens"] - 1, "completion_tokens_details": {"reasoning_tokens": 1}}
        return streams.completions(reply, request, bill, number, [], usage)
