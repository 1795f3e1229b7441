"""Browsing and reading, in a real browser."""

import re
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from sessionferry.agents import AGENTS
from sessionferry.demo.conversations import SCRIPTS
from sessionferry.web import desktop as desktop_module
from tests.agents.claude.transcripts import Script, chat
from tests.support.cli import sessions
from tests.web.support import SECRET, long_conversation, report, serving

pytestmark = pytest.mark.browser
OTHER_SECRET = SECRET[:4] + SECRET[:3:-1]


def test_all_agents_are_in_one_list_that_filters_and_searches_as_you_type(home, demo, visit):
    report(home)
    page = visit()
    expect(page.locator(".row").first).to_be_visible()
    agents = set(page.locator(".row .agent").all_inner_texts())
    assert agents == {AGENTS[script.agent].label for script in SCRIPTS}
    expect(page.locator("[name=provider] option")).to_have_text(["All agents", *(it.label for it in AGENTS.values())])
    page.select_option("[name=provider]", "cursor")
    expect(page.locator(".row .agent")).to_have_text(["Cursor"])
    page.select_option("[name=provider]", "claude")

    page.keyboard.press("Escape")
    page.get_by_role("searchbox").press_sequentially("迁移")
    expect(page.locator(".match mark")).to_have_text(["迁移"])
    expect(page).to_have_url(re.compile(r"provider=claude&q=%E8%BF%81%E7%A7%BB"))

    page.get_by_role("searchbox").fill("no rule")
    expect(page.locator("#results")).to_contain_text("Nothing found")
    page.get_by_label("Tools").check()
    page.locator(".match").click()
    expect(page.locator(".sought .output")).to_have_text("No rule for figures")
    expect(page.locator(".sought .output")).to_be_in_viewport()
    assert page.evaluate("CSS.highlights.get('term').size") >= 2
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("no rule")


def test_the_list_grows_as_it_is_scrolled(home, visit):
    for number in range(130):
        chat(home, home, f"chat{number}")
    page = visit()
    for shown in (60, 120):
        page.locator(".row").nth(shown - 1).scroll_into_view_if_needed()
    expect(page.locator(".row")).to_have_count(130)


def test_a_conversation_shows_every_kind_of_turn(home, visit):
    report(home)
    page = visit("/c/claude/report")
    expect(page.locator(".prose strong")).to_have_text("finished")
    expect(page.locator(".code .kn")).to_have_text("import")
    expect(page.locator("img.attachment")).to_have_js_property("naturalWidth", 1)
    expect(page.locator(".compaction")).to_contain_text("half written")
    expect(page.locator(".failed summary")).to_have_text(re.compile(r"Bash\s*make figures\s*failed"))
    expect(page.locator(".failed .output")).to_be_hidden()
    expect(page.locator(".injected")).to_be_hidden()

    page.keyboard.press("o")
    page.keyboard.press("i")
    expect(page.locator(".diff .removed")).to_have_text("# Q2")
    expect(page.locator(".failed .output")).to_be_visible()
    expect(page.locator(".injected")).to_be_visible()

    assert SECRET not in page.content()
    page.locator(".user .masked").click()
    expect(page.locator(".user").first).to_contain_text(SECRET)


def exported(page):
    with page.expect_download() as download:
        page.locator("#dialog").get_by_role("button", name="Export").click()
    return download.value.suggested_filename, Path(download.value.path()).read_text(encoding="utf-8")


def test_an_export_has_the_reasoning_unless_it_is_unticked(home, visit):
    report(home)
    page = visit("/c/claude/report")
    page.keyboard.press("x")
    name, text = exported(page)
    assert (name, "Numbers first" in text, "style guide" in text) == ("claude-report.html", True, False)
    page.keyboard.press("x")
    page.get_by_label("Markdown").check()
    page.get_by_label("Reasoning").uncheck()
    page.get_by_label("Injected context").check()
    name, text = exported(page)
    assert (name, "Numbers first" in text, "style guide" in text) == ("claude-report.md", False, True)


def test_a_prompt_is_shown_as_it_was_typed(home, visit, new_page):
    typed = "Open pkg/__init__.py\n\n    rm src/*.tmp build/*.log\n# not a heading \\* &amp; `x`"
    script = Script(home, "typed")
    script.user(typed)
    script.save(home)
    sessions("export", "typed", "-o", home / "typed.html")
    export = new_page()
    export.goto((home / "typed.html").as_uri())
    for page in (visit("/c/claude/typed"), export):
        assert page.locator(".user .prose").inner_text() == typed


def with_two_secrets(home):
    script = Script(home, "keys")
    script.user(f"Swap {SECRET} for {OTHER_SECRET}")
    edit = {"file_path": "ci.env", "old_string": f"A=1\nPUSH={SECRET}", "new_string": f"A=1\nPUSH={OTHER_SECRET}"}
    script.call("Edit", edit, "edit")
    script.result(f"It was {OTHER_SECRET}", "edit")
    script.save(home)


def test_an_edit_of_only_a_secret_shows_as_a_change(home, visit, new_page):
    with_two_secrets(home)
    sessions("export", "keys", "-o", home / "keys.html")
    export = new_page()
    export.goto((home / "keys.html").as_uri())
    for page in (visit("/c/claude/keys"), export):
        expect(page.locator(".tally")).to_have_text("+1 −1")
        expect(page.locator(".diff :is(.removed, .added)")).to_have_text(["PUSH=[masked:github-token]"] * 2)
        assert "ghp_" not in page.content()


def test_a_click_reveals_one_secret_and_the_tabs_title_never_any(home, visit):
    with_two_secrets(home)
    page = visit("/c/claude/keys?unfold=1")
    for place, secret in [(".user", OTHER_SECRET), (".removed", SECRET), (".output", OTHER_SECRET)]:
        mask = page.locator(f"{place} .masked").last
        mask.click()
        expect(mask).to_have_text(secret)
        assert page.content().count("ghp_") == 1
        mask.press("Enter")
        expect(mask).to_have_text("[masked:github-token]")
    page.get_by_label("More").click()
    page.get_by_text("Reveal all secrets").click()
    expect(page.locator(".user")).to_contain_text(f"{SECRET} for {OTHER_SECRET}")
    assert "ghp_" not in page.title()
    page.locator(".strip").get_by_text("Mask secrets").click()
    expect(page.locator(".user .masked")).to_have_count(2)


def test_long_output_is_cut_until_it_is_asked_for(home, visit):
    script = Script(home, "noisy")
    script.user("Build it")
    script.call("Bash", {"command": "make"})
    script.result("compiling\n" * 2000 + "the last line")
    script.save(home)
    page = visit("/c/claude/noisy?turn=noisy-1")
    expect(page.locator(".output")).not_to_contain_text("the last line")
    page.get_by_text("Show all of it").click()
    expect(page.locator(".output")).to_contain_text("the last line")
    expect(page.locator(".output")).to_be_visible()
    expect(page.locator(".turns > .speaker")).to_have_count(1)


def test_ten_thousand_turns_load_in_both_directions_from_a_linked_one(home, visit):
    long_conversation(home, 10_000)
    page = visit("/c/claude/long?turn=long-5040")
    expect(page.get_by_text("Question 1259.")).to_be_attached()
    expect(page.get_by_text("Question 1260.")).to_be_in_viewport()
    assert page.locator(".turn").count() < 200
    page.locator("#scroller").evaluate("scroller => scroller.scrollTop = scroller.scrollHeight")
    expect(page.get_by_text("Question 1275.")).to_be_attached()
    page.keyboard.press("g")
    expect(page.get_by_text("Answer 0.")).to_be_in_viewport()
    page.keyboard.press("n")
    page.keyboard.press("n")
    expect(page.get_by_text("Answer 0.")).not_to_be_in_viewport()
    page.keyboard.press("e")
    expect(page.get_by_text("Answer 2499.")).to_be_in_viewport()


def test_coming_back_shows_what_an_agent_has_added(home, visit):
    script = report(home)
    page = visit("/c/claude/report")
    expect(page.locator(".row")).to_have_count(1)
    script.user("And the appendix")
    script.save(home)
    chat(home, home, "another")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator(".row")).to_have_count(2)
    page.locator(".strip.news a").click()
    expect(page.get_by_text("And the appendix")).to_be_in_viewport()


def test_the_first_index_shows_its_progress(env, home, new_page, monkeypatch):
    may_end = threading.Event()

    def slow_index(progress, **_):
        progress.update("Indexing", 1, 4)
        may_end.wait()

    monkeypatch.setattr(desktop_module, "list_sessions", slow_index)
    report(home)
    with serving(env, indexed=False) as desktop:
        listing, folders = new_page(), new_page()
        listing.goto(desktop.url)
        folders.goto(desktop.url.replace("/?", "/workspaces?"))
        for page in (listing, folders):
            expect(page.locator(".progress")).to_contain_text("Indexing · 25%")
        may_end.set()
        expect(listing.locator(".row")).to_contain_text("Quarterly report")
        expect(folders.locator(".item")).to_contain_text("~/reports")


def test_the_keyboard_reaches_everything(demo, visit):
    page = visit()
    expect(page.locator(".row").first).to_be_visible()
    titles = page.locator(".row b").all_inner_texts()
    for key, title in [("j", titles[0]), ("j", titles[1]), ("k", titles[0])]:
        page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text(title)
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()

    page.keyboard.press("Control+k")
    page.keyboard.type("gift card")
    expect(page.locator(".chosen")).to_contain_text("Sketch a gift card service")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Sketch a gift card service")
    page.keyboard.press("Control+k")
    page.keyboard.type("go to log")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Log")


def test_evidence_links_to_its_turns(demo, visit):
    page = visit("/evidence")
    expect(page.locator(".chart .agent")).to_have_count(len({script.agent for script in SCRIPTS}))
    expect(page.locator("#skills")).to_contain_text("unused")
    for card in ("#patterns", "#skills"):
        page.locator(f"{card} summary").first.click()
        page.locator(f"{card} a").first.click()
        expect(page.locator(".sought")).to_be_in_viewport()
        page.go_back()
    page.select_option("#main [name=provider]", "claude")
    expect(page.locator(".chart .agent")).to_have_count(1)
    page.locator("#artifacts").get_by_text("payments/client.py").click()
    page.locator(".match").first.click()
    expect(page.locator(".sought")).to_contain_text("payments/client.py")


def test_it_follows_the_browsers_language_theme_and_width(home, visit):
    report(home)
    page = visit(locale="zh-CN", color_scheme="dark", viewport={"width": 380, "height": 700})
    expect(page.locator("body")).to_have_css("background-color", "rgb(23, 25, 29)")
    page.get_by_title("切换浅色或深色").click()
    page.reload()
    page.locator(".row").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(page.get_by_role("button", name="交接")).to_be_in_viewport(ratio=1)
    expect(page.locator("#browser")).to_be_hidden()
    assert page.evaluate("document.getElementById('scroller').scrollWidth") <= 380
    page.get_by_label("全部对话", exact=True).click()
    expect(page.locator(".row")).to_be_visible()


def test_usage_is_charted_by_day_and_summed_by_choice(home, visit):
    for id, days_ago, output_tokens in [("old", 10, 1_000_000), ("new", 0, 250_000)]:
        when = {"timestamp": (datetime.now(UTC) - timedelta(days_ago)).isoformat()}
        script = Script(home, id)
        script.user(f"The {id} one", **when)
        script.reply("Done", **when)
        script.rows[-1]["message"]["usage"] = {"input_tokens": 0, "output_tokens": output_tokens}
        script.save(home)
    page = visit("/usage")
    expect(page.locator(".chart .agent")).to_have_text("Claude Code 1.25M")
    assert [bar.get_attribute("height") for bar in page.locator("rect.hue-0").all()] == ["50.0", "12.5"]
    page.get_by_label("Conversation", exact=True).check()
    expect(page.locator(".sums tbody th")).to_have_text(["The old one", "The new one"])
    page.select_option("[name=days]", "7")
    expect(page.locator(".sums tfoot")).to_contain_text("250k")
    page.get_by_role("link", name="The new one").click()
    expect(page.locator("h1")).to_have_text("The new one")


def test_changed_files_lead_to_the_turns_that_changed_them(home, visit):
    report(home)
    page = visit("/c/claude/report")
    page.keyboard.press("d")
    expect(page.locator(".changed summary")).to_have_text(re.compile(r"q3.md\s*edited · 2×"))
    page.locator(".changed summary").click()
    page.get_by_role("link", name="edited").click()
    expect(page.locator(".sought .added")).to_have_text("# Q3")
    expect(page.locator(".sought .added")).to_be_in_viewport()
