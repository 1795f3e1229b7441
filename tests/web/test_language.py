import re

import pytest

from sessionferry.operations.handoff.types import LossKind
from sessionferry.reports.evidence.keywords import BUCKETS
from sessionferry.web.context import page_templates
from sessionferry.web.language import Table, preferred

TASKS = {"Indexing", "Copying", "Verifying", "Writing", "Undoing"}


def wordings():
    templates = page_templates("en")
    for name in templates.list_templates():
        for _, _, found in templates.extract_translations(templates.loader.get_source(templates, name)[0]):
            yield found[0] if isinstance(found, tuple) else found


def test_the_chinese_table_has_every_wording_and_no_other():
    needed = {*wordings(), *TASKS, *BUCKETS, *(kind.meaning for kind in LossKind)} - {None, "noise"}
    assert set(Table("zh-CN").words) == needed


def test_a_translation_keeps_its_placeholders():
    for english, chinese in Table("zh-CN").words.items():
        assert sorted(re.findall(r"%\S{0,12}?\)s|%", chinese)) == sorted(re.findall(r"%\S{0,12}?\)s|%", english))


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
