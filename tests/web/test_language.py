import re
import tomllib

import pytest

from sessionferry.notices import notice
from sessionferry.operations.handoff.types import LossKind
from sessionferry.reports.evidence.keywords import BUCKETS
from sessionferry.web.context import page_templates
from sessionferry.web.language import Table, catalogue, preferred, reworded, without_flags
from tests.support.notices import SOURCE, calls, fields_of

TASKS = {"Indexing", "Copying", "Verifying", "Writing", "Undoing", "Backing up", "Comparing"}
OTHER_FRONT_ENDS = {"cli", "mcp", "picker"}
WHOLE_COMMAND = re.compile(r"`[a-z][^`]*`")
OF_THE_COMMAND_LINE = re.compile(r"--[a-z][a-z-]+|\b(?:OLD|NEW|DEST)\b|same command")
CHINESE = re.compile("[一-鿿]")


def wordings():
    templates = page_templates("en")
    for name in templates.list_templates():
        for _, _, found in templates.extract_translations(templates.loader.get_source(templates, name)[0]):
            yield found[0] if isinstance(found, tuple) else found


def test_the_chinese_table_has_every_wording_and_no_other():
    needed = {*wordings(), *TASKS, *BUCKETS, *(without_flags(kind.meaning) for kind in LossKind)} - {None, "noise"}
    words, place = set(Table("zh-CN").words), "sessionferry/web/languages/zh-CN.toml"
    fail_on([f"{place}: {each!r} is {'missing' if each in needed else 'not used'}" for each in words ^ needed])


def test_a_translation_keeps_its_placeholders():
    for english, chinese in Table("zh-CN").words.items():
        assert sorted(re.findall(r"%\S{0,12}?\)s|%", chinese)) == sorted(re.findall(r"%\S{0,12}?\)s|%", english))


def notices_of_the_page():
    """By code. The notices of other front ends never reach it."""
    shown = [call for call in calls() if call.path.relative_to(SOURCE).parts[0] not in OTHER_FRONT_ENDS]
    return {call.code: call for call in reversed(shown) if None not in (call.code, *call.templates)}


def said(call, language):
    return dict(zip(("text", "hint"), call.templates, strict=False)) | catalogue(language).get(call.code, {})


def to_add(call, part, language):
    return f"{call.path.with_name(language + '.toml').relative_to(SOURCE.parent)}: {call.code}.{part}"


def fail_on(faults):
    if faults:
        pytest.fail("\n".join(["", *sorted(faults)]), pytrace=False)


def test_every_notice_has_its_chinese_with_the_same_fields():
    faults = []
    for call in notices_of_the_page().values():
        for part, english in said(call, "en").items():
            chinese = said(call, "zh-CN")[part]
            if re.search("[a-z]", re.sub("{.*?}", "", english)) and not CHINESE.search(chinese):
                faults.append(f"{to_add(call, part, 'zh-CN')} is missing, for: {english}")
            elif fields_of(chinese) != fields_of(english) or not fields_of(english) <= fields_of(*call.templates):
                faults.append(f"{to_add(call, part, 'zh-CN')} or its English has other fields than: {call.templates}")
            elif re.search("{[^}]*:[a-z]{2}", chinese):
                faults.append(f"{to_add(call, part, 'zh-CN')} counts with an English noun; write {{count:,}}")
    fail_on(faults)


@pytest.mark.parametrize("language", ["en", "zh-CN"])
def test_a_notice_names_the_pages_own_controls_and_no_flag(language):
    """A whole command in backticks may stand, where the page has no control for the job."""
    table = Table("zh-CN").words
    labels, faults = set(table if language == "en" else table.values()), []
    for call in notices_of_the_page().values():
        for part, template in said(call, language).items():
            if found := OF_THE_COMMAND_LINE.search(WHOLE_COMMAND.sub("", template)):
                faults.append(f"{to_add(call, part, language)} must do without {found[0]!r}, in: {template}")
            for label in set(re.findall("“([^{]*?)”", template)) - labels:
                faults.append(f"{to_add(call, part, language)} names “{label}”, which the page does not have")
    fail_on(faults)


def test_a_catalogue_has_only_its_own_packages_notices():
    made = {(call.path.parent, call.code, part) for call in calls() for part in ("text", "hint")[: len(call.templates)]}
    files = [path for name in ("en", "zh-CN") for path in SOURCE.rglob(f"{name}.toml") if "languages" not in path.parts]
    fail_on(
        [
            f"{path.relative_to(SOURCE.parent)}: {code}.{part} is made by no code beside it"
            for path in files
            for code, words in tomllib.loads(path.read_text(encoding="utf-8")).items()
            for part in words
            if (path.parent, code, part) not in made
        ]
    )


def test_a_notice_within_a_notice_is_reworded_too():
    cause = notice("agent_holds_lock", "A running agent holds {path}", "Add --wait.", path="/a")
    said = reworded(notice("rolled_back", "{cause}", "{cause.hint}", cause=cause), "zh-CN", "/home")
    assert (said.text, said.hint) == ("正在运行的智能体占用着 /a", "没有做任何更改。请在那里退出智能体，然后重试。")


@pytest.mark.parametrize(
    ("header", "language"),
    [
        ("", "en"),
        ("zh-CN,zh;q=0.9,en;q=0.8", "zh-CN"),
        ("en-GB,zh;q=0.5", "en"),
        ("de, ZH;q=0.7", "zh-CN"),
        ("*", "en"),
    ],
)
def test_the_language_follows_the_browser(header, language):
    assert preferred(header) == language
