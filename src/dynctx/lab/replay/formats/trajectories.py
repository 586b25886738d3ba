"""Reads the trajectories of mini-swe-agent, and of any agent that writes ATIF."""

import json
import re
from pathlib import Path
from typing import Any

from dynctx.events import Text
from dynctx.lab.replay.formats.values import text_of, time_of
from dynctx.lab.replay.recording import Recording

_ACTION = re.compile(r"```(?:bash|mswea_bash_command)\s*\n(.*?)\n```", re.DOTALL)


def read_mini_swe_agent(path: Path, messages: list[Any], info: dict[str, Any]) -> Recording:
    """Read a mini-swe-agent run, whose command is a block in the text or, from version 2, a tool call.

    Its usage figures are not used, because they count reasoning that is not recorded.
    """
    recording = Recording(str(path), "mini-swe-agent", info.get("config", {}).get("model", {}).get("model_name"))
    unanswered: list[str] = []
    for message in messages:
        text = text_of(message.get("content"))
        extra = message.get("extra") or {}
        if message["role"] == "system":
            recording.system += text
        elif message["role"] == "assistant":
            response = extra.get("response")
            created = response.get("created") if isinstance(response, dict) else None
            step = recording.new_step(time=time_of(created))
            actions = [] if message.get("tool_calls") else _ACTION.findall(text)
            thought = _ACTION.sub("", text) if len(actions) == 1 else text
            if thought.strip():
                step.parts.append(Text(text=thought.strip()))
            if len(actions) == 1:
                step.add_call(f"call_{len(recording.steps)}", "shell", {"command": actions[0]})
            for call in message.get("tool_calls") or ():
                step.add_call(call["id"], call["function"]["name"], call["function"]["arguments"])
            unanswered = [part.id for part in step.parts if part.kind == "call"]
        elif unanswered:
            recording.steps[-1].results[unanswered.pop(0)] = text
        else:
            recording.say(text)
    return recording


def read_atif(path: Path, trajectory: dict[str, Any]) -> Recording:
    """Read an ATIF trajectory. A result that names no call goes to the step's first unanswered one."""
    agent = trajectory["agent"]
    recording = Recording(str(path), agent["name"], agent.get("model_name"))
    recording.system = json.dumps(agent["tool_definitions"]) if agent.get("tool_definitions") else ""
    for entry in trajectory["steps"]:
        text = text_of(entry.get("message"))
        if entry["source"] == "system" and not recording.steps:
            recording.system += text
        elif entry["source"] != "agent":
            recording.say(text)
        else:
            step = recording.new_step(time=time_of(entry.get("timestamp")), model=entry.get("model_name"))
            if text.strip():
                step.parts.append(Text(text=text))
            for call in entry.get("tool_calls") or ():
                step.add_call(call["tool_call_id"], call["function_name"], call["arguments"])
        unanswered = [call["tool_call_id"] for call in entry.get("tool_calls") or ()]
        for result in (entry.get("observation") or {}).get("results", ()):
            call_id = result.get("source_call_id") or next(iter(unanswered), "")
            if call_id in unanswered:
                unanswered.remove(call_id)
                recording.steps[-1].results[call_id] = text_of(result.get("content"))
            else:
                recording.say(text_of(result.get("content")))
    return recording
