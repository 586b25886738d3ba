"""xAI's gRPC API, served with the message types of its own SDK."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf.json_format import MessageToJson, ParseDict
from xai_sdk.proto import chat_pb2, chat_pb2_grpc

from loopback.dialects import Dialect, XaiChat
from loopback.replies import Failure
from loopback.requests import Refusal, block, check_tool_name
from loopback.streams import parts_of, stop_reason

_ROLES = {"ROLE_SYSTEM": "system", "ROLE_DEVELOPER": "system", "ROLE_USER": "user", "ROLE_ASSISTANT": "assistant"}
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    429: grpc.StatusCode.RESOURCE_EXHAUSTED,
}


class XaiGrpc(Dialect):
    api = "grpc"
    binds_reasoning = False
    too_long = XaiChat.too_long

    def blocks(self, body):
        for tool in body.get("tools", []):
            check_tool_name(tool["function"]["name"])
            yield block("system", "tool", json.dumps(tool), tool, tool["function"]["name"])
        for message in body["messages"]:
            content = message.get("content", [])
            if message["role"] == "ROLE_TOOL":
                text = "".join(part["text"] for part in content)
                yield block("user", "result", text, message, message["tool_call_id"])
                continue
            role = _ROLES[message["role"]]
            if secret := message.get("encrypted_content"):
                if not secret.startswith("xai:"):
                    raise Refusal("Could not decrypt the provided encrypted_content.")
                yield block(role, "thinking", "", {"secret": secret})
            for part in content:
                if "image_url" in part:
                    yield block(role, "image", "", part)
                elif part.get("text") or role != "assistant":
                    yield block(role, "text", part.get("text", ""), part)
            for call in message.get("tool_calls", []):
                yield block(role, "call", call["function"]["arguments"], call, call["id"])

    def events(self, reply, request, bill, number):
        def chunk(delta, **ending):
            output = {"index": 0, "delta": {"role": "ROLE_ASSISTANT", **delta}, **ending}
            return {"id": f"chat-{number}", "model": request.model, "outputs": [output]}

        if reply.thinking and request.body.get("use_encrypted_content"):
            yield chunk({"encrypted_content": f"xai:{request.prefixes[-1]}"})
        for kind, id, name, pieces, cut in parts_of(reply, number):
            if kind == "text":
                yield from (chunk({"content": piece}) for piece in pieces)
            else:
                call = {"id": id, "function": {"name": name, "arguments": "".join(pieces)}}
                yield chunk({"tool_calls": [call | {"type": "TOOL_CALL_TYPE_CLIENT_SIDE_TOOL"}]})
            if cut:
                return
        usage = {
            "prompt_tokens": bill["input_tokens"],
            "cached_prompt_text_tokens": bill["cache_read_tokens"],
            "completion_tokens": bill["output_tokens"] - 1,
            "reasoning_tokens": 1,
            "total_tokens": bill["input_tokens"] + bill["output_tokens"],
        }
        reason = stop_reason(reply, "REASON_MAX_LEN", "REASON_TOOL_CALLS", "REASON_STOP")
        yield chunk({}, finish_reason=reason) | {"usage": usage}


class _Service(chat_pb2_grpc.ChatServicer):
    def __init__(self, provider):
        self._provider = provider

    def GetCompletionChunk(self, request, context):
        content = MessageToJson(request, preserving_proto_field_name=True)
        answer = self._provider.answer(XaiGrpc(), "", dict(context.invocation_metadata()), content)
        if isinstance(answer, Failure):
            context.abort(_CODES.get(answer.status, grpc.StatusCode.UNAVAILABLE), answer.message)
        for event in answer[1]:
            yield ParseDict(event, chat_pb2.GetChatCompletionChunk())


def serve(provider):
    """Start a server on loopback, and return it with its port."""
    server = grpc.server(ThreadPoolExecutor(2))
    chat_pb2_grpc.add_ChatServicer_to_server(_Service(provider), server)
    port = server.add_secure_port("127.0.0.1:0", grpc.local_server_credentials())
    server.start()
    return server, port
