import json

import pytest
from msgspec.structs import replace

from sessionferry.agents.kit import locality
from sessionferry.agents.opencode import program, write
from sessionferry.errors import Code, SessionsError
from tests.support.homes import restore

from .support import sql, write_json


@pytest.fixture(autouse=True)
def _store(home):
    restore(home, "opencode")


def destination(env, config=None, model=None, **variables):
    if config:
        variables["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    return write.destination(replace(env, variables=variables), f"{env.home}/work/app", None, model)


def test_each_source_of_configuration_outranks_the_one_before(env, home):
    variables = {"OPENCODE_CONFIG": str(home / "custom.json"), "OPENCODE_CONFIG_DIR": str(home / "custom")}
    places = [
        ".config/opencode/config.json",
        ".config/opencode/opencode.jsonc",
        "custom.json",
        "work/opencode.json",
        "work/app/opencode.json",
        "work/app/.opencode/opencode.json",
        "custom/opencode.json",
    ]
    for place in places:
        write_json(home / place, {"model": f"from/{place}"})
        chosen = destination(env, **variables)
        assert (chosen.model, chosen.warnings) == (f"from/{place}", [])
    assert destination(env, {"model": "in/line"}, **variables).model == "in/line"
    assert destination(env, {"model": "in/line", "agent": {"build": {"model": "of/agent"}}}).model == "of/agent"
    assert destination(env, {"model": "in/line"}, "asked/for").model == "asked/for"


def test_comments_trailing_commas_and_variables(env):
    content = '{ // mine\n "url": "http://x/*,]", /* soon */ "model": "ollama/{env:SIZE}", }'
    assert destination(env, OPENCODE_CONFIG_CONTENT=content, SIZE="8b").model == "ollama/8b"


def test_a_guess_gets_a_warning(env, home):
    assert destination(env).model == "mock/mock-model"
    assert "newest conversation" in destination(env).warnings[0].text
    recent = [{"providerID": "off", "modelID": "a"}, {"providerID": "ollama", "modelID": "b"}]
    write_json(home / ".local/state/opencode/model.json", {"recent": recent})
    chosen = destination(env, {"disabled_providers": ["off"]})
    assert chosen.model == "ollama/b"
    assert "guess" in chosen.warnings[0].text


@pytest.mark.parametrize(
    ("arguments", "code"),
    [({}, Code.NO_MODEL), ({"model": "qwen"}, Code.USAGE), ({"OPENCODE_CONFIG_CONTENT": "{"}, Code.BAD_CONFIG)],
)
def test_refusals(env, arguments, code):
    sql(env, "DELETE FROM session")
    with pytest.raises(SessionsError) as refusal:
        destination(env, **arguments)
    assert refusal.value.code is code


@pytest.mark.parametrize(
    ("limit", "room"),
    [
        ({"context": 200_000, "output": 64_000}, 156_000),
        ({"context": 400_000, "input": 272_000}, 260_000),
        ({"context": 32_768, "output": 4096}, 16_672),
        ({"context": 8192}, 2048),
        ({"context": "lots"}, None),
    ],
)
def test_the_limit_leaves_room_for_the_answer_and_the_agents_own_prompt(env, limit, room):
    config = {"provider": {"p": {"models": {"org/m": {"limit": limit}}}}}
    assert destination(env, config, "p/org/m").context_tokens == room


def test_a_vendors_limit_comes_from_the_agents_cached_catalogue(env, home):
    write_json(home / ".cache/opencode/models.json", {"p": {"models": {"m": {"limit": {"context": 100_000}}}}})
    assert destination(env, model="p/m").context_tokens == 56_000


@pytest.mark.parametrize(
    ("model", "config", "is_local"),
    [
        ("ollama/qwen", {}, True),
        ("lm-studio/qwen", {}, True),
        ("ollama/gpt-oss:120b-cloud", {}, False),
        ("anthropic/claude", {}, False),
        ("box/m:8b", {"provider": {"box": {"options": {"baseURL": "http://192.168.1.9:8000/v1"}}}}, True),
        ("box/m", {"providers": {"box": {"settings": {"baseURL": "http://localhost:1234"}}}}, True),
        ("vllm/m", {"provider": {"vllm": {"options": {"baseURL": "https://models.example.com"}}}}, False),
    ],
)
def test_local_models_are_told_apart_and_get_a_modest_budget(env, home, model, config, is_local):
    write_json(home / ".config/opencode/opencode.json", config)
    chosen = destination(env, model=model)
    assert locality.is_local(program.endpoint(env, chosen.root, str(home), model)) == is_local
    assert chosen.default_context_tokens == (16_000 if is_local else 100_000)
