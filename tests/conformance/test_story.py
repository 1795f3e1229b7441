"""The main job from end to end, with three real agents in one home."""

from tests.conformance.conversation import ANSWER, PROMPT, assert_listed, assert_resumes_it, hold, run
from tests.support.homes import snapshot


def test_find_hand_off_rename_and_undo(sandbox, claude, codex, opencode1):
    old, new = sandbox.workspace("work/shop", git=True), sandbox.home / "work/store"
    for agent in (codex, opencode1):
        agent.start(sandbox.workspace("work/shop-docker"), "A neighbour.", ["Noted."])
    hold(claude, old)

    (match,) = run(sandbox, "search", "退款")["matches"]
    shown = sandbox.run_sessions("show", match["sessionId"][:8]).stdout
    assert PROMPT in shown
    assert ANSWER in shown

    ids = {claude: match["sessionId"]}
    for agent in (opencode1, codex):
        handed = run(sandbox, "open", "--to", agent.product_name, cwd=old)
        assert handed["source"] == f"claude:{ids[claude]}"
        ids[agent] = handed["sessionId"]

    before = snapshot(sandbox.home)
    run(sandbox, "rename", old, new, "--yes")
    run(sandbox, "undo", "--yes")
    assert snapshot(sandbox.home) == before

    run(sandbox, "rename", old, new, "--yes")
    for agent, session_id in ids.items():
        assert_listed(agent, session_id, new)
        assert_resumes_it(agent, session_id, new)

    run(sandbox, "undo", "--yes")
    workspaces = [session["workspacePath"] for session in run(sandbox, "list")["sessions"]]
    assert sorted(workspaces) == [str(old)] * 3 + [f"{old}-docker"] * 2
    for agent, session_id in ids.items():
        assert_resumes_it(agent, session_id, old)
