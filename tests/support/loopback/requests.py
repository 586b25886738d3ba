"""A request as one list of blocks, the rules that every API holds it to, and the readers of three wire formats."""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate


def count_tokens(text):
    return len(text) // 4


class Refusal(Exception):
    pass


@dataclass(frozen=True)
class Block:
    role: str
    kind: str
    text: str
    id: str = ""
    raw: str = ""
    breakpoint: bool = False
    error: bool = False

    @property
    def tokens(self):
        return 800 if self.kind == "image" else count_tokens(self.text) + 3


class Request:
    def __init__(self, dialect, path, headers, content):
        self.dialect = dialect
        self.api = dialect.api
        self.path = path
        self.headers = headers
        self.content = content
        self.body = json.loads(content)
        self.model = dialect.model(self)
        self.blocks = list(dialect.blocks(self.body))

    def texts(self, kind, role=None):
        return [block.text for block in self.blocks if block.kind == kind and role in (None, block.role)]

    @property
    def text(self):
        return "\n".join(block.text for block in self.blocks)

    @property
    def system(self):
        return "\n".join(self.texts("text", "system"))

    @property
    def user_text(self):
        return "\n".join(self.texts("text", "user"))

    @property
    def results(self):
        return self.texts("result")

    @property
    def result(self):
        return self.results[-1]

    @property
    def tool_names(self):
        return [block.id for block in self.blocks if block.kind == "tool"]

    @property
    def call_ids(self):
        return [block.id for block in self.blocks if block.kind == "call"]

    @cached_property
    def prefixes(self):
        """A digest of each prefix, the empty one first."""
        chain = lambda digest, block: hashlib.md5((digest + block.raw).encode()).hexdigest()  # noqa: E731
        return list(accumulate(self.blocks, chain, initial=self.model))

    def continues(self, earlier):
        return earlier.prefixes[-1] in self.prefixes

    def check(self):
        owed = set()
        seen = set()
        for index, block in enumerate(self.blocks):
            if block.kind in ("text", "result") and not block.text.strip():
                raise Refusal("text content blocks must be non-empty")
            if block.kind == "thinking" and self.dialect.binds_reasoning and block.id != self.prefixes[index]:
                raise Refusal("Invalid `signature` in `thinking` block. The block is bound to a different conversation")
            if block.kind == "call":
                if block.id in seen or (owed and self.blocks[index - 1].role != "assistant"):
                    raise Refusal(f"tool_use ids must be unique, and each needs a result: {block.id}")
                owed.add(block.id)
                seen.add(block.id)
            elif block.kind == "result":
                if block.id not in owed:
                    raise Refusal(f"unexpected tool result {block.id}")
                owed.remove(block.id)
            elif owed and self.api != "responses" and block.kind != "image" and block.role != "assistant":
                raise Refusal(f"tool calls without results immediately after: {owed}")
        if owed or self.blocks[-1].role == "assistant":
            raise Refusal("the conversation must end with a user message and a result for every call")
        if sum(block.breakpoint for block in self.blocks) + ("cache_control" in self.body) > 4:
            raise Refusal("A maximum of 4 blocks with cache_control may be provided")
        self.dialect.check(self)


def check_tool_name(name):
    if not re.fullmatch(r"[\w-]{1,64}", name, re.ASCII):
        raise Refusal(f"{name} is not a valid tool name")


def block(role, kind, text, item, id="", error=False):
    raw = json.dumps([role, {key: value for key, value in item.items() if key != "cache_control"}])
    return Block(role, kind, text, id, raw, "cache_control" in item, error)


def listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _content(role, content):
    for item in listed(content):
        yield block(role, "text", item["text"], item) if "text" in item else block(role, "image", "", item)


def _result(item, content, id):
    parts = listed(content)
    text = "".join(part.get("text", "") for part in parts)
    yield block("user", "result", text, item, id, item.get("is_error", False))
    yield from _content("user", [part for part in parts if "text" not in part])


def _tools(body):
    for tool in body.get("tools", []):
        if tool.get("defer_loading") or tool.get("type") == "tool_search":
            continue  # Billed only once a search has returned it.
        check_tool_name(name := tool.get("function", tool)["name"])
        if {"anyOf", "oneOf", "allOf"} & set(tool.get("input_schema", ())):
            raise Refusal("input_schema does not support oneOf, allOf, or anyOf at the top level")
        yield block("system", "tool", json.dumps(tool), tool, name)


def anthropic_blocks(body):
    tools = {tool["name"]: tool for tool in body.get("tools", [])}
    yield from _tools(body)
    yield from _content("system", body.get("system"))
    for message in body["messages"]:
        role = message["role"]
        if not message["content"] and role != "system":
            raise Refusal("all messages must have non-empty content")
        for item in listed(message["content"]):
            if item["type"] == "thinking":
                yield block(role, "thinking", item["thinking"], item, item["signature"])
            elif item["type"] == "tool_use":
                yield block(role, "call", json.dumps(item["input"]), item, item["id"])
            elif item["type"] == "tool_result":
                content = [
                    {"text": json.dumps(tools[part["tool_name"]])} if part["type"] == "tool_reference" else part
                    for part in listed(item["content"])
                ]
                yield from _result(item, content, item["tool_use_id"])
            else:
                yield from _content(role, [item])


def _call(item, arguments, id):
    try:
        json.loads(arguments)
    except ValueError:
        raise Refusal("a tool call's arguments must be JSON") from None
    return block("assistant", "call", arguments, item, id)


def chat_blocks(body, reasoning_in):
    yield from _tools(body)
    for message in body["messages"]:
        for text, signature in reasoning_in(message):
            yield block("assistant", "thinking", text, {"text": text}, signature)
        if message["role"] == "tool":
            parts = listed(message["content"])
            item = {"id": message["tool_call_id"], "content": [part.get("text") for part in parts]}
            if any("cache_control" in part for part in [message, *parts]):
                item["cache_control"] = True
            yield from _result(item, parts, message["tool_call_id"])
        else:
            yield from _content(message["role"].replace("developer", "system"), message.get("content"))
        for item in message.get("tool_calls", []):
            yield _call(item, item["function"]["arguments"], item["id"])


def responses_blocks(body):
    yield from _tools(body)
    yield from _content("system", body.get("instructions"))
    for item in body["input"]:
        if item.get("type") == "reasoning":
            yield block("assistant", "thinking", "", item, item["encrypted_content"])
        elif item.get("type") == "function_call":
            yield _call(item, item["arguments"], item["call_id"])
        elif item.get("type") == "function_call_output":
            yield from _result(item, item["output"], item["call_id"])
        else:
            yield from _content(item["role"].replace("developer", "system"), item["content"])
