"""OpenAI's Responses API, as Codex speaks it."""

import json
from uuid import uuid4

from .request import AssistantText, Image, Purpose, Reasoning, Request, ToolCall, ToolResult, UserText
from .rules import Pairing, check_images, check_tool_name, is_identifier, parse_arguments, require, seal
from .script import SUMMARY, TITLE, Call, Say, Think

PATH = "/v1/responses"
SIDE_ANSWERS = {Purpose.TITLE: json.dumps({"title": TITLE}), Purpose.COMPACTION: SUMMARY}
ID_PREFIXES = {"message": "msg", "function_call": "fc", "custom_tool_call": "ctc", "reasoning": "rs"}


def purpose(request, headers):
    turn = json.loads(headers.get("x-codex-turn-metadata", "{}"))
    if turn.get("request_kind") == "compaction":
        return Purpose.COMPACTION
    by_source = {"thread_title": Purpose.TITLE, "subagent": Purpose.SUBAGENT}
    return by_source.get(turn.get("thread_source"), Purpose.CONVERSATION)


def read(body):
    items = [{"type": "message", **item} for item in body["input"]]
    check_item_ids(items)
    system = [body.get("instructions", "")]
    system += [text_of(item["content"]) for item in items if is_instruction(item)]
    offered = [tool for holder in (body, *items) for tool in holder.get("tools") or []]
    tools = [tool.get("name", tool["type"]) for group in offered for tool in group.get("tools", [group])]
    history = list(read_history(items))
    check_images(history, count=500, bytes_each=20 << 20, bytes_in_all=50 << 20)
    return Request(body["model"], "\n".join(system), tools, history, body)


def is_instruction(item):
    return item["type"] == "message" and item["role"] in ("system", "developer")


def check_item_ids(items):
    seen = set()
    for item in items:
        if (item_id := item.get("id")) is not None:
            require(is_identifier(item_id, longest=64), "illegal item id", item_id)
            require(item_id.startswith(ID_PREFIXES.get(item["type"], "")), "wrong item id prefix", item_id)
            require(item_id not in seen, "repeated item id", item_id)
            seen.add(item_id)


def read_history(items):
    # An output must be of its call's own type, so the type is part of what is paired.
    pairing = Pairing()
    for item in items:
        match item["type"]:
            case "message" if not is_instruction(item):
                yield from read_message(item)
            case "reasoning":
                yield read_reasoning(item)
            case "function_call" | "custom_tool_call":
                pairing.call((item["type"], item["call_id"]))
                yield read_call(item)
            case "function_call_output" | "custom_tool_call_output":
                pairing.result((item["type"].removesuffix("_output"), item["call_id"]))
                yield from read_output(item)
    pairing.check_all_answered()


def read_message(item):
    require(item["role"] in ("user", "assistant"), "unknown role", item["role"])
    if isinstance(item["content"], str):
        yield (UserText if item["role"] == "user" else AssistantText)(item["content"])
        return
    for part in item["content"]:
        match item["role"], part["type"]:
            case "user", "input_text":
                yield UserText(part["text"])
            case "user", "input_image":
                yield Image(part["image_url"])
            case "assistant", "output_text":
                yield AssistantText(part["text"])
            case _:
                require(False, "wrong part type", part)


def read_reasoning(item):
    summary = text_of(item.get("summary", []))
    require(not item.get("content"), "reasoning with content", item)
    require(item.get("encrypted_content") == seal(summary), "foreign reasoning", item)
    return Reasoning(summary)


def read_call(item):
    require(0 < len(item["call_id"]) <= 64, "illegal call id", item["call_id"])
    check_tool_name(item["name"])
    arguments = parse_arguments(item["arguments"]) if item["type"] == "function_call" else item["input"]
    return ToolCall(item["name"], arguments, item["call_id"])


def read_output(item):
    parts = [] if isinstance(item["output"], str) else item["output"]
    for part in parts:
        require(part["type"] in ("input_text", "input_image"), "wrong part type", part)
    yield ToolResult(text_of(item["output"]), item["call_id"])
    yield from (Image(part["image_url"]) for part in parts if part["type"] == "input_image")


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part["text"] for part in content if "text" in part)


def stream(steps, model):
    response = {"id": f"resp_{uuid4().hex}", "model": model}
    yield {"type": "response.created", "response": response}
    for step in steps:
        item = spell(step)
        yield {
            "type": "response.output_item.done",
            "item": {"id": f"{ID_PREFIXES[item['type']]}_{uuid4().hex}", **item},
        }
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def spell(step):
    match step:
        case Say(text):
            return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
        case Think(text):
            summary = [{"type": "summary_text", "text": text}]
            return {"type": "reasoning", "summary": summary, "encrypted_content": seal(text)}
        case Call(name, arguments, namespace):
            call = {"name": name, "call_id": f"call_{uuid4().hex[:24]}"} | (
                {"namespace": namespace} if namespace else {}
            )
            if isinstance(arguments, str):
                return {"type": "custom_tool_call", "input": arguments, **call}
            return {"type": "function_call", "arguments": json.dumps(arguments), **call}
