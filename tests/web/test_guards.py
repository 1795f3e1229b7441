"""Who gets in, and what stays out of reach."""

import re

import pytest

from sessionferry.web.routes import VIEWS
from tests.support.homes import snapshot
from tests.support.wine import IS_WINE
from tests.web.support import SECRET, configure, report, serving

NO_TOKEN = {"X-Sessions-Token": None}
REPORT = {"agent": "claude", "id": "report"}
ROUTES = [(method, re.sub(r"\{agent}/.*", "claude/report", path)) for method, path, _ in VIEWS]


def script_address(desktop):
    return re.search(r'src="([^"]*/main.js)"', desktop.get("/").html)[1]


def test_the_address_of_the_scripts_is_secret_too_and_opens_nothing_else(desktop):
    script = script_address(desktop)
    folder = script.rpartition("/")[0]
    assert desktop.get(script, NO_TOKEN).status == 200
    assert folder not in desktop.get("/", NO_TOKEN).html
    assert desktop.get(f"{folder}/../../results", NO_TOKEN).status == 401
    assert desktop.token not in desktop.get(f"{folder}/none", NO_TOKEN).html


def test_every_file_that_a_page_names_is_served(demo):
    for page in ("/", "/workspaces", "/evidence", "/log"):
        addresses = set(re.findall(r'"([^"]*\.(?:js|css|svg))"', demo.get(page).html))
        assert {demo.get(address, NO_TOKEN).status for address in addresses} == {200}


def test_every_route_needs_the_token(home, desktop):
    report(home)
    for method, path in [
        *ROUTES,
        ("GET", "/elsewhere"),
        ("GET", "/-/static/../results"),
        ("GET", "/-/static/x/main.js"),
    ]:
        for token in (None, "wrong", desktop.token[:-1], "é"):
            answer = desktop.send(method, path, "", {"Origin": desktop.origin, "X-Sessions-Token": token})
            assert answer.status == 401, (method, path)
            assert "Quarterly" not in answer.html
            assert desktop.token not in answer.html


def test_the_printed_address_opens_pages_but_changes_nothing(desktop):
    answer = desktop.get("/", NO_TOKEN, token=desktop.token)
    assert answer.status == 200
    assert "Set-Cookie" not in answer.headers
    assert answer.html.count(desktop.token) == 1
    assert desktop.post(f"/-/job?token={desktop.token}", NO_TOKEN).status == 401


def test_the_address_given_to_a_browser_works_once(desktop):
    path = desktop.server.one_time_url().removeprefix(desktop.origin)
    assert desktop.token not in path
    assert [desktop.get(path, NO_TOKEN).status for _ in range(2)] == [200, 401]


def test_each_start_has_its_own_token(env, desktop):
    with serving(env) as second:
        assert second.get("/", {"X-Sessions-Token": desktop.token}).status == 401


def test_only_its_own_host_name_is_served(desktop):
    assert desktop.get("/", {"Host": f"localhost:{desktop.port}"}).status == 200
    for host in (f"other.test:{desktop.port}", "127.0.0.1", f"127.0.0.1.other.test:{desktop.port}"):
        assert desktop.get("/", {"Host": host}).status == 403
        assert desktop.get(script_address(desktop), {"Host": host}).status == 403


def test_only_its_own_origin_may_post(desktop):
    for origin in (None, "null", "http://other.test", f"http://127.0.0.1:{desktop.port + 1}"):
        assert desktop.post("/-/job", {"Origin": origin}).status == 403
    assert desktop.get("/", {"Origin": "http://other.test"}).status == 403


def test_no_get_changes_anything_not_even_with_a_proposed_job(home, demo, terminal):
    report(home)
    job = demo.post("/-/handoff", to="codex", **REPORT).job
    before = snapshot(home)
    for _, path in ROUTES:
        demo.get(path, job=job, to="codex", old="~/reports", new="~/moved", format="md", **REPORT)
    assert snapshot(home) == before
    assert terminal.asked == []


def test_every_answer_carries_the_policy(desktop):
    answers = [desktop.get("/"), desktop.get("/", NO_TOKEN), desktop.get("/none"), desktop.get(script_address(desktop))]
    assert [answer.status for answer in answers] == [200, 401, 404, 200]
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert "default-src 'none'" in policy
        assert "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy
        assert answer.headers["Referrer-Policy"] == "no-referrer"
        assert answer.headers["Cache-Control"] == "no-store"


def test_a_conversation_is_named_by_its_whole_id_only(home, desktop):
    path = report(home).save(home)
    assert desktop.get("/-/turns", **REPORT).status == 200
    for name in ("rep", str(path), "claude:report", ""):
        assert desktop.get("/-/turns", agent="claude", id=name).status == 404
        assert desktop.post("/-/handoff", agent="claude", id=name, to="codex").status == 404


@pytest.mark.parametrize("excluded", ["~/reports", "claude:report"])
def test_an_excluded_conversation_is_out_of_reach_even_if_it_was_open(home, demo, terminal, excluded):
    report(home)
    assert "Quarterly" in demo.get("/c/claude/report").text
    handed = demo.confirm(demo.post("/-/handoff", to="codex", **REPORT))
    proposed = demo.post("/-/migrate", destination="~/work/site", **REPORT)
    configure(demo.env, f"exclude = ['{excluded}']")
    before = snapshot(home)

    refusals = [
        *(demo.get(path, format="md", **REPORT) for path in ("/-/turns", "/-/export", "/-/handoff", "/-/migrate")),
        *(demo.post(path, to="codex", destination="~/work/site", **REPORT) for path in ("/-/handoff", "/-/migrate")),
        *(demo.get(path, find="q3", turn="report-1", **REPORT) for path in ("/-/find", "/-/secret", "/-/files")),
        *(demo.post(path, **REPORT) for path in ("/-/resume", "/-/restore")),
        demo.get("/c/claude/report"),
        demo.post("/-/launch", job=handed.job),
        demo.confirm(proposed),
    ]
    lists = [demo.get(path) for path in ("/-/browser", "/-/results", "/-/palette", "/workspaces", "/evidence", "/log")]
    lists.append(demo.get("/archive"))
    if not IS_WINE:  # See the gap "pydantic".
        lists.append(demo.get("/usage", by="session", days=365))
    lists.append(demo.get("/-/results", q="figures", role="all", automation=1))

    assert [answer.status for answer in refusals] == [404] * len(refusals)
    assert [answer.status for answer in lists] == [200] * len(lists)
    for answer in refusals + lists:
        assert not re.search(r"Quarterly|q3\.md|make figures", answer.text)
    assert not any(re.search(r"reports|claude[:/]report", answer.text) for answer in lists)
    assert snapshot(home) == before
    assert terminal.asked == []


def test_an_excluded_folder_cannot_be_renamed(home, desktop):
    report(home)
    configure(desktop.env, "exclude = ['~/reports']")
    assert "private" in desktop.post("/-/rename", old="~/reports", new="~/open").text


def test_an_excluded_folder_is_not_named_when_its_parent_moves(home, desktop):
    (home / "work/taxes").mkdir(parents=True)
    configure(desktop.env, "exclude = ['~/work/taxes']")
    plan = desktop.post("/-/rename", old="~/work", new="~/office").text
    assert "Rename the folder" in plan
    assert "taxes" not in plan


def test_secrets_are_masked_everywhere_until_revealed(home, desktop):
    report(home)
    for answer in (
        desktop.get("/c/claude/report"),
        desktop.get("/-/results", q="Push with"),
        *(desktop.get("/-/export", format=format, **REPORT) for format in ("html", "md", "json", "jsonl")),
    ):
        assert "[masked:" in answer.text
        assert SECRET[:12] not in answer.text
    assert SECRET in desktop.get("/c/claude/report", reveal=1).text


def test_a_migration_takes_only_the_workspaces_own_files(home, desktop):
    report(home)
    (home / "outside.txt").write_text("mine")
    (home / "new").mkdir()
    for name in (str(home / "outside.txt"), "../outside.txt"):
        answer = desktop.post("/-/migrate", destination="~/new", file=name, **REPORT)
        assert (answer.status, answer.job) == (409, None)


def test_the_demo_stays_in_its_home(env, home, tmp_path):
    report(home)
    (tmp_path / "real").mkdir()
    with serving(env, is_demo=True) as demo:
        assert "stays inside" in demo.post("/-/rename", old=tmp_path / "real", new="~/taken").text
        assert "stays inside" in demo.post("/-/migrate", destination=tmp_path / "real", **REPORT).text
        resumed = demo.post("/-/resume", **REPORT)
        demo.server.desktop.jobs.wait_for_all()
        assert (
            "starts no agent"
            in demo.post("/-/launch", job=re.search(r'job(?:" value="|=)([\w-]+)', resumed.html)[1]).text
        )


def test_bad_input_gets_a_cause_and_never_a_crash(home, desktop):
    report(home)
    names = "agent id turn page whole offset days provider workspace role q format to cwd old new destination job"
    sensible = {"q": "report", "format": "md", "to": "codex", "old": "~/reports", "destination": "~", **REPORT}
    for method, path in ROUTES:
        for bad in ("\0", "-1", "999999999", '"<é>'):
            for fields in (dict.fromkeys(names.split(), bad), dict.fromkeys(names.split(), bad) | sensible):
                answer = (desktop.get if method == "GET" else desktop.post)(path, **fields)
                assert answer.status < 500, (path, fields, answer.text)
                assert "<é>" not in answer.html
