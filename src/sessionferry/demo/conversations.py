"""What was said and done in the demo's history. All of it is invented."""

from __future__ import annotations

from sessionferry.demo.script import Ask, Do, Say, Script, Summarise
from sessionferry.model import Edit, Read, Shell, ToolCall, ToolKind, Write

SHOP, SITE, API, REPORTS, GONE = "work/shop", "work/site", "work/api", "work/周报", "work/prototype"
TESTS_FIRST = "Make sure the tests pass before you commit."

CLIENT = """def charge(order):
    response = session.post("/charges", json=order.as_json())
    return response.json()
"""
RETRYING = """    for attempt in range(4):
        try:
            headers = {"Idempotency-Key": order.id}
            response = session.post("/charges", json=order.as_json(), headers=headers)
            break
        except ConnectionResetError:
            if attempt == 3:
                raise
            sleep(0.2 * 2**attempt + random() / 10)"""
PLAIN_POST = '    response = session.post("/charges", json=order.as_json())'
RETRY_NOTE = "# Retries\n\nA charge is tried four times, with exponential backoff and one idempotency key.\n"
WEEKLY = "# 第 51 周周报\n\n- 支付接口增加重试，失败率从 1.8% 降到 0.1%\n- 订单表迁移完成\n"

FILES = {
    f"{SHOP}/payments/client.py": CLIENT.replace(PLAIN_POST, RETRYING),
    f"{SHOP}/docs/retries.md": RETRY_NOTE,
    f"{SHOP}/refunds.py": "def cents(amount):\n    return round(amount * 100)\n",
    f"{SITE}/styles/nav.css": ".nav { position: sticky; top: 0; z-index: 10; }\n",
    f"{API}/limits.py": "REQUESTS_PER_MINUTE = 120\n",
    f"{REPORTS}/第51周.md": WEEKLY,
    ".claude/skills/changelog/SKILL.md": "---\nname: changelog\ndescription: Write a changelog entry.\n---\n",
    ".claude/skills/release-notes/SKILL.md": "---\nname: release-notes\ndescription: Draft release notes.\n---\n",
    ".claude/commands/review.md": "Review $ARGUMENTS for mistakes.\n",
}

SCRIPTS = [
    Script("claude", SHOP, "Retry failed card charges", 0.4, [
        Ask("Checkout fails about twice in a hundred with `ECONNRESET`. Add retry logic to payments/client.py, "
            f"but never charge anyone twice.\n{TESTS_FIRST}"),
        Say("I will reproduce it first, and look at how a charge is sent."),
        Do(Shell("pytest -q tests/test_payments.py"),
           "FAILED tests/test_payments.py::test_flaky_gateway - ConnectionResetError: ECONNRESET\n"
           "1 failed, 23 passed in 1.92s", failed=True),
        Do(Read("payments/client.py"), CLIENT),
        Say("A reset can come *after* the gateway has taken the money, so a bare retry could charge twice. "
            "An idempotency key makes repeating it safe."),
        Do(Edit("payments/client.py", PLAIN_POST, RETRYING), "Edited payments/client.py"),
        Do(Shell("pytest -q tests/test_payments.py"), "24 passed in 2.41s"),
        Say("Charges now survive a dropped connection.\n\n"
            "| Attempt | Waits | Key |\n|---|---|---|\n| 1 | none | order id |\n| 2-4 | 0.2-0.8 s | the same |\n\n"
            "The retry logic leaves declined cards alone:\n\n"
            "```python\nexcept ConnectionResetError:\n    sleep(0.2 * 2**attempt + random() / 10)\n```"),
        Ask("Good. Write it down in docs/retries.md."),
        Do(Write("docs/retries.md", RETRY_NOTE), "Wrote docs/retries.md"),
        Say("Done. All 24 tests pass."),
    ]),
    Script("codex", SHOP, "Refunds are a cent short", 5, [
        Ask("Refunds of 10.50 come out as 10.49.\nPlease make sure all tests pass before you commit."),
        Do(Shell("rg -n 'int\\(' refunds.py"), "2:    return int(amount * 100)"),
        Do(Edit("refunds.py", "    return int(amount * 100)", "    return round(amount * 100)"), "Updated refunds.py"),
        Do(Shell("pytest -q"), "61 passed in 4.02s"),
        Say("`int` cut off what binary floats leave just below the cent. It rounds now."),
        Ask("Open a pull request from the branch `fix/refund-rounding`."),
        Do(Shell("gh pr create --fill"), "https://github.com/example/shop/pull/42"),
        Say("It is up: https://github.com/example/shop/pull/42"),
    ]),
    Script("opencode", SHOP, "Why staging cannot reach the database", 27, [
        Ask("Staging cannot reach the database. The settings hold passwords, so this stays on the local model."),
        Do(Shell("cat .env.staging"), "DATABASE_URL=postgres://shop:" + "invented-4-demo" + "@db.internal:5433/shop"),
        Do(Shell("pg_isready -h db.internal -p 5433"), "db.internal:5433 - no response", failed=True),
        Do(Shell("pg_isready -h db.internal -p 5432"), "db.internal:5432 - accepting connections"),
        Say("The port in `.env.staging` is 5433, and the server listens on 5432."),
    ]),
    Script("workbuddy", REPORTS, "第 51 周周报", 49, [
        Ask("帮我整理本周周报，重点写支付重试和订单表迁移。提交之前一定要先跑测试。"),
        Do(Write("第51周.md", WEEKLY), "已写入 第51周.md"),
        Say("周报已写好，包含两项：\n\n1. **支付重试**：失败率从 1.8% 降到 0.1%\n2. **订单表迁移**：已完成，没有停机"),
    ]),
    Script("claude", SHOP, "Plan the orders table migration", 75, [
        Ask("/review plans/orders-plan.md", skill="review"),
        Say("The plan locks `orders` while it fills the new column. Fill it in batches instead."),
        Ask("How large should a batch be?"),
        Say("Start with 5,000 rows, and halve that whenever replicas fall a second behind."),
        Summarise("The orders migration adds a nullable column and fills it in batches of 5,000 rows."),
        Ask(f"Add a changelog entry.\n{TESTS_FIRST}"),
        Do(ToolCall("Skill", {"skill": "changelog"}, ToolKind.SKILL), "Launching skill: changelog"),
        Do(Shell("pytest -q"), "61 passed in 3.88s"),
        Say("The entry is in, and the tests pass."),
    ]),
    Script("cursor", SITE, "", 100, [
        Ask("The navbar overlaps the hero on phones.\nAlways use rem units, never px."),
        Say("It was `position: fixed`, which takes it out of the flow. With `sticky` it keeps its place."),
    ]),
    Script("codex", SITE, "Speed up the product images", 150, [
        Ask("The product page loads 9 MB of images.\nAlways use rem units and never px."),
        Do(Shell("npm run build -- --analyze"), "hero.png 4.1 MB\ngallery/*.png 4.7 MB"),
        Say("As AVIF in three widths, they come to 610 kB."),
    ]),
    Script("workbuddy", REPORTS, "订单数据迁移方案", 220, [
        Ask("订单表有两千万行，怎样迁移才不停机？提交之前一定要先跑一下测试。"),
        Say("先加可空的新列，再分批回填，最后切换读写。每一步都可以回滚。"),
    ]),
    Script("opencode", SITE, "Feed dates are a day off", 290, [
        Ask(f"Dates in the RSS feed are one day early.\n{TESTS_FIRST}"),
        Do(Shell("npm test"), "18 passing"),
        Say("The dates had no time zone, so they were read as UTC midnight and printed in local time."),
    ]),
    Script("claude", GONE, "Sketch a gift card service", 410, [
        Ask("Sketch a small service for gift cards. What happens on a retry of a redemption?"),
        Say("Keep a ledger, not a balance: a repeated redemption then finds its own entry and changes nothing."),
    ]),
    Script("pi", API, "Limit requests per key", 450, [
        Ask("One partner sends forty requests a second. Limit each API key to 120 a minute."),
        Do(Write("limits.py", "REQUESTS_PER_MINUTE = 120\n"), "Wrote limits.py"),
        Say("Beyond that a key now gets 429, with a header that says how long to wait."),
    ]),
    Script("copilot", API, "Run the tests on every pull request", 500, [
        Ask("Add a workflow that runs the tests on each pull request."),
        Do(Shell("actionlint"), "No problems found"),
        Say("It runs on Python 3.11 and 3.13, and caches the dependencies."),
    ]),
    Script("kimi", API, "Page the list of orders", 520, [
        Ask("The list of orders is slow for large accounts. Add paging."),
        Do(Write("paging.py", "PAGE_SIZE = 50\n"), "Wrote paging.py"),
        Say("It now returns 50 orders at a time, with a cursor for the next page."),
    ]),
    Script("gemini", API, "Review the rate limiter", 560, [
        Ask("Read limits.py. What would break with two servers?"),
        Say("Each counts by itself, so a key gets twice its limit. No test covers that yet."),
    ]),
    Script("qwen", API, "接口文档翻译", 610, [
        Ask("把接口文档里的错误码说明翻译成英文。"),
        Say("共 14 个错误码，已全部译出，字段名保持不变。"),
    ]),
]  # fmt: skip
