import json

from hypothesis import given, settings
from hypothesis import strategies as st

from sessionferry.paths import Relocation
from sessionferry.storage.fields import FieldRewriter, only_text
from sessionferry.storage.patches import Patches

MOVE = only_text(Relocation("/w/app", "/新/store").apply)
REWRITER = FieldRewriter({"cwd": MOVE, "inner.roots.*": MOVE})

paths = st.sampled_from(["/w/app", "/w/app/源 code", "/w/app-docker", '"cwd":"/w/app"', "\\", "]}"])
keys = st.sampled_from(["cwd", "inner", "roots", "text", '"cwd"'])
values = st.recursive(
    paths | st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
)
styles = st.fixed_dictionaries({"ensure_ascii": st.booleans(), "indent": st.sampled_from([None, 1])})


def moved(document):
    document = json.loads(json.dumps(document))
    if "cwd" in document:
        document["cwd"] = MOVE(document["cwd"])
    roots = document["inner"].get("roots") if isinstance(document.get("inner"), dict) else None
    for key in roots if isinstance(roots, dict) else range(len(roots)) if isinstance(roots, list) else ():
        roots[key] = MOVE(roots[key])
    return document


@settings(max_examples=400)
@given(st.dictionaries(keys, values | st.fixed_dictionaries({"roots": st.lists(values)})), styles)
def test_only_the_selected_fields_change_and_the_change_reverses(document, style):
    before = json.dumps(document, **style).encode()
    patches = Patches.of(REWRITER.patches(before))
    after = patches.apply_to(before)
    assert json.loads(after) == moved(document)
    assert all(json.loads(patch.old).startswith("/w/app") for patch in patches)
    assert patches.reversed().apply_to(after) == before
    assert patches.offset_map()(len(before)) == len(after)


def test_a_value_keeps_its_way_of_escaping():
    assert REWRITER.rewrite(rb'{"cwd":"/w/app/\u6e90"}') == rb'{"cwd":"/\u65b0/store/\u6e90"}'
    assert REWRITER.rewrite('{"cwd":"/w/app/源"}'.encode()) == '{"cwd":"/新/store/源"}'.encode()
    assert REWRITER.rewrite(rb'{"cwd":"\/w\/app\/\u6E90"}') == rb'{"cwd":"\/\u65b0/store\/\u6E90"}'


def test_damage_around_a_field_is_left_as_it_is():
    torn = b'\0\0{"text":"\xff \\ud83d", "cwd" : "/w/app","rest":"to'
    assert REWRITER.rewrite(torn) == torn.replace(b"/w/app", "/新/store".encode())
