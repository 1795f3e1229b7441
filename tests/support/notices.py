"""Every notice that the source can make, found by reading it."""

import ast
from collections import namedtuple
from functools import cache
from pathlib import Path
from string import Formatter

import sessionferry

SOURCE = Path(sessionferry.__file__).parent
Call = namedtuple("Call", "path line code templates fields")


@cache
def calls():
    """Each `notice(...)` and `failure(...)`. A code or a template that is no literal is None."""
    return [call for path in sorted(SOURCE.rglob("*.py")) for call in calls_in(path)]


def calls_in(path):
    nodes = list(ast.walk(ast.parse(path.read_text(encoding="utf-8"))))
    assigned = [pair for node in nodes if isinstance(node, ast.Assign) for pair in assignments(node)]
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", None)
        if name in ("notice", "failure") and ast.unparse(call) != "notice(reason, template, hint, **fields)":
            code, *templates = (literal(each, assigned) for each in call.args[name == "failure" :])
            yield Call(path, call.lineno, code, tuple(templates), {each.arg for each in call.keywords} - {"holders"})


def assignments(node):
    (target, *_), value = node.targets, node.value
    is_pairwise = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
    return zip(target.elts, value.elts, strict=True) if is_pairwise else [(target, value)]


def literal(node, assigned):
    if isinstance(node, ast.Name):
        earlier = [value for name, value in assigned if ast.unparse(name) == node.id and name.lineno < node.lineno]
        node = max(earlier, key=lambda value: value.lineno, default=None)
    return node.value if isinstance(node, ast.Constant) else None


def fields_of(*templates):
    return {field.partition(".")[0] for each in templates for _, field, _, _ in Formatter().parse(each) if field}
