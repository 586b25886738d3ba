"""Bedrock's ConverseStream, as it serves Claude."""

import json
import struct
from dataclasses import replace
from itertools import pairwise
from urllib.parse import unquote
from zlib import crc32

from loopback.dialects import Dialect, check_claude
from loopback.replies import Failure
from loopback.requests import Refusal, block, check_tool_name
from loopback.streams import parts_of, stop_reason

ACCESS_KEY = "AKIALOOPBACK"

_EXCEPTIONS = {400: "ValidationException", 401: "UnrecognizedClientException", 429: "ThrottlingException"}
_STRING_HEADER = 7


def _blocks_of(role, item):
    if tool := item.get("toolSpec"):
        check_tool_name(tool["name"])
        yield block(role, "tool", json.dumps(tool), item, tool["name"])
    elif reasoning := item.get("reasoningContent"):
        yield block(role, "thinking", reasoning["reasoningText"]["text"], item, reasoning["reasoningText"]["signature"])
    elif use := item.get("toolUse"):
        yield block(role, "call", json.dumps(use["input"]), item, use["toolUseId"])
    elif result := item.get("toolResult"):
        text = "".join(part.get("text", "") for part in result["content"])
        yield block(role, "result", text, item, result["toolUseId"], result.get("status") == "error")
        yield from (block(role, "image", "", part) for part in result["content"] if "image" in part)
    elif "image" in item:
        yield block(role, "image", "", item)
    else:
        yield block(role, "text", item["text"], item)


class Bedrock(Dialect):
    api = "converse-stream"
    content_type = "application/vnd.amazon.eventstream"
    marks_cache = True

    def model(self, request):
        return unquote(request.path.split("/")[-2])

    def blocks(self, body):
        items = [("system", item) for item in [*body.get("toolConfig", {}).get("tools", []), *body.get("system", [])]]
        items += [(message["role"], item) for message in body["messages"] for item in message["content"]]
        blocks = []
        for role, item in items:
            if "cachePoint" not in item:
                blocks.extend(_blocks_of(role, item))
            elif not blocks or blocks[-1].kind == "thinking":
                raise Refusal("Cache point cannot be inserted after reasoning block, or with nothing to cache.")
            else:
                blocks[-1] = replace(blocks[-1], breakpoint=True)
        return blocks

    def check(self, request):
        body = request.body
        roles = [message["role"] for message in body["messages"]]
        if roles[0] != "user" or any(first == second for first, second in pairwise(roles)):
            raise Refusal("A conversation must start with a user message, and alternate between user and assistant.")
        if not all(message["content"] for message in body["messages"]):
            raise Refusal("The content field in the Message object is empty.")
        if request.call_ids and "toolConfig" not in body:
            raise Refusal("The toolConfig field must be defined when using toolUse and toolResult content blocks.")
        check_claude(request.model, body.get("inferenceConfig", {}).get("maxTokens", 0), request.call_ids)

    def is_signed_in(self, headers):
        is_signed = headers.get("authorization", "").startswith(f"AWS4-HMAC-SHA256 Credential={ACCESS_KEY}/")
        return is_signed or super().is_signed_in(headers)

    def too_long(self, size, window):
        return Failure(400, "The model returned the following errors: Input is too long for requested model.")

    def error(self, failure):
        name = _EXCEPTIONS.get(failure.status, "ServiceUnavailableException")
        return {"x-amzn-errortype": name}, {"message": failure.message}

    def stream_of(self, failure):
        if not failure.in_stream:
            return None
        name = "throttlingException" if failure.status == 429 else "modelStreamErrorException"
        return [("messageStart", {"role": "assistant"}), (name, {"message": failure.message})]

    def encoded(self, event):
        """Return one frame of AWS's event stream: two lengths, a checksum, headers, the payload, and a checksum."""
        name = event[0]
        payload = json.dumps(event[1]).encode()
        kind = "exception" if name.endswith("Exception") else "event"
        headers = b""
        for key, value in {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}.items():
            headers += bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING_HEADER, len(value))
            headers += value.encode()
        prelude = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame = prelude + struct.pack(">I", crc32(prelude)) + headers + payload
        return frame + struct.pack(">I", crc32(frame))

    def events(self, reply, request, bill, number):
        yield "messageStart", {"role": "assistant"}
        blocks = []
        if reply.thinking:
            deltas = [{"text": reply.thinking}, {"signature": request.prefixes[-1]}]
            blocks.append((None, [{"reasoningContent": delta} for delta in deltas], False))
        for kind, id, name, pieces, cut in parts_of(reply, number):
            if kind == "text":
                blocks.append((None, [{"text": piece} for piece in pieces], cut))
            else:
                start = {"toolUse": {"toolUseId": id, "name": name}}
                blocks.append((start, [{"toolUse": {"input": piece}} for piece in pieces], cut))
        for index, (start, deltas, cut) in enumerate(blocks):
            place = {"contentBlockIndex": index}
            if start:
                yield "contentBlockStart", place | {"start": start}
            yield from (("contentBlockDelta", place | {"delta": delta}) for delta in deltas)
            if cut:
                return
            yield "contentBlockStop", place
        yield "messageStop", {"stopReason": stop_reason(reply, "max_tokens", "tool_use", "end_turn")}
        usage = {
            "inputTokens": bill["input_tokens"] - bill["cache_read_tokens"] - bill["cache_write_tokens"],
            "cacheReadInputTokens": bill["cache_read_tokens"],
            "cacheWriteInputTokens": bill["cache_write_tokens"],
            "outputTokens": bill["output_tokens"],
            "totalTokens": bill["input_tokens"] + bill["output_tokens"],
        }
        yield "metadata", {"usage": usage, "metrics": {"latencyMs": 1}}
