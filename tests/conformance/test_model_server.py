"""The scripted model refuses what the vendors' APIs refuse, and reads every protocol into the same history."""

import json
from http.client import HTTPConnection

import pytest

from tests.conformance.harness import (
    LAST_WORDS,
    SUMMARY,
    TITLE,
    AssistantText,
    Call,
    Image,
    Reasoning,
    Think,
    ToolCall,
    ToolResult,
    UserText,
)
from tests.conformance.harness.model.rules import seal
from tests.support.drafts import PIXEL
from tests.support.pictures import picture

MESSAGES, RESPONSES, CHAT = "/v1/messages?beta=true", "/v1/responses", "/v1/chat/completions"
PICTURE = f"data:image/png;base64,{PIXEL.base64}"
ENVELOPES = {
    MESSAGES: {"system": "Be brief.", "tools": [{"name": "shell"}]},
    RESPONSES: {"instructions": "Be brief.", "tools": [{"type": "function", "name": "shell"}]},
    CHAT: {"tools": [{"type": "function", "function": {"name": "shell"}}]},
}


def post(model, path, history, headers=None, **fields):
    body = {"model": "m", **ENVELOPES[path], "input" if path == RESPONSES else "messages": history, **fields}
    connection = HTTPConnection("127.0.0.1", model.server_port)
    try:
        connection.request("POST", path, json.dumps(body), headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def user(*parts):
    return {"role": "user", "content": list(parts)}


def assistant(*parts):
    return {"role": "assistant", "content": list(parts)}


def text(words, kind="text"):
    return {"type": kind, "text": words}


def image(data=PIXEL.base64, media_type="image/png"):
    return {"type": "image", "source": {"media_type": media_type, "data": data}}


def tool_use(**changes):
    return {"type": "tool_use", "id": "c1", "name": "shell", "input": {"command": "ls"}, **changes}


def tool_result(**changes):
    return {"type": "tool_result", "tool_use_id": "c1", "content": "a.txt", **changes}


def thinking(**changes):
    return {"type": "thinking", "thinking": "Hmm.", "signature": seal("Hmm."), **changes}


def function_call(**changes):
    return {"type": "function_call", "call_id": "c1", "name": "shell", "arguments": '{"command": "ls"}', **changes}


def function_output(**changes):
    return {"type": "function_call_output", "call_id": "c1", "output": "a.txt", **changes}


def reasoning(**changes):
    return {
        "type": "reasoning",
        "summary": [text("Hmm.", "summary_text")],
        "encrypted_content": seal("Hmm."),
        **changes,
    }


def chat_call(call_id="c1", **changes):
    function = {"name": "shell", "arguments": '{"command": "ls"}', **changes}
    return {"role": "assistant", "content": "", "tool_calls": [{"id": call_id, "function": function}]}


def chat_result():
    return {"role": "tool", "tool_call_id": "c1", "content": "a.txt"}


HI = {"role": "user", "content": "Hi"}
ACCEPTED = {
    MESSAGES: [
        user(text("Hi"), {"type": "image", "source": {"media_type": "image/png", "data": PIXEL.base64}}),
        assistant(thinking(), text("Looking.")),
        assistant(tool_use()),
        user(tool_result()),
    ],
    RESPONSES: [
        user(text("Hi", "input_text"), {"type": "input_image", "image_url": PICTURE}),
        reasoning(id="rs_1"),
        assistant(text("Looking.", "output_text")),
        function_call(id="fc_1"),
        function_output(),
    ],
    CHAT: [
        {"role": "system", "content": "Be brief."},
        user(text("Hi"), {"type": "image_url", "image_url": {"url": PICTURE}}),
        {**chat_call(), "content": "Looking.", "reasoning_content": "Hmm."},
        chat_result(),
    ],
}
REFUSED = {
    MESSAGES: [
        ("call without result", [assistant(tool_use())]),
        ("call without result", [assistant(tool_use()), HI, assistant(text("Well?")), user(tool_result())]),
        ("result without call", [user(tool_result())]),
        ("result without call", [assistant(tool_use()), user(tool_result(), tool_result())]),
        ("text before results", [assistant(tool_use()), user(text("Wait"), tool_result())]),
        ("repeated call id", [assistant(tool_use()), user(tool_result())] * 2),
        ("illegal call id", [assistant(tool_use(id="functions.shell:0"))]),
        ("illegal tool name", [assistant(tool_use(name="docs.search"))]),
        ("illegal tool name", [assistant(tool_use(name=""))]),
        ("illegal tool name", [assistant(tool_use(name="x" * 65))]),
        ("tool input is not an object", [assistant(tool_use(input="ls"))]),
        ("empty error result", [assistant(tool_use()), user(tool_result(content="", is_error=True))]),
        ("blank text", [user(text(" \n"))]),
        ("blank text", [assistant(text(""), text("Hello"))]),
        ("blank text", [assistant(tool_use()), user(tool_result(content=[text("")]))]),
        ("empty message", [assistant(), HI]),
        ("foreign reasoning", [assistant(thinking(signature=""))]),
        ("foreign reasoning", [assistant(thinking(thinking="Altered."))]),
        ("foreign reasoning", [assistant({"type": "redacted_thinking", "data": "x"})]),
        ("wrong part type", [assistant(text("Hello", "output_text"))]),
        ("wrong part type", [user(tool_use())]),
        ("unknown role", [chat_result()]),
        ("malformed request", [assistant({"type": "tool_use"})]),
        ("too many images", [user(*[image()] * 101)]),
        ("too many pixels", [user(image(picture(8001).base64))]),
        ("too many pixels", [user(image(picture(2001).base64), *[image()] * 20)]),
        ("image too large", [user(image("A" * ((5 << 20) + 4)))]),
        ("unreadable image", [user(image("AAAA"))]),
        ("wrong image type", [user(image(media_type="image/jpeg"))]),
    ],
    RESPONSES: [
        ("call without result", [function_call()]),
        ("result without call", [function_output()]),
        ("result without call", [function_call(), function_output(type="custom_tool_call_output")]),
        ("repeated call id", [function_call(), function_output()] * 2),
        ("illegal call id", [function_call(call_id="")]),
        ("illegal call id", [function_call(call_id="c" * 65)]),
        ("illegal tool name", [function_call(name="docs.search")]),
        ("tool input is not an object", [function_call(arguments={"command": "ls"})]),
        ("wrong item id prefix", [function_call(id="toolu_1")]),
        ("wrong item id prefix", [{**HI, "id": "fc_1"}]),
        ("illegal item id", [{**HI, "id": "msg_a.b"}]),
        ("illegal item id", [{**HI, "id": "msg_" + "a" * 61}]),
        ("repeated item id", [{**HI, "id": "msg_1"}] * 2),
        ("too many images", [user(*[{"type": "input_image", "image_url": PICTURE}] * 501)]),
        ("reasoning with content", [reasoning(content=[text("Hmm.", "reasoning_text")])]),
        ("foreign reasoning", [reasoning(encrypted_content="another vendor's")]),
        ("foreign reasoning", [reasoning(id="rs_unstored", encrypted_content=None)]),
        ("wrong part type", [assistant(text("Hello", "input_text"))]),
        ("wrong part type", [user(text("Hi", "output_text"))]),
        ("wrong part type", [function_call(), function_output(output=[text("a.txt")])]),
        ("unknown role", [chat_result()]),
    ],
    CHAT: [
        ("call without result", [chat_call()]),
        ("call without result", [chat_call(), HI, chat_result()]),
        ("result without call", [chat_result()]),
        ("repeated call id", [chat_call(), chat_result()] * 2),
        ("illegal call id", [chat_call("c" * 41)]),
        ("illegal call id", [chat_call("functions.shell:0")]),
        ("illegal tool name", [chat_call(name="docs.search")]),
        ("tool input is not an object", [chat_call(arguments="[]")]),
        ("tool input is not an object", [chat_call(arguments="*** Begin Patch")]),
        ("blank text", [user(text(" "))]),
        ("empty message", [{"role": "assistant", "content": ""}]),
        ("wrong part type", [user(text("Hi", "input_text"))]),
        ("unknown role", [{"role": "human", "content": "Hi"}]),
    ],
}


@pytest.mark.parametrize("path", ACCEPTED)
def test_every_protocol_gives_the_same_request(model, path):
    status, _ = post(model, path, ACCEPTED[path])

    assert (status, model.rejections) == (200, [])
    (request,) = model.requests
    assert (request.model, request.system, request.tools) == ("m", "Be brief.", ["shell"])
    assert request.history == [
        UserText("Hi"),
        Image(PICTURE),
        Reasoning("Hmm."),
        AssistantText("Looking."),
        ToolCall("shell", {"command": "ls"}),
        ToolResult("a.txt"),
    ]


@pytest.mark.parametrize(
    ("path", "rule", "history"),
    [pytest.param(path, rule, history, id=f"{path} {rule}") for path in REFUSED for rule, history in REFUSED[path]],
)
def test_what_the_vendor_refuses_is_refused(model, path, rule, history):
    status, answer = post(model, path, [HI, *history])

    assert status == 400
    assert rule in answer
    assert [rejection.rule for rejection in model.rejections] == [rule]
    assert model.requests == []


@pytest.mark.parametrize("path", ACCEPTED)
def test_replies_are_played_in_order(model, path):
    model.play([[Think("Pondering."), Call("first_tool", {}), Call("second_tool", {})], "Finished."])

    calls, words, beyond_the_script = (post(model, path, [HI])[1] for _ in range(3))

    assert calls.index("Pondering.") < calls.index("first_tool") < calls.index("second_tool")
    assert "Finished." in words
    assert LAST_WORDS in beyond_the_script


@pytest.mark.parametrize(
    ("path", "message", "extras", "expected"),
    [
        (MESSAGES, HI, {"tools": []}, TITLE),
        (MESSAGES, user(text("CRITICAL: Respond with TEXT ONLY.")), {}, SUMMARY),
        (RESPONSES, HI, {"headers": {"x-codex-turn-metadata": '{"thread_source": "thread_title"}'}}, TITLE),
        (RESPONSES, HI, {"headers": {"x-codex-turn-metadata": '{"request_kind": "compaction"}'}}, SUMMARY),
        (CHAT, {"role": "system", "content": "You are a title generator."}, {"tools": []}, TITLE),
        (CHAT, HI, {"tools": []}, SUMMARY),
        (CHAT, user(text("You MUST summarize this.")), {}, SUMMARY),
        (CHAT, HI, {"headers": {"X-Agent-Purpose": "context_compact"}}, SUMMARY),
    ],
)
def test_side_calls_leave_the_script_alone(model, path, message, extras, expected):
    model.play(["For the conversation."])

    assert expected in post(model, path, [message], **extras)[1]
    assert model.requests == []
    assert "For the conversation." in post(model, path, [HI])[1]


def test_a_prompt_past_the_window_is_refused(model):
    model.window = 100
    assert [post(model, CHAT, [user(text("word " * count))])[0] for count in (10, 100)] == [200, 400]
