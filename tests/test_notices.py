"""Every message is a value that another front end can word by its code alone."""

import pickle
import re
from collections import Counter, defaultdict

import pytest

from sessionferry.errors import Code, failure
from sessionferry.notices import notice
from sessionferry.operations.handoff.types import LossKind, listed
from tests.support.cli import result
from tests.support.notices import calls, fields_of


def test_a_code_has_one_wording_of_literal_templates_whose_fields_are_given():
    wordings, faults = defaultdict(set), []
    for path, line, code, templates, given in calls():
        wordings[code].add(templates)
        if None in (code, *templates):
            faults.append(f"{path.name}:{line}: not a literal")
        elif None not in given and fields_of(*templates) != given:
            faults.append(f"{path.name}:{line}: {fields_of(*templates) ^ given}")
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


@pytest.mark.parametrize("kind", LossKind)
def test_a_single_loss_is_worded_in_the_singular(kind):
    one, two = (listed(Counter({kind: count}))[0].meaning for count in (1, 2))
    assert one != two == kind.meaning


def test_no_template_puts_a_bare_count_before_a_plural():
    """`{count:turn}` is right for any number. Those with "Parts of" are used for several only."""
    bare = re.compile(r"(?<!Parts of )\{count(:,)?\} (more |other |older |newer )?[a-z]{3,}s\b")
    assert [code for _, _, code, templates, _ in calls() if any(bare.search(each or "") for each in templates)] == []
