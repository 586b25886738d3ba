"""Gemini's own API, and the same models on Vertex."""

import json
from base64 import b64decode, b64encode

from loopback.dialects import KEY, Dialect
from loopback.replies import Failure
from loopback.requests import Refusal, block, check_tool_name
from loopback.streams import parts_of, stop_reason

_SIGNED = b"gemini:"
_STAND_INS = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")
"""What Google's guide says to send with a call that another model made."""
_STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}


def _field(item, name, default=None):
    """Return a field by its snake-case name or its camel-case one, as the API takes both."""
    first, *rest = name.split("_")
    return item.get(name, item.get(first + "".join(map(str.title, rest)), default))


def _is_ours(signature):
    """Return whether this server gave a signature. Any other but a stand-in is refused."""
    if not signature or signature in _STAND_INS:
        return False
    decoded = b64decode(signature.replace("-", "+").replace("_", "/"))
    if not decoded.startswith(_SIGNED) and decoded.decode("latin-1") not in _STAND_INS:
        raise Refusal("Corrupted thought signature.")
    return decoded.startswith(_SIGNED)


def _count(content, kind):
    return sum(_field(part, kind) is not None for part in content["parts"])


class Gemini(Dialect):
    api = "gemini"
    binds_reasoning = False

    def model(self, request):
        return request.path.partition("/models/")[2].partition(":")[0]

    def blocks(self, body):
        for tool in body.get("tools", []):
            for function in _field(tool, "function_declarations"):
                check_tool_name(function["name"])
                yield block("system", "tool", json.dumps(function), function, function["name"])
        for part in _field(body, "system_instruction", {}).get("parts", []):
            yield block("system", "text", part["text"], part)
        counts = {"function_call": 0, "function_response": 0}  # Ids are optional, so calls are matched by their order.
        for content in body["contents"]:
            role = {"user": "user", "model": "assistant"}[content["role"]]
            if not content["parts"]:
                raise Refusal("contents.parts must not be empty.")
            for part in content["parts"]:
                if _is_ours(_field(part, "thought_signature")):
                    yield block(role, "thinking", "", {"signature": _field(part, "thought_signature")})
                if called := _field(part, "function_call"):
                    counts["function_call"] += 1
                    yield block(role, "call", json.dumps(called.get("args", {})), part, str(counts["function_call"]))
                elif answer := _field(part, "function_response"):
                    counts["function_response"] += 1
                    text = "".join(map(str, answer["response"].values()))
                    yield block(role, "result", text, part, str(counts["function_response"]))
                    yield from (block(role, "image", "", each) for each in answer.get("parts", []))
                elif _field(part, "inline_data"):
                    yield block(role, "image", "", part)
                elif part["text"] and not part.get("thought"):
                    yield block(role, "text", part["text"], part)

    def check(self, request):
        contents = request.body["contents"]
        turn_start = 0
        for index, content in enumerate(contents):
            if content["role"] == "user" and not _count(content, "function_response"):
                turn_start = index
            if 0 < _count(content, "function_response") < len(content["parts"]):
                raise Refusal("A function response turn may hold nothing else.")
            if calls := _count(content, "function_call"):
                if index == 0 or contents[index - 1]["role"] != "user":
                    raise Refusal("A function call turn must come right after a user turn or a function response turn.")
                if _count(contents[index + 1], "function_response") != calls:
                    raise Refusal("The number of function response parts must equal that of function call parts.")
        for content in contents[turn_start:]:
            first = next((part for part in content["parts"] if _field(part, "function_call")), None)
            if first and not _field(first, "thought_signature"):
                raise Refusal("Function call is missing a thought_signature in functionCall parts.")
        thinking = _field(_field(request.body, "generation_config", {}), "thinking_config", {})
        if _field(thinking, "thinking_level") and _field(thinking, "thinking_budget") is not None:
            raise Refusal("You can only set only one of thinking budget and thinking level.")

    def is_signed_in(self, headers):
        return headers.get("x-goog-api-key") == KEY

    def too_long(self, size, window):
        return Failure(400, f"The input token count ({size}) exceeds the maximum number of tokens allowed ({window}).")

    def error(self, failure):
        status = _STATUSES.get(failure.status, "UNAVAILABLE")
        details = []
        if failure.status == 429:
            details.append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.02s"})
        if failure.code:
            details.append({"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": failure.code})
        return {}, {"error": {"code": failure.status, "message": failure.message, "status": status, "details": details}}

    def bad_key(self):
        return Failure(400, "API key not valid. Please pass a valid API key.", code="API_KEY_INVALID")

    def encoded(self, event):
        return f"data: {json.dumps(event)}\r\n\r\n".encode()

    def events(self, reply, request, bill, number):
        """Stream a reply. A call comes whole, and the first of a step has the signature, with or without thoughts."""

        def chunk(part, **ending):
            candidate = {"content": {"role": "model", "parts": [part]}, "index": 0, **ending}
            return {"candidates": [candidate], "modelVersion": request.model, "responseId": f"response-{number}"}

        signed = {"thoughtSignature": b64encode(_SIGNED + request.prefixes[-1].encode()).decode()}
        if reply.thinking:
            yield chunk({"text": reply.thinking, "thought": True})
        for kind, _, name, pieces, cut in parts_of(reply, number):
            if kind == "text":
                yield from (chunk({"text": piece}) for piece in pieces)
            else:
                arguments = reply.calls[-1][1] if cut else json.loads("".join(pieces))
                yield chunk({"functionCall": {"name": name, "args": arguments}, **signed})
                signed = {}
            if cut:
                return
        usage = {
            "promptTokenCount": bill["input_tokens"],
            "cachedContentTokenCount": bill["cache_read_tokens"],
            "candidatesTokenCount": bill["output_tokens"] - 1,
            "thoughtsTokenCount": 1,
            "totalTokenCount": bill["input_tokens"] + bill["output_tokens"],
        }
        last = {"text": "", **signed} if reply.thinking else {"text": ""}
        yield chunk(last, finishReason=stop_reason(reply, "MAX_TOKENS", "STOP", "STOP")) | {"usageMetadata": usage}


class Vertex(Gemini):
    def is_signed_in(self, headers):
        return headers.get("authorization") == f"Bearer {KEY}"


def service_account(file, token_url):
    """Write a dummy service account whose tokens come from `token_url`, and return its path."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "dummy",
        "client_email": "dummy@dummy.invalid",
        "private_key": key.decode(),
        "token_uri": token_url,
    }
    file.write_text(json.dumps(account))
    return str(file)
