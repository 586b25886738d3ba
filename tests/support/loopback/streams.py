"""A reply as each API streams it. Each generator stops early where the reply is cut."""

import json
from dataclasses import dataclass

from loopback.replies import Reply


@dataclass
class Stopped(Reply):
    """A reply with a stop reason of its own, in the API's words."""

    reason: str = ""


def _pieces(reply, text, last):
    """The deltas of `text`, and whether the stream is cut after them."""
    cut = last and reply.cut_after is not None
    if cut:
        text = text[: text.index(reply.cut_after) + len(reply.cut_after)]
    if reply.pace:
        return [text[start : start + 12] for start in range(0, len(text), 12)], cut
    half = len(text) // 2
    return [piece for piece in (text[:half], text[half:]) if piece], cut


def stop_reason(reply, out_of_tokens, calling, done):
    if isinstance(reply, Stopped):
        return reply.reason
    return out_of_tokens if reply.out_of_tokens else calling if reply.calls else done


def parts_of(reply, number):
    parts = [("text", None, None, reply.text)] if reply.text else []
    for index, (name, arguments) in enumerate(reply.calls):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        parts.append(("call", f"call_{number}_{index}", name, text))
    for index, (kind, id, name, text) in enumerate(parts):
        yield kind, id, name, *_pieces(reply, text, index == len(parts) - 1)


def messages(reply, request, bill, number):
    usage = {
        "input_tokens": bill["input_tokens"] - bill["cache_read_tokens"] - bill["cache_write_tokens"],
        "cache_read_input_tokens": bill["cache_read_tokens"],
        "cache_creation_input_tokens": bill["cache_write_tokens"],
        "output_tokens": 0,
    }
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": request.body["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    blocks = []
    if reply.thinking:
        deltas = [
            {"type": "thinking_delta", "thinking": reply.thinking},
            {"type": "signature_delta", "signature": request.prefixes[-1]},
        ]
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas, False))
    for kind, id, name, pieces, cut in parts_of(reply, number):
        if kind == "text":
            blocks.append(({"type": "text", "text": ""}, [{"type": "text_delta", "text": p} for p in pieces], cut))
        else:
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, deltas, cut))
    for index, (block, deltas, cut) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        if cut:
            return
        yield {"type": "content_block_stop", "index": index}
    reason = stop_reason(reply, "max_tokens", "tool_use", "end_turn")
    yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": bill["output_tokens"]}}
    yield {"type": "message_stop"}


def completions(reply, request, bill, number, thoughts=(), more_usage=None):
    """Stream Chat Completions. Other providers add deltas of reasoning, and fields of the usage."""
    base = {"id": f"chat_{number}", "object": "chat.completion.chunk", "created": 1, "model": request.body["model"]}

    def chunk(delta, reason=None):
        return base | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield chunk({"role": "assistant"})
    yield from map(chunk, thoughts)
    index = 0
    for kind, id, name, pieces, cut in parts_of(reply, number):
        if kind == "text":
            yield from (chunk({"content": piece}) for piece in pieces)
        else:
            function = {"name": name, "arguments": ""}
            yield chunk({"tool_calls": [{"index": index, "id": id, "type": "function", "function": function}]})
            yield from (chunk({"tool_calls": [{"index": index, "function": {"arguments": p}}]}) for p in pieces)
            index += 1
        if cut:
            return
    yield chunk({}, stop_reason(reply, "length", "tool_calls", "stop"))
    usage = {
        "prompt_tokens": bill["input_tokens"],
        "completion_tokens": bill["output_tokens"],
        "total_tokens": bill["input_tokens"] + bill["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": bill["cache_read_tokens"]},
    }
    if reply.usage and request.body.get("stream_options", {}).get("include_usage"):
        yield base | {"choices": [], "usage": usage | (more_usage or {})}
    yield "[DONE]"


def responses(reply, request, bill, number):
    base = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": request.body["model"], "output": []}
    yield {"type": "response.created", "response": base | {"status": "in_progress"}}
    items = []
    if reply.thinking:
        item = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": request.prefixes[-1]}
        items.append((item | {"encrypted_content": "unfinished"}, item, None, [], False))
    for kind, id, name, pieces, cut in parts_of(reply, number):
        if kind == "text":
            item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
            done = item | {"content": [{"type": "output_text", "text": "".join(pieces), "annotations": []}]}
            items.append((item, done, "response.output_text.delta", pieces, cut))
        else:
            item = {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": ""}
            done = item | {"arguments": "".join(pieces)}
            items.append((item, done, "response.function_call_arguments.delta", pieces, cut))
    for index, (item, done, kind, pieces, cut) in enumerate(items):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
        yield from ({"type": kind, "delta": piece} | place for piece in pieces)
        if cut:
            return
        yield {"type": "response.output_item.done", "output_index": index, "item": done}
    usage = {
        "input_tokens": bill["input_tokens"],
        "output_tokens": bill["output_tokens"],
        "total_tokens": bill["input_tokens"] + bill["output_tokens"],
        "input_tokens_details": {"cached_tokens": bill["cache_read_tokens"]},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    final = base | {"status": "completed", "usage": usage, "output": [item[1] for item in items]}
    if reason := stop_reason(reply, "max_output_tokens", None, None):
        final |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    yield {"type": f"response.{final['status']}", "response": final}
