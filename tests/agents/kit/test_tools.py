import pytest

from sessionferry.agents.kit.tools import Tool, ToolTable
from sessionferry.model import Delete, Edit, Move, Read, Shell, ToolCall, ToolKind, Write

TABLE = ToolTable(
    Tool("edits", Edit, each="list", path="file", old="old", new="new"),
    Tool("run exec", Shell, command="command cmd"),
    Tool("view", Read, path="file", first_line="from", line_count="lines"),
    Tool("save", Write, path="file", content="text"),
    Tool("edit", Edit, path="file", old="old", new="new", replace_all="all"),
    Tool("remove", Delete, path="file"),
    Tool("cell", ToolKind.EDIT, path="notebook"),
    Tool("skill", ToolKind.SKILL, skill="name"),
    ignores_case=True,
)


def call_of(*actions):
    return ToolCall("other", {}, actions=actions)


@pytest.mark.parametrize(
    "action",
    [
        Shell("ls"),
        Read("a"),
        Read("a", 0, 2),
        Write("a", ""),
        Edit("a", "", "b"),
        Edit("a", "b", "", True),
        Delete("a"),
    ],
)
def test_what_is_encoded_reads_back(action):
    assert TABLE.call(*TABLE.encode(call_of(action), "/w")).actions == (action,)


@pytest.mark.parametrize("actions", [(), (Move("a", "b"),), (Read("a"), Read("b"))])
def test_a_call_without_one_tool_of_its_own_is_not_encoded(actions):
    assert TABLE.encode(call_of(*actions), "/w") is None


@pytest.mark.parametrize(("workdir", "command"), [("/w", "ls"), ("/a@b", "cd /a@b && ls"), ("/a b", "cd '/a b' && ls")])
def test_a_command_that_ran_elsewhere_gains_a_cd(workdir, command):
    assert TABLE.encode(call_of(Shell("ls", workdir)), "/w") == ("run", {"command": command})


@pytest.mark.parametrize(
    ("name", "given", "actions", "written"),
    [
        ("EXEC", {"command": 7, "cmd": "ls"}, (Shell("ls"),), []),
        ("view", {"file": "a", "from": True, "lines": "2"}, (Read("a"),), []),
        ("save", {"file": "a"}, (), ["a"]),
        ("cell", {"notebook": "n"}, (), ["n"]),
        ("edits", {"file": "a", "list": [{"old": "x", "new": "y"}]}, (Edit("a", "x", "y"),), ["a"]),
        ("edits", {"file": "a", "list": [{"old": "x", "new": "y"}, None]}, (), ["a"]),
        ("unknown", {"file": "a"}, (), []),
    ],
)
def test_reading_a_call(name, given, actions, written):
    call = TABLE.call(name, given)
    assert (call.name, call.input, call.actions, call.files_written) == (name, given, actions, written)


@pytest.mark.parametrize(("stored", "given"), [(None, {}), ("", {}), ("ls", {"input": "ls"}), ([1], {"input": [1]})])
def test_input_is_always_an_object(stored, given):
    assert TABLE.call("run", stored).input == given


@pytest.mark.parametrize(
    ("call", "skill"),
    [
        (TABLE.call("skill", {"name": "/review 12"}), "review"),
        (TABLE.call("skill", {"name": " "}), None),
        (call_of(Shell("cat SKILL.md", "/skills/周报")), "周报"),
        (call_of(Read("SKILL.md")), None),
    ],
)
def test_the_skill_that_a_call_loads(call, skill):
    assert TABLE.turn(call, "id").skill == skill
