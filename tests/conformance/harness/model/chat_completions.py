"""OpenAI's Chat Completions API, as OpenCode and WorkBuddy's engine speak it.

Both agents can put any vendor behind it, so what the strictest of them refuses (blank text) is refused here too.
"""

import json
import re
from uuid import uuid4

from .request import AssistantText, Image, Purpose, Reasoning, Request, ToolCall, ToolResult, UserText
from .rules import Pairing, check_images, check_text, check_tool_name, is_identifier, parse_arguments, require
from .script import SUMMARY, TITLE, Call, Say, Think

PATH = "/v1/chat/completions"
SIDE_ANSWERS = {Purpose.TITLE: TITLE, Purpose.COMPACTION: SUMMARY}
TITLE_INSTRUCTIONS = ("You are a title generator", "You name conversations")  # OpenCode 1.x, 2.x


def purpose(request, headers):
    if declared := headers.get("x-agent-purpose"):
        known = {"conversation": Purpose.CONVERSATION, "context_compact": Purpose.COMPACTION}
        return Purpose.SUBAGENT if declared.startswith("subagent") else known.get(declared, Purpose.TITLE)
    if "".join(request.texts(UserText)[-1:]).startswith("You MUST summarize"):  # OpenCode 2.x, which keeps its tools.
        return Purpose.COMPACTION
    if "".join(request.texts(UserText)[-1:]).startswith("You are about to run out of context"):  # So does Kimi Code.
        return Purpose.COMPACTION
    if not request.tools:
        return Purpose.TITLE if request.system.startswith(TITLE_INSTRUCTIONS) else Purpose.COMPACTION
    return Purpose.SUBAGENT if headers.get("x-parent-session-id") else Purpose.CONVERSATION


def read(body):
    messages = body["messages"]
    system = "\n".join(text_of(message) for message in messages if message["role"] in ("system", "developer"))
    tools = [tool["function"]["name"] for tool in body.get("tools") or []]
    history = list(read_history(messages))
    check_images(history, count=500, bytes_each=20 << 20, bytes_in_all=50 << 20)
    return Request(body["model"], system, tools, history, body)


def read_history(messages):
    pairing = Pairing()
    for message in messages:
        if message["role"] == "tool":
            pairing.result(message["tool_call_id"])
            yield ToolResult(text_of(message), message["tool_call_id"])
            yield from (read_image(part) for part in parts_of(message) if part["type"] == "image_url")
            continue
        pairing.check_all_answered()
        if message["role"] == "user":
            yield from read_user_message(message)
        elif message["role"] == "assistant":
            yield from read_assistant_message(message, pairing)
        else:
            require(message["role"] in ("system", "developer"), "unknown role", message["role"])
    pairing.check_all_answered()


def read_user_message(message):
    require(parts_of(message), "empty message", message)
    for part in parts_of(message):
        require(part["type"] in ("text", "image_url"), "wrong part type", part)
        if part["type"] == "text":
            check_text(part["text"])
            yield UserText(unwrapped(part["text"]))
        else:
            yield read_image(part)


def unwrapped(prompt):
    """As they send a prompt, Copilot CLI puts the time ahead of it and WorkBuddy's engine wraps it."""
    prompt = re.sub(r"\A<current_datetime>[^<]*</current_datetime>\n\n", "", prompt)
    wrapped = re.fullmatch(r"<user_query>(.*)</user_query>", prompt, re.DOTALL)
    return wrapped[1] if wrapped else prompt


def read_assistant_message(message, pairing):
    calls = message.get("tool_calls") or []
    require(parts_of(message) or calls, "empty message", message)
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        yield Reasoning(reasoning)
    for part in parts_of(message):
        require(part["type"] == "text", "wrong part type", part)
        check_text(part["text"])
        yield AssistantText(part["text"])
    for call in calls:
        require(is_identifier(call["id"], longest=40), "illegal call id", call["id"])
        check_tool_name(call["function"]["name"])
        pairing.call(call["id"])
        yield ToolCall(call["function"]["name"], parse_arguments(call["function"]["arguments"]), call["id"])


def read_image(part):
    return Image(part["image_url"]["url"])


def parts_of(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message):
    return "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")


def stream(steps, model):
    chunk = {"id": f"chatcmpl-{uuid4().hex}", "object": "chat.completion.chunk", "created": 0, "model": model}
    calls = [step for step in steps if isinstance(step, Call)]
    deltas = [{"reasoning_content": step.text} for step in steps if isinstance(step, Think)]
    deltas += [{"content": step.text} for step in steps if isinstance(step, Say)]
    deltas += [{"tool_calls": [spell_call(call, index)]} for index, call in enumerate(calls)]
    for delta in deltas:
        yield {**chunk, "choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]}
    ending = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    read = 2000 if steps == [Say(SUMMARY)] else 100  # Qwen Code drops a summary that by these figures saves nothing.
    usage = {"prompt_tokens": read, "completion_tokens": 10, "total_tokens": read + 10}
    yield {**chunk, "choices": [ending], "usage": usage}
    yield "[DONE]"


def spell_call(call, index):
    function = {"name": call.name, "arguments": json.dumps(call.input)}
    return {"index": index, "id": f"call_{uuid4().hex[:24]}", "type": "function", "function": function}
