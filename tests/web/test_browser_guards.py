"""The guards, as a real browser meets them. The other site is a server of the test's own, on another port."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.agents.claude.transcripts import Script
from tests.support.cli import sessions
from tests.support.homes import snapshot
from tests.web.support import report, serving

pytestmark = pytest.mark.browser


@pytest.fixture
def other_site():
    class Recorder(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(f"{self.path}\n{self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(b"<h1>Another site</h1>")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as site:
        site.requests, site.url = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=[0.02]).start()
        yield site
        site.shutdown()


def hostile_conversation(home, url):
    markup = f"\"'></title></pre><img src={url}/tag onerror='window.ran=1'><script>window.ran=1</script>"
    text = (
        f"needle {markup}\n\n![picture]({url}/image) [script](javascript:window.ran=1) [inward](/log) [out]({url}/link)"
        f"\n\n<link rel=stylesheet href={url}/style>\n\n```{markup}\n{markup}\n```\n\n|a|\n|:-:|\n|{markup}|"
    )
    script = Script(f"{home}/{markup}"[:120], "hostile")
    script.note("custom-title", customTitle=markup, sessionId="hostile")
    svg = {"type": "image", "source": {"type": "base64", "media_type": "image/svg+xml", "data": "PHN2Zy8+"}}
    script.user([{"type": "text", "text": text}, svg], uuid=markup)
    script.call(markup, {markup: markup})
    script.result(text)
    script.call("Edit", {"file_path": markup, "old_string": markup, "new_string": text}, "edit")
    script.reply(text, model=markup)
    script.save(home)


def assert_inert(page, other_site):
    assert page.evaluate("window.ran") is None
    assert page.locator("body script, body link, img:not(.logo), [onerror], [style]").count() == 0
    assert other_site.requests == []


def test_transcript_text_never_becomes_markup_script_or_a_request(home, visit, other_site):
    hostile_conversation(home, other_site.url)
    page = visit("/?q=needle&role=all")
    page.locator(".match").first.click()
    expect(page.locator(".sought")).to_contain_text("<script>window.ran=1</script>")
    assert {link.get_attribute("href") for link in page.locator(".prose a[href]").all()} == {
        f"{other_site.url}/image",
        f"{other_site.url}/link",
    }
    for keys, shown in [
        ("h", "#step .notice"),
        ("m", "#dialog form"),
        ("?", "#palette a"),
        ("2", ".item"),
        ("3", ".chart"),
    ]:
        page.keyboard.press(keys)
        expect(page.locator(shown).first).to_be_attached()
        assert_inert(page, other_site)
        page.keyboard.press("Escape")


def test_an_export_is_as_inert_and_needs_no_script(home, new_page, other_site):
    hostile_conversation(home, other_site.url)
    sessions("export", "hostile", "-o", home / "hostile.html")
    page = new_page()
    page.goto((home / "hostile.html").as_uri())
    page.locator("summary").first.click()
    expect(page.locator(".output").first).to_be_visible()
    assert_inert(page, other_site)


def test_the_address_of_an_export_is_not_shown_as_a_page(home, desktop, visit, other_site):
    hostile_conversation(home, other_site.url)
    page = visit()
    with page.expect_request_finished(lambda request: request.resource_type == "fetch" and "export" in request.url):
        page.goto(f"{desktop.origin}/-/export?agent=claude&id=hostile&format=md")
    expect(page.locator("#locked")).to_have_css("opacity", "1")
    assert_inert(page, other_site)


def test_the_policy_would_stop_markup_that_got_through(visit, other_site):
    page = visit()
    page.evaluate(
        """url => new Promise(stopped => {
            document.body.insertAdjacentHTML("beforeend", `<img id=planted src=${url} onerror="window.ran=1">`);
            planted.addEventListener("error", stopped);
        })""",
        other_site.url,
    )
    assert page.evaluate("window.ran") is None
    assert other_site.requests == []
    assert page.complaints
    page.close()
    page.complaints.clear()


def test_the_token_reaches_neither_the_address_bar_nor_another_port(home, desktop, visit, other_site):
    hostile_conversation(home, other_site.url)
    page = visit("/c/claude/hostile")
    expect(page).to_have_url(f"{desktop.origin}/c/claude/hostile")
    with page.expect_popup() as popup:
        page.get_by_role("link", name="out", exact=True).first.click()
    expect(popup.value.locator("h1")).to_have_text("Another site")
    assert popup.value.evaluate("[opener, document.referrer, document.cookie, localStorage.length]") == [
        None,
        "",
        "",
        0,
    ]
    assert desktop.token not in str(other_site.requests) + page.content()


def test_another_site_can_neither_read_nor_confirm(home, desktop, visit, other_site):
    report(home)
    job = desktop.post("/-/rename", old="~/reports", new="~/taken").job
    before = snapshot(home)
    page = visit()
    page.goto(other_site.url)
    read = "url => fetch(url, {credentials: 'include'}).then(answer => answer.text(), () => 'refused')"
    assert page.evaluate(read, f"{desktop.origin}/-/results") == "refused"
    page.set_content(f"<form method=post action={desktop.origin}/-/job><button name=job value={job}>Go</button></form>")
    page.get_by_text("Go").click()
    expect(page.locator("body")).to_contain_text("does not come from the desktop's page")
    assert snapshot(home) == before


def test_a_turns_link_outlives_a_restart_and_is_useless_without_the_token(env, home, new_page):
    report(home)
    page, stranger = new_page(), new_page()
    with serving(env) as first:
        page.goto(first.url)
        page.locator(".row").click()
        page.locator(".turn.user .permalink").last.click()
        expect(page.locator("#toast")).to_have_text("Copied")
        link = page.evaluate("navigator.clipboard.readText()")
        stranger.goto(link)
        expect(stranger.locator("#locked")).to_contain_text("needs the current address")
    page.get_by_role("link", name="Log").click()
    expect(page.locator("#toast")).to_contain_text("does not answer")

    with serving(env, first.port) as second:
        page.goto(link)
        expect(page.locator("#locked")).to_be_visible()
        page.context.new_page().goto(second.url)
        expect(page.locator(".sought")).to_contain_text("Finish it")
