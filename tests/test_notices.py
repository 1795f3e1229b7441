"""Every message is a value that another front end can word by its code alone."""

import ast
import pickle
from collections import defaultdict
from pathlib import Path
from string import Formatter

import sessionferry
from sessionferry.errors import Code, failure
from sessionferry.notices import notice
from tests.support.cli import result


def calls():
    """The place, code, templates and field names of each `notice(...)` and `failure(...)`."""
    for path in Path(sessionferry.__file__).parent.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        assigned = [pair for node in ast.walk(tree) if isinstance(node, ast.Assign) for pair in assignments(node)]
        for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
            name = getattr(call.func, "id", None)
            if name in ("notice", "failure") and ast.unparse(call) != "notice(reason, template, hint, **fields)":
                code, *templates = (literal(each, assigned) for each in call.args[name == "failure" :])
                yield f"{path.name}:{call.lineno}", code, tuple(templates), {each.arg for each in call.keywords}


def assignments(node):
    (target, *_), value = node.targets, node.value
    is_pairwise = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
    return zip(target.elts, value.elts, strict=True) if is_pairwise else [(target, value)]


def literal(node, assigned):
    if isinstance(node, ast.Name):
        earlier = [value for name, value in assigned if ast.unparse(name) == node.id and name.lineno < node.lineno]
        node = max(earlier, key=lambda value: value.lineno, default=None)
    return node.value if isinstance(node, ast.Constant) else None


def test_a_code_has_one_wording_of_literal_templates_whose_fields_are_given():
    wordings, faults = defaultdict(set), []
    for place, code, templates, given in calls():
        wordings[code].add(templates)
        if None in (code, *templates):
            faults.append(f"{place}: not a literal")
            continue
        named = {field.partition(".")[0] for each in templates for _, field, _, _ in Formatter().parse(each) if field}
        if None not in given and named != given - {"holders"}:
            faults.append(f"{place}: {named ^ given}")
    assert len(wordings) > 100
    assert faults + [f"{code}: {each}" for code, each in wordings.items() if len(each) > 1] == []


def test_a_field_stays_text():
    said = notice("test", "{count:turn} in {path}; {names}", count=1, path="{count}\udcff", names=["a", "b"])
    assert said.text == "1 turn in {count}?; a, b"


def test_an_error_can_cross_to_another_process():
    error = pickle.loads(pickle.dumps(failure(Code.EXISTS, "test", "{path} exists.", "Move {path}", path="/a")))
    assert (error.code, error.message, error.hint) == (Code.EXISTS, "/a exists.", "Move /a")


def test_json_has_the_values_beside_the_sentences(world):
    world.start("claude")
    plan = result("rename", world.shop, "~/store", "--dry-run")
    assert len(plan["notices"]["steps"]) == len(plan["steps"])
    assert plan["notices"]["steps"][0]["fields"] == {"new": str(world.home / "store")}
    refused = result("rename", world.shop, world.folder("taken"), "--dry-run", status=1)
    assert (refused["notice"]["code"], refused["notice"]["fields"]) == (
        "new_exists",
        {"path": str(world.home / "taken")},
    )
