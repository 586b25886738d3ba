"""A session's events in Harbor's Agent Trajectory Interchange Format."""

import json
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

from dynctx import events
from dynctx.ledger.totals import Totals


def trajectory(stored: Iterable[events.Event]) -> dict[str, Any]:
    """Return a session's events as an ATIF document.

    Images are left out. A subagent's and a summary's tokens are in the totals, but in no step.
    """
    steps: list[dict[str, Any]] = []
    agent: dict[str, Any] = {"name": "dynctx", "version": version("dynctx")}
    session = ""
    totals = Totals()
    step_totals = Totals()
    results: list[dict[str, str]] = []

    def add(event: events.Event, source: str, message: str, **more: Any) -> None:
        steps.append({"timestamp": event.time.isoformat(), "source": source, "message": message, **more})

    for event in stored:
        totals.observe(event)
        match event:
            case events.RunStarted():
                session = event.session
                agent["model_name"] = event.model
            case events.PromptSet():
                agent["tool_definitions"] = [_definition(json.loads(tool.text)) for tool in event.tools]
                add(event, "system", "\n\n".join(section.text for section in event.instructions))
                if not any(
                    step["source"] == "agent" for step in steps
                ):  # The first prompt precedes the user's message.
                    steps.insert(0, steps.pop())
            case events.UserMessage():
                add(event, "user", event.text)
            case events.Note():
                add(event, "system", event.text, extra={"source": event.source})
            case events.Summarised():
                add(event, "system", event.summary, extra={"replaces_steps_up_to": event.last_step})
            case events.Charge(aside=False):
                step_totals.observe(event)
            case events.Response():
                results = []
                add(event, "agent", _joined(event, events.Text), **_agent_fields(event, step_totals.usage(), results))
                step_totals = Totals()
            case events.ToolResult():
                results.append({"source_call_id": event.id, "content": event.text})
    for number, step in enumerate(steps, 1):
        step["step_id"] = number
    final = {f"total_{name}": value for name, value in _metrics(totals.usage()).items()} | {"total_steps": len(steps)}
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": session,
        "agent": agent,
        "steps": steps,
        "final_metrics": final,
    }


def _agent_fields(response: events.Response, bill: events.Usage, results: list[dict[str, str]]) -> dict[str, Any]:
    """Return the fields of an agent's step, without the empty ones. The caller fills `results` in later."""
    calls = [
        {"tool_call_id": part.id, "function_name": part.name, "arguments": _arguments(part.arguments)}
        for part in response.parts
        if isinstance(part, events.Call)
    ]
    fields = {
        "model_name": response.model,
        "reasoning_content": _joined(response, events.Thinking),
        "metrics": _metrics(bill) | {"extra": {"cache_creation_input_tokens": bill.cache_write_tokens}},
        "tool_calls": calls,
        "observation": {"results": results} if calls else None,
    }
    return {name: value for name, value in fields.items() if value}


def _metrics(usage: events.Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "cached_tokens": usage.cache_read_tokens,
        "cost_usd": usage.cost,
    }


def _joined(response: events.Response, kind: type[events.Text | events.Thinking]) -> str:
    return "\n\n".join(part.text for part in response.parts if isinstance(part, kind))


def _definition(tool: dict[str, Any]) -> dict[str, Any]:
    function = {"name": tool["name"], "description": tool["description"], "parameters": tool["schema"]}
    return {"type": "function", "function": function}


def _arguments(text: str) -> dict[str, Any]:
    try:
        return {**json.loads(text)}
    except (ValueError, TypeError, RecursionError):
        return {"invalid_json": text}
