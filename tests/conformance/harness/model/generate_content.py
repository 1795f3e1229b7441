"""Google's Gemini API, as Gemini CLI speaks it. The address names the model, and says whether to stream."""

import re

from .request import AssistantText, Image, Purpose, Reasoning, Request, ToolCall, ToolResult, UserText
from .rules import Pairing, check_images, check_text, require
from .script import SUMMARY, TITLE, Call, Think

PATH = re.compile(r"/v1beta/models/(?P<model>[^:]+):(?P<method>streamGenerateContent|generateContent)")
SIDE_ANSWERS = {Purpose.TITLE: TITLE, Purpose.COMPACTION: f"<state_snapshot>{SUMMARY}</state_snapshot>"}
USAGE = {"promptTokenCount": 9000, "cachedContentTokenCount": 4000, "candidatesTokenCount": 10, "thoughtsTokenCount": 5}


def purpose(request, headers):
    if "complete_task" in request.tools:
        return Purpose.SUBAGENT
    if request.tools:
        return Purpose.CONVERSATION
    return Purpose.COMPACTION if "<state_snapshot>" in request.system else Purpose.TITLE


def read(body):
    system = "\n".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", []))
    tools = [each["name"] for tool in body.get("tools") or [] for each in tool.get("functionDeclarations") or []]
    history = list(read_history(body["contents"]))
    check_images(history, count=3000, bytes_each=20 << 20, bytes_in_all=20 << 20)
    return Request(body["model"], system, tools, history, body)


def read_history(contents):
    pairing, previous_role = Pairing(), None
    for content in contents:
        require(content["role"] in ("user", "model"), "unknown role", content["role"])
        require(content["parts"], "empty message", content)
        if any("functionCall" in part for part in content["parts"]):
            require(previous_role == "user", "call that follows no prompt or result", content)
        if content["role"] == "model":
            pairing.check_all_answered()
        for part in content["parts"]:
            yield from read_part(part, content["role"], pairing)
        if content["role"] == "user":  # All results must come in the one message after their calls.
            pairing.check_all_answered()
        previous_role = content["role"]
    pairing.check_all_answered()


def read_part(part, role, pairing):
    if call := part.get("functionCall"):
        require(re.fullmatch(r"[A-Za-z_][\w.:-]{0,63}", call["name"], re.ASCII), "illegal tool name", call["name"])
        require(isinstance(call.get("args", {}), dict), "tool input is not an object", call)
        pairing.call(call["id"])
        yield ToolCall(call["name"], call.get("args", {}), call["id"])
    elif result := part.get("functionResponse"):
        require(isinstance(result["response"], dict), "result is not an object", result)
        pairing.result(result["id"])
        yield ToolResult("\n".join(map(str, result["response"].values())), result["id"])
        for inner in result.get("parts", []):
            yield from read_part(inner, role, pairing)
    elif data := part.get("inlineData"):
        yield Image(f"data:{data['mimeType']};base64,{data['data']}")
    else:
        check_text(part["text"])
        yield (UserText if role == "user" else Reasoning if part.get("thought") else AssistantText)(part["text"])


def stream(steps, model):
    content = {"role": "model", "parts": list(map(spell, steps))}
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": USAGE, "modelVersion": model}


def spell(step):
    if isinstance(step, Call):
        return {"functionCall": {"name": step.name, "args": step.input}}
    return {"text": step.text, "thought": True} if isinstance(step, Think) else {"text": step.text}
