"""Anthropic's Messages API, as Claude Code speaks it."""

import json
from itertools import groupby
from uuid import uuid4

from .request import AssistantText, Image, Purpose, Reasoning, Request, ToolCall, ToolResult, UserText
from .rules import Pairing, check_images, check_text, check_tool_name, is_identifier, require, seal
from .script import SUMMARY, TITLE, Call, Say, Think

PATH = "/v1/messages"
SIDE_ANSWERS = {Purpose.TITLE: json.dumps({"title": TITLE}), Purpose.COMPACTION: f"<summary>{SUMMARY}</summary>"}


def purpose(request, headers):
    last_prompt = "".join(request.texts(UserText)[-1:])
    if "CRITICAL: Respond with TEXT ONLY" in last_prompt:
        return Purpose.COMPACTION
    if not request.tools:
        return Purpose.TITLE
    return Purpose.SUBAGENT if headers.get("x-claude-code-agent-id") else Purpose.CONVERSATION


def read(body):
    system = blocks_of(body.get("system", []))
    for message in body["messages"]:
        require(message["role"] in ("user", "assistant", "system"), "unknown role", message["role"])
        if message["role"] == "system":
            system = system + blocks_of(message["content"])
        else:
            require(message["content"], "empty message", message)
    tools = [tool["name"] for tool in body.get("tools", [])]
    history = list(read_history(body["messages"]))
    pixels = 8000 if sum(isinstance(item, Image) for item in history) <= 20 else 2000
    check_images(history, count=100, bytes_each=5 << 20, bytes_in_all=32 << 20, pixels=pixels)
    return Request(body["model"], text_of(system), tools, history, body)


def read_history(messages):
    pairing = Pairing()
    spoken = [message for message in messages if message["role"] != "system"]
    # The API joins neighbouring messages of one role before it checks them.
    for role, neighbours in groupby(spoken, key=lambda message: message["role"]):
        blocks = [block for message in neighbours for block in blocks_of(message["content"])]
        if role == "user":
            yield from read_user_turn(blocks, pairing)
            pairing.check_all_answered()
        else:
            yield from read_assistant_turn(blocks, pairing)
    pairing.check_all_answered()


def read_user_turn(blocks, pairing):
    past_results = False
    for block in blocks:
        require(block["type"] in ("text", "image", "document", "tool_result"), "wrong part type", block)
        if block["type"] == "tool_result":
            yield from read_result(block, pairing)
            require(not past_results, "text before results", block["tool_use_id"])
            continue
        past_results = True
        if block["type"] == "text":
            check_text(block["text"])
            yield UserText(block["text"])
        elif block["type"] == "image":
            yield read_image(block)


def read_result(block, pairing):
    pairing.result(block["tool_use_id"])
    content = block.get("content") or []
    require(content or not block.get("is_error"), "empty error result", block)
    for part in content if isinstance(content, list) else []:
        if part["type"] == "text":
            check_text(part["text"])
    yield ToolResult(text_of(blocks_of(content)), block["tool_use_id"])
    yield from (read_image(part) for part in blocks_of(content) if part["type"] == "image")


def read_assistant_turn(blocks, pairing):
    for block in blocks:
        require(block["type"] != "redacted_thinking", "foreign reasoning", block)
        require(block["type"] in ("text", "thinking", "tool_use"), "wrong part type", block)
        if block["type"] == "text":
            check_text(block["text"])
            yield AssistantText(block["text"])
        elif block["type"] == "thinking":
            require(block.get("signature") == seal(block["thinking"]), "foreign reasoning", block)
            yield Reasoning(block["thinking"])
        else:
            require(is_identifier(block["id"]), "illegal call id", block["id"])
            require(isinstance(block["input"], dict), "tool input is not an object", block["input"])
            check_tool_name(block["name"])
            pairing.call(block["id"])
            yield ToolCall(block["name"], block["input"], block["id"])


def read_image(block):
    return Image("data:{media_type};base64,{data}".format(**block["source"]))


def blocks_of(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(blocks):
    return "\n".join(block["text"] for block in blocks if block["type"] == "text")


def stream(steps, model):
    usage = {"input_tokens": 100, "output_tokens": 10}
    message = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model, "content": []}
    yield {"type": "message_start", "message": {**message, "usage": usage}}
    for index, step in enumerate(steps):
        opening, *deltas = spell(step)
        yield {"type": "content_block_start", "index": index, "content_block": opening}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop_reason = "tool_use" if any(isinstance(step, Call) for step in steps) else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}
    yield {"type": "message_stop"}


def spell(step):
    match step:
        case Say(text):
            yield {"type": "text", "text": ""}
            yield {"type": "text_delta", "text": text}
        case Think(text):
            yield {"type": "thinking", "thinking": "", "signature": ""}
            yield {"type": "thinking_delta", "thinking": text}
            yield {"type": "signature_delta", "signature": seal(text)}
        case Call(name, arguments):
            yield {"type": "tool_use", "id": f"toolu_{uuid4().hex[:24]}", "name": name, "input": {}}
            yield {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
