"""Getting to a match, keeping one's place, and the keyboard, in a real browser."""

import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.agents.claude.transcripts import Script, chat
from tests.web.support import long_conversation, report

pytestmark = pytest.mark.browser

MATCH_ON_SCREEN = """([words, around]) => {
    const [match] = CSS.highlights.get("match") ?? [];
    const box = match?.getClientRects()[0];
    const seen = box && document.elementFromPoint(box.left + 2, box.top + box.height / 2);
    return seen?.contains(match.startContainer) && String(match) === words && seen.textContent.includes(around);
}"""
TOP_TURN = """() => {
    const top = document.getElementById("scroller").getBoundingClientRect().top;
    return [...document.querySelectorAll(".turn")].find((each) => each.getBoundingClientRect().bottom > top).id;
}"""


def expect_match(page, words, around=""):
    """Not merely in the page: it is what is drawn at its place."""
    page.wait_for_function(MATCH_ON_SCREEN, arg=[words, around])


def expect_at_top(page, turn):
    page.wait_for_function(f"turn => document.querySelector('.turn') && ({TOP_TURN})() === turn", arg=turn)


def copied_link(page):
    page.keyboard.press("c")
    expect(page.locator("#toast")).to_have_text("Copied")
    return page.evaluate("navigator.clipboard.readText()")


def test_a_hit_is_on_screen_wherever_in_its_turn_it_lies(home, visit):
    script, lines = Script(home, "noisy"), "compiling a module\n"
    script.user("Build it")
    for number, before in enumerate([lines * 100, lines * 5000]):
        script.call("Bash", {"command": "make"}, f"make{number}")
        script.result(f"{before}needle{number} \x1b[31mfailed\x1b[0m\n{lines * 100}", f"make{number}")
    script.call("Write", {"file_path": "a.txt", "content": f"{lines * 400}{'wide ' * 200}needle2 failed"}, "write")
    script.result("Written", "write")
    script.reply("A paragraph.\n\n" * 100 + "```python\nneedle3 failed\n```\n\n" + "More.\n\n" * 100)
    script.save(home)
    page = visit("/?role=all")
    for number in range(4):
        page.get_by_role("searchbox").fill(f'"needle{number} failed"')
        page.locator(".match", has_text=f"needle{number}").click()
        expect_match(page, f"needle{number} failed")
    page.reload()
    expect_match(page, "needle3 failed")


def test_find_counts_and_steps_through_turns_that_are_not_loaded(home, visit):
    script = long_conversation(home, 2000)
    script.reply({"type": "thinking", "thinking": "Was it 49. or not", "signature": "s"})
    script.reply("Both 49. and again 49. here")
    script.save(home)
    page = visit("/c/claude/long")
    page.keyboard.press("Control+f")
    page.keyboard.type("49.")
    count = page.locator("#find output")
    expect(count).to_have_text("1 / 18")  # A prompt, an output and a reply for 49, 149 ... 449, and three more.
    expect_match(page, "49.", "Question 49.")
    for key, shown, around in [
        ("Enter", 2, "Output 49."),
        ("Shift+Enter", 1, "Question 49."),
        ("Shift+Enter", 18, "again"),
        ("Shift+Enter", 17, "Both"),
        ("Shift+Enter", 16, "or not"),
        ("Shift+Enter", 15, "Answer 449."),
    ]:
        page.keyboard.press(key)
        expect(count).to_have_text(f"{shown} / 18")
        expect_match(page, "49.", around)
    page.reload()
    expect(count).to_have_text("15 / 18")
    page.get_by_label("Next match").click()
    expect_match(page, "49.", "or not")
    page.get_by_label("Find in this conversation").fill("nowhere")
    expect(count).to_have_text("0 / 0")
    page.keyboard.press("Escape")
    expect(page.locator("#find")).to_be_hidden()


def test_reload_back_and_a_copied_link_keep_the_search_the_filters_and_the_place(home, visit):
    long_conversation(home, 2000)
    page = visit()
    page.select_option("[name=provider]", "claude")
    page.get_by_role("searchbox").fill('"output 250."')
    page.get_by_label("Tools").check()
    page.locator(".match").click()
    expect_match(page, "Output 250.")
    page.locator("#scroller").evaluate("scroller => scroller.scrollBy(0, -900)")
    place, link = page.evaluate(TOP_TURN), copied_link(page)

    def expect_all_as_it_was():
        expect(page.get_by_role("searchbox")).to_have_value('"output 250."')
        expect(page.get_by_label("Tools")).to_be_checked()
        expect(page.locator("[name=provider]")).to_have_value("claude")
        expect(page.locator(".match")).to_have_attribute("aria-current", "page")
        expect_at_top(page, place)

    page.reload()
    expect_all_as_it_was()
    page.get_by_role("link", name="Log").click()
    expect(page.locator("h1")).to_have_text("Log")
    page.go_back()
    expect_all_as_it_was()
    page = page.context.new_page()
    page.goto(link)
    expect_all_as_it_was()


def test_unfolding_keeps_the_place_and_holds_for_turns_that_load_later(home, visit):
    long_conversation(home, 2000)
    page = visit("/c/claude/long?at=long-964")
    expect(page.get_by_text("Question 235.")).to_be_attached()
    expect_at_top(page, "turn-long-964")
    page.keyboard.press("o")
    expect(page.get_by_text("Output 241.")).to_be_in_viewport()
    expect_at_top(page, "turn-long-964")
    page.locator("#scroller").evaluate("scroller => scroller.scrollTop = scroller.scrollHeight")
    expect(page.get_by_text("Output 275.")).to_be_visible()
    page.keyboard.press("e")
    expect(page.get_by_text("Output 499.")).to_be_in_viewport()
    page.reload()
    expect(page.get_by_text("Output 499.")).to_be_in_viewport()


def test_an_outage_ends_each_spinner_with_a_way_to_try_again(home, visit):
    long_conversation(home, 400)
    page = visit("/c/claude/long")
    expect(page.locator(".row")).to_be_visible()
    page.context.set_offline(True)
    page.locator("#scroller").evaluate("scroller => scroller.scrollTop = scroller.scrollHeight")
    expect(page.locator("#scroller .unreachable")).to_be_visible()
    page.keyboard.press("m")
    expect(page.locator("#dialog .unreachable")).to_be_visible()
    page.context.set_offline(False)
    page.locator("#dialog").get_by_text("Try again").click()
    expect(page.get_by_label("Destination folder")).to_be_visible()
    page.keyboard.press("Escape")
    page.locator("#scroller").get_by_text("Try again").click()
    expect(page.locator(".unreachable")).to_have_count(0)


def test_after_j_the_keys_scroll_the_conversation_and_reach_a_turns_link(home, visit):
    long_conversation(home, 400)
    page = visit()
    expect(page.locator(".row")).to_be_visible()
    page.keyboard.press("j")
    expect(page.locator("#scroller")).to_be_focused()
    page.keyboard.press("Tab")
    expect(page.locator(".permalink").first).to_have_css("opacity", "1")
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").endswith("/c/claude/long?turn=long-0")
    page.keyboard.press("PageDown")
    expect(page.get_by_text("Answer 0.")).not_to_be_in_viewport()


def holding(page, pattern):
    """The requests that fit wait for `page.unroute_all`."""
    page.route(re.compile(pattern), lambda _: None)


def test_enter_in_the_palette_waits_for_the_conversations(home, visit):
    report(home)
    chat(home, home, "newer")
    page = visit("/log")
    holding(page, "/-/palette.*quarterly")
    page.keyboard.press("Control+k")
    with page.expect_request(re.compile("quarterly")):
        page.keyboard.type("quarterly\n")
    page.unroute_all()
    expect(page.locator("h1")).to_have_text("Quarterly report")


@pytest.mark.parametrize("slow", ["/-/browser", "/main.js"])
def test_letters_after_an_early_slash_are_a_search(home, desktop, new_page, slow):
    report(home)
    page = new_page()
    holding(page, slow)
    with page.expect_request(re.compile(slow)):
        page.goto(f"{desktop.origin}/c/claude/report?token={desktop.token}", wait_until="commit")
    expect(page.locator("h1")).to_be_attached()
    page.keyboard.type("/the report")
    page.unroute_all()
    expect(page.locator(".match mark").first).to_be_visible()
    expect(page.get_by_role("searchbox")).to_have_value("the report")
    expect(page.locator("dialog[open]")).to_have_count(0)


def test_the_list_is_filtered_by_dates_repository_and_branch(home, visit):
    subprocess.run(["git", "init", "-q", home / "shop"], check=True)
    for id, folder, branch, day in [("a", "shop", "main", 10), ("b", "shop/web", "fix", 20), ("c", "blog", "main", 20)]:
        script = Script(home / folder, id)
        script.user(f"Prompt {id}", gitBranch=branch, timestamp=f"2026-01-{day}T12:00:00.000Z")
        script.save(home)
    page = visit()
    rows = page.locator(".row b")
    page.get_by_text("Dates, repository and branch").click()
    page.get_by_label("Repository", exact=True).select_option(label="~/shop")
    expect(rows).to_have_text(["Prompt b", "Prompt a"])
    page.get_by_label("Since").fill("2026-01-15")
    expect(rows).to_have_text(["Prompt b"])
    page.get_by_label("Repository", exact=True).select_option("")
    page.get_by_label("Branch", exact=True).select_option("main")
    expect(rows).to_have_text(["Prompt c"])
    page.reload()
    page.get_by_label("Since").fill("")
    page.get_by_label("Before").fill("2026-01-15")
    expect(rows).to_have_text(["Prompt a"])
